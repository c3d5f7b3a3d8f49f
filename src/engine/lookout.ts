import { formatDuration } from '../model/duration.js';
import type { Failure, Goal } from '../model/reconciler.js';
import { isIdleAt, pause, verify } from '../model/steps.js';
import { expiryOf, type ReleaseState } from '../store/state.js';
import type { GateScheduler } from './gates/scheduler.js';
import type { Inbox } from './inbox.js';
import type { RoundOptions } from './reconciler-set.js';

/** How a release is looked after while it waits. */
export interface Watching {
  everyMs: number;
  /** Only one round is made. */
  once?: boolean;
  /** When the gates are to run next. It outlasts a run, so that two watchers do not set each other off. */
  dueAt: number;
}

export interface PursuitOptions extends RoundOptions {
  /** The goal is kept until this time, whether or not it has been reached. */
  until?(): number;
}

interface Run {
  state: ReleaseState;
  gates: GateScheduler;
  inbox: Inbox;
  pursue(goal: Goal, options: PursuitOptions): Promise<Failure | undefined>;
  tell(text: string): void;
}

/**
 * Looks after a release in a pause or a hold. It takes turns at keeping the share, which is the state of the last step
 * that moved traffic, and at running the gates. The pods are judged in both.
 */
export class Lookout {
  constructor(
    private readonly run: Run,
    private readonly watching: Watching = { everyMs: 60_000, dueAt: 0 },
  ) {}

  /** Ends at a failure or a promotion. If the pause has expired, the state says that it is to be aborted. */
  async watchPause(): Promise<Failure | undefined> {
    const { state, inbox } = this.run;
    const expiry = expiryOf(state) ?? Number.POSITIVE_INFINITY;
    state.countdown = undefined;
    const failure = await this.keepWatch(() => (inbox.isPromoted ? 0 : expiry));
    if (failure || inbox.isPromoted || Date.now() < expiry) return failure;
    const message = `nobody promoted the release within ${formatDuration(state.settings.expire ?? 0)}`;
    state.abortedFor = { reason: 'Expired', message };
    return undefined;
  }

  /** Ends at a failure, when the hold is over, or when someone pauses the release. */
  watchHold(holdMs: number, isNew: boolean): Promise<Failure | undefined> {
    const { state, inbox } = this.run;
    const until = state.holdsUntil?.time ?? '';
    state.countdown = { why: `watching the new pods for ${formatDuration(holdMs)}`, until };
    if (isNew) this.watching.dueAt = 0;
    return this.keepWatch(() => (inbox.isHurried || state.pausedBy !== undefined ? 0 : Date.parse(until)));
  }

  /** Judges the pods and keeps the share, without the gates, until a failure or until it is told to end. */
  watchUntil(isOver: () => boolean): Promise<Failure | undefined> {
    return this.run.pursue(this.share, { ...this.options, until: () => (isOver() ? 0 : Number.POSITIVE_INFINITY) });
  }

  postponeGates(): void {
    this.watching.dueAt = Date.now() + this.watching.everyMs;
  }

  private get share(): Goal {
    const { plan, place } = this.run.state;
    const last = plan.slice(0, place).findLast(({ kind }) => ['stage', 'shift', 'replace'].includes(kind));
    return last && last.kind !== 'replace' ? last : pause();
  }

  private get options(): PursuitOptions {
    return { isWatched: true, asksNone: isIdleAt(this.run.state.plan, this.run.state.place) };
  }

  private async keepWatch(endsAt: () => number): Promise<Failure | undefined> {
    const { gates, pursue, tell } = this.run;
    const { watching, share, options } = this;
    const runGates = async (): Promise<Failure | undefined> =>
      options.asksNone ? undefined : gates.during(() => pursue(verify(), { ...options, isHurried: true }), 'again');

    if (Date.now() >= endsAt()) return undefined;
    if (watching.once) return (await pursue(share, options)) ?? (await pursue(pause(), options)) ?? runGates();
    tell(`keeping watch${gates.areSet ? `, and running the gates every ${formatDuration(watching.everyMs)}` : ''}`);
    for (;;) {
      const failure = await pursue(share, { ...options, until: () => Math.min(watching.dueAt, endsAt()) });
      if (failure || Date.now() >= endsAt()) return failure;
      // A round counts though it is cut short, and one that takes long must leave time for the share.
      this.postponeGates();
      const finding = await runGates();
      if (finding) return finding;
      this.postponeGates();
    }
  }
}
