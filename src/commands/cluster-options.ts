import { z } from 'zod';
import { count, flag } from '../model/options.js';

/** For a release to several clusters. */
export const clusterOptions = z.object({
  parallel: flag(count.prefault(1), {
    value: 'count',
    help: 'with several --context: how many clusters at once (default: 1)',
  }),
  undoOthers: flag(z.boolean().default(true), { help: 'when one cluster fails, keep those that are done' }),
});
