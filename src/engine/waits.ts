import { formatDuration } from '../model/duration.js';
import type { Failure } from '../model/reconciler.js';
import type { ReleaseState } from '../store/state.js';
import type { Round, Wait } from './reconciler-set.js';

type Countdown = ReleaseState['countdown'];

export function describeWaits(waits: Wait[]): string | undefined {
  const wait = waits.find(({ on }) => on !== 'timer') ?? waits[0];
  if (!wait || waits.every(({ why }) => why === wait.why)) return wait?.why;
  return `${wait.workload}: ${wait.why}`;
}

/** It is part of the record, so one that has run out, or has moved by less than a second, stays as it is. */
export function countdownOf({ waits, wakeAt }: Round, earlier: Countdown): Countdown {
  const remaining = Math.max(...waits.map(({ endsAt = wakeAt }) => endsAt)) - performance.now();
  const [wait] = waits;
  if (!wait || waits.some(({ on }) => on !== 'timer') || !Number.isFinite(remaining)) return earlier;
  const until = Date.now() + remaining;
  const isNews = remaining > 1000 && !(earlier && Math.abs(Date.parse(earlier.until) - until) < 1000);
  return isNews ? { why: wait.why, until: new Date(until).toISOString() } : earlier;
}

export function timedOut(waits: Wait[], timeoutMs: number): Failure {
  const wait = waits.find(({ ifStuck }) => ifStuck) ?? waits.find(({ on }) => on !== 'timer');
  const silence = `no progress for ${formatDuration(timeoutMs)}`;
  const { ifStuck, why = 'writing', workload, namespace } = wait ?? {};
  if (ifStuck) return { ...ifStuck, workload, namespace, message: `${ifStuck.message} (${silence})` };
  return {
    reason: 'Timeout',
    workload,
    namespace,
    message: `${silence}: ${why}`,
    hint: "See the pods' events. If they are only slow, raise --timeout.",
  };
}
