import { z } from 'zod';
import { count, duration, flag } from './options.js';

export const drain = flag(duration.prefault('5s'), {
  value: 'duration',
  help: 'how long a pod keeps running after it has left its Services (default: 5s)',
});

export function atLeast(leastMs: number): typeof duration {
  return duration.refine((ms) => ms >= leastMs, `is less than ${leastMs / 1000}s`);
}

/** What holds for a release whatever its strategy. Durations are milliseconds. */
export const settings = z.object({
  timeout: flag(atLeast(1000).prefault('10m'), {
    value: 'duration',
    help: 'fail after this long without progress (default: 10m)',
  }),
  settle: flag(duration.prefault('5s'), {
    value: 'duration',
    help: 'how long ready pods must stay ready (default: 5s)',
  }),
  drain,
  rollback: flag(z.boolean().default(true), { help: 'leave a failed release as it is, to look at it' }),
  keepFailed: flag(z.boolean().default(false), { help: 'roll back, but leave one failed pod running, isolated' }),
  crashLimit: flag(count.prefault(3), {
    value: 'count',
    help: 'crashes of a starting container that fail the release; one fewer if no old pod serves (default: 3)',
  }),
  readyCrashLimit: flag(count.prefault(1), {
    value: 'count',
    help: 'the same for a pod that had been ready (default: 1)',
  }),
  pullLimit: flag(count.prefault(3), {
    value: 'count',
    help: 'pulls of an image that may fail on the network or a rate limit (default: 3)',
  }),
  pullDeniedLimit: flag(count.prefault(2), { value: 'count', help: 'the same for pulls that are denied (default: 2)' }),
  blockedTimeout: flag(duration.prefault('45s'), {
    value: 'duration',
    help: 'how long a missing Secret, a quota or a failed mount may block a pod (default: 45s)',
  }),
  expire: flag(atLeast(1000).optional(), {
    value: 'duration',
    help: 'abort a pause that has lasted this long, if something watches it',
  }),
  waitForLock: flag(duration.prefault(0), {
    value: 'duration',
    help: 'queue this long behind another run, instead of exiting 4',
  }),
  lockDuration: flag(atLeast(2000).prefault('15s'), {
    value: 'duration',
    help: 'how long a killed run keeps its lock (default: 15s)',
  }),
});

export type Settings = z.output<typeof settings>;
