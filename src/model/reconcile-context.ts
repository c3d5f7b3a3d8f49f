import type { Write } from '../kube/writes.js';
import type { Failed, Failure, Memory, Notice, Obstacle, Progress, Waiting } from './reconciler.js';

/**
 * Collects what one call of a reconciler's `reconcile` decides. Each of its functions returns an obstacle, or nothing
 * when its part is done, so `a(ctx) ?? b(ctx)` reads "a, and once that holds, b".
 */
export class ReconcileContext {
  readonly writes: Write[] = [];
  readonly notices: Notice[] = [];
  readonly stopwatches: Record<string, number> = {};
  wakeAt?: number;

  constructor(
    readonly now: number,
    private readonly running: Record<string, number>,
  ) {}

  /** Makes the writes and waits for them. With none to make, there is nothing to wait for. */
  write(why: string, writes: Write[]): Waiting | undefined {
    this.writes.push(...writes);
    return writes.length > 0 ? waitFor('controller', why) : undefined;
  }

  /** Makes a move whose writes the server may refuse. The next call finds its reasons in `rejections`. */
  optionally<T>(move: () => T): T {
    const earlier = this.writes.length;
    const outcome = move();
    for (const write of this.writes.slice(earlier)) write.optional = true;
    return outcome;
  }

  /** Whether something has lasted this long. Its stopwatch starts over once a call does not ask. */
  lasted(what: string, ms: number): boolean {
    const since = this.running[what] ?? this.now;
    this.stopwatches[what] = since;
    return this.isPast(since + ms);
  }

  /** Whether the time has come. If not, the reconciler is woken then. */
  isPast(time: number): boolean {
    if (this.now < time) this.wakeAt = Math.min(this.wakeAt ?? time, time);
    return this.now >= time;
  }

  /** What the call has come to. */
  progress<Saved, Seen>(obstacle: Obstacle | undefined, saved: Saved, seen?: Seen): Progress<Memory<Saved, Seen>> {
    const { writes, notices, wakeAt, stopwatches } = this;
    return { obstacle, writes, notices, wakeAt, memory: { saved, seen, stopwatches } };
  }

  tell(text: string): void {
    this.notices.push({ level: 'info', text });
  }

  /** A warning is no obstacle, so a move that ends in one has done its part. */
  warn(text: string): undefined {
    this.notices.push({ level: 'warning', text });
  }
}

export function waitFor(on: Waiting['on'], why: string, ifStuck?: Failure): Waiting {
  return { state: 'waiting', on, why, ifStuck };
}

export function fail(failure: Failure): Failed {
  return { state: 'failed', failure };
}

export function changedByOthers(what: string): Failed {
  const hint = 'See what else deploys it, such as another pipeline or a GitOps controller, and release again.';
  return fail({ reason: 'ChangedByOthers', message: `someone else ${what} during the release`, hint });
}

export function pods(count: number, kind = ''): string {
  return `${count} ${kind}${kind && ' '}pod${count === 1 ? '' : 's'}`;
}
