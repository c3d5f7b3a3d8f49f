import { formatDuration } from '../model/duration.js';
import type { Failure, Waiting } from '../model/reconciler.js';
import type { ReleaseState } from '../store/state.js';
import type { Round, Wait } from './reconciler-set.js';

type Countdown = ReleaseState['countdown'];

/** A controller answers within moments. When it seems not to, a watch may have gone silent. */
const FIRST_DOUBT_MS = 3000;
const LONGEST_DOUBT_MS = 60_000;
const SLOW_PODS_MS = 8000;

/** Keeps the time for one goal: when to doubt the watches, and when to give up. */
export class ProgressDeadline {
  private readonly reasons = new Set<string>();
  private progressAt: number;
  private checkedAt = 0;
  private doubt?: { since: number; afterMs: number };

  /** `now` must not count the time during which the API server was away. */
  constructor(
    private readonly timeoutMs: number,
    private readonly now: () => number,
  ) {
    this.progressAt = now();
  }

  /** Whether the reason is new, which is progress. Going back and forth between two is not. */
  note(reason: string): boolean {
    if (this.reasons.has(reason)) return false;
    this.reasons.add(reason);
    this.progressAt = this.now();
    this.doubt = undefined;
    return true;
  }

  /** The time left until the goal has failed. */
  untilTimeout(waits: Waiting[]): number {
    if (waits.every(({ on, ownDeadline }) => on === 'timer' || ownDeadline)) this.progressAt = this.now();
    return this.progressAt + this.timeoutMs - this.now();
  }

  /** The time left until the watches should be checked against a fresh read. */
  untilDoubt(waits: Waiting[]): number {
    if (!waits.some(({ on }) => on === 'controller')) {
      this.doubt = undefined;
      // Only a request tells slow pods from a watch that has gone silent.
      const quietSince = Math.max(this.progressAt, this.checkedAt);
      return waits.some(({ on }) => on === 'pods') ? quietSince + SLOW_PODS_MS - this.now() : Number.POSITIVE_INFINITY;
    }
    this.doubt ??= { since: this.now(), afterMs: FIRST_DOUBT_MS };
    return this.doubt.since + this.doubt.afterMs - this.now();
  }

  checked(): void {
    this.checkedAt = this.now();
    this.doubt &&= { since: this.now(), afterMs: Math.min(LONGEST_DOUBT_MS, this.doubt.afterMs * 2) };
  }
}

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
