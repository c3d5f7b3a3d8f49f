import { formatDuration } from '../model/duration.js';
import type { Failure, Goal } from '../model/reconciler.js';
import { isIdleAt, pause, verify } from '../model/steps.js';
import type { ReleaseState } from '../store/state.js';
import type { GateScheduler } from './gates/scheduler.js';
import type { RoundOptions } from './reconciler-set.js';

export const EVERY_MS = 60_000;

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
  pursue(goal: Goal, options: PursuitOptions): Promise<Failure | undefined>;
}

/**
 * Looks after a release in a pause or a hold, until `endsAt` or a failure. It takes turns at keeping the share, which
 * is the state of the last step that moved traffic, and at running the gates. The pods are judged in both.
 */
export async function keepWatch(run: Run, watching: Watching, endsAt: () => number): Promise<Failure | undefined> {
  const { state, gates, pursue } = run;
  const last = state.plan.slice(0, state.place).findLast(({ kind }) => ['stage', 'shift', 'replace'].includes(kind));
  const share = last && last.kind !== 'replace' ? last : pause();
  const options = { isWatched: true, asksNone: isIdleAt(state.plan, state.place) };
  const runGates = async (): Promise<Failure | undefined> =>
    options.asksNone ? undefined : gates.during(() => pursue(verify(), { ...options, isHurried: true }), 'again');

  if (Date.now() >= endsAt()) return undefined;
  if (watching.once) return (await pursue(share, options)) ?? (await pursue(pause(), options)) ?? runGates();
  for (;;) {
    const failure = await pursue(share, { ...options, until: () => Math.min(watching.dueAt, endsAt()) });
    if (failure || Date.now() >= endsAt()) return failure;
    watching.dueAt = Date.now() + watching.everyMs;
    const finding = await runGates();
    if (finding) return finding;
  }
}

export function expired({ settings: { expire = 0 } }: ReleaseState): Failure {
  return { reason: 'Expired', message: `nobody promoted the release within ${formatDuration(expire)}` };
}
