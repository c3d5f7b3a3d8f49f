import { z } from 'zod';
import { flag } from '../model/options.js';
import { atLeast } from '../model/settings.js';

export const watchOptions = z.object({
  every: flag(atLeast(1000).prefault('1m'), {
    value: 'duration',
    help: 'how often to run the gates again (default: 1m)',
  }),
  once: flag(z.boolean().default(false), { help: 'make one round and exit, for a scheduled job' }),
});
