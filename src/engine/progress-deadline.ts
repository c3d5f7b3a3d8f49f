import type { Waiting } from '../model/reconciler.js';

/** A controller answers within moments. When it seems not to, a watch may have gone silent. */
const FIRST_DOUBT_MS = 3000;
const LONGEST_DOUBT_MS = 60_000;
const SLOW_PODS_MS = 8000;

/** Keeps the time for one goal: when to doubt the watches, and when to give up. */
export class ProgressDeadline {
  private readonly reasons = new Set<string>();
  private progressAt: number;
  private hasChecked = false;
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
      // Pods may well be slow, so asking again and again would be polling. Once shows a watch that never spoke.
      const isWorthOneLook = !this.hasChecked && waits.some(({ on }) => on === 'pods');
      return isWorthOneLook ? this.progressAt + SLOW_PODS_MS - this.now() : Number.POSITIVE_INFINITY;
    }
    this.doubt ??= { since: this.now(), afterMs: FIRST_DOUBT_MS };
    return this.doubt.since + this.doubt.afterMs - this.now();
  }

  checked(): void {
    this.hasChecked = true;
    this.doubt &&= { since: this.now(), afterMs: Math.min(LONGEST_DOUBT_MS, this.doubt.afterMs * 2) };
  }
}
