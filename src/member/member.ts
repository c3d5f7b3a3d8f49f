import type { Snapshot } from '../kube/mirror.js';
import type { Write } from '../kube/writes.js';
import type { Step } from '../plan/steps.js';

export type Ending = 'succeeded' | 'aborted' | 'failed';

/** A step of the plan, or "as before": a rollback is the same loop with another goal. */
export type Goal = Step | { kind: 'restore'; ending: Exclude<Ending, 'succeeded'> };

/** Why a release cannot go on, or what keeps it waiting. */
export interface Failure {
  /** A stable word for programs, such as `ImagePullFailed`. */
  reason: string;
  message: string;
  /** Kubernetes' own words. */
  detail?: string;
  /** What to do about it. */
  hint?: string;
  workload?: string;
  pod?: string;
  node?: string;
  container?: string;
  /** Which run of the container to read first. */
  logsFrom?: 'current' | 'previous';
  logs?: string[];
}

/** Something to tell the user once. */
export interface Notice {
  level: 'info' | 'warning';
  text: string;
}

export interface Waiting {
  state: 'waiting';
  /** A text that the step has not had before counts as progress, so it must not hold clocks or pod names. */
  why: string;
  /**
   * `timer` ends by itself, so `--timeout` does not run. `controller` should end within moments, so if it
   * lasts, a watch may have gone silent. `pods` takes as long as they take.
   */
  on: 'timer' | 'controller' | 'pods';
  /** The failure to report if `--timeout` passes. */
  ifStuck?: Failure;
  /** The member gives up by itself when `--timeout` passes. */
  ownDeadline?: boolean;
  /** Worth telling only if it lasts. */
  routine?: boolean;
}

export interface Failed {
  state: 'failed';
  failure: Failure;
  /** It has failed only because something lasted, which is true only if the watches are. */
  byTheClock?: boolean;
}

/** What keeps a member from its goal. */
export type Obstacle = Waiting | Failed;

export interface Memory<Saved = unknown, Seen = unknown> {
  /** Goes into the release's record before any write that depends on it. */
  saved: Saved;
  /** What this process has observed. A later one starts without it, and assumes the worst. */
  seen?: Seen;
  /** When each running stopwatch began. They end with the step, and no other machine's clock is trusted. */
  stopwatches: Record<string, number>;
}

export interface Progress<M extends Memory = Memory> {
  /** Absent when the goal is reached. */
  obstacle?: Obstacle;
  writes: Write[];
  memory: M;
  notices: Notice[];
  wakeAt?: number;
}

/** What the watches hold, and the server's reasons for refusing optional writes, by object name. */
export type Observed = Snapshot & { rejections?: Readonly<Record<string, string>> };

export interface Summary {
  kind: string;
  name: string;
  namespace: string;
  revision: number | null;
  previousRevision: number | null;
  /** The percentage of serving pods that run the new version. */
  actualWeight: number | null;
  previewService: string | null;
  replicas: number;
  readyPods: number;
  stoppingPods: string[];
  /** Set when all is written back, but the old pods did not come back. */
  stillBroken?: Failure;
}

/** One part of a release. It decides and never acts: only the runner writes. */
export interface Member<M extends Memory = Memory> {
  title: string;
  next(goal: Goal, observed: Observed, memory: M, now: number): Progress<M>;
  summarize(observed: Observed, memory: M): Summary;
}
