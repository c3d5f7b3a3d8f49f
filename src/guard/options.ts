import { z } from 'zod';
import { flag } from '../model/options.js';
import { atLeast } from '../model/settings.js';

export const GUARD_IMAGE = 'docker.io/library/node:24-alpine';

export const guardOptions = z.object({
  detach: flag(z.boolean().default(false), {
    help: 'hand the release to a Job in the cluster once its first step has passed, and exit',
  }),
  guardImage: flag(z.string().regex(/^\S+$/, 'is not an image reference').default(GUARD_IMAGE), {
    value: 'ref',
    help: `that Job's image, with Node.js 20.19 or later on its PATH (default: ${GUARD_IMAGE})`,
  }),
  guardAccount: flag(
    z
      .string()
      .regex(/^[a-z\d]([a-z\d.-]{0,251}[a-z\d])?$/, 'is not the name of a service account')
      .optional(),
    { value: 'name', help: 'its service account (default: a new one, with only what the release needs)' },
  ),
  every: flag(atLeast(1000).prefault('1m'), {
    value: 'duration',
    help: 'how often it runs the gates again (default: 1m)',
  }),
});
