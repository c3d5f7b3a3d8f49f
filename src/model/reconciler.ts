import { z } from 'zod';
import type { Snapshot } from '../kube/cache.js';
import type { AnyObject, OwnerReference, Pod } from '../kube/kinds.js';
import type { Reading } from '../kube/readings.js';
import type { WatchSpec } from '../kube/watch.js';
import type { Write } from '../kube/writes.js';
import type { App } from './app.js';
import type { RouterPlugin } from './router-plugin.js';
import type { Settings } from './settings.js';
import type { Plan, Step, Via } from './steps.js';
import { stringMap } from './stored.js';

export type Ending = 'succeeded' | 'aborted' | 'failed';

/** A step of the plan, or "as before": a rollback is the same loop with another goal. */
export type Goal = Step | { kind: 'restore'; ending: Exclude<Ending, 'succeeded'>; failedHook?: string };

/** Why a release cannot go on, or what keeps it waiting. */
export interface Failure {
  /** A stable word for programs, such as `ImagePullFailed`. */
  reason: string;
  message: string;
  /** Kubernetes' own words. */
  detail?: string;
  /** What to do about it. */
  hint?: string;
  /** The gate that has failed, such as `check-http`. */
  gate?: string;
  /** The event of the hook that has failed, such as `pre-upgrade`. */
  hook?: string;
  workload?: string;
  namespace?: string;
  pod?: string;
  node?: string;
  container?: string;
  /** Which run of the container to read first. */
  logsFrom?: 'current' | 'previous';
  logs?: string[];
  /** The pod that was left running for debugging. */
  kept?: string;
}

/** Something to tell the user once. */
export interface Notice {
  level: 'info' | 'warning';
  text: string;
  /** A container whose log is told with it. */
  logOf?: { namespace: string; pod: string; container?: string };
}

/** What a reconciler that is being verified shows the gates. */
export interface Sides {
  /** The ready pods of each version. */
  new: Pod[];
  old: Pod[];
  /** All the new pods that it should have are ready. */
  isComplete: boolean;
  /** The step's hold and `--settle` have passed. */
  isHeld: boolean;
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
  /** The reconciler gives up by itself when `--timeout` passes. */
  ownDeadline?: boolean;
  /** When a timer runs out, if the reconciler is woken before that too. */
  endsAt?: number;
  /** Worth telling only if it lasts. */
  routine?: boolean;
  sides?: Sides;
}

export interface Failed {
  state: 'failed';
  failure: Failure;
  /** It has failed only because something lasted, which is true only if the watches are. */
  byTheClock?: boolean;
}

/** What keeps a reconciler from its goal. */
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

/** What the watches hold of the reconciler's namespace. */
export type Observed = Snapshot & {
  /** The objects that are read and not watched, by `keyOf`. */
  read?: ReadonlyMap<string, AnyObject | undefined>;
  /** The server's reasons for refusing optional writes, by `keyOf`. */
  rejections?: Readonly<Record<string, string>>;
  /** Gates have yet to pass at this step. */
  awaitsGates?: boolean;
  /** The step was passed earlier, and is being kept: its pods must stay ready, and its share follows the replicas. */
  isWatched?: boolean;
  /** The step's hold and `--settle` count as over. */
  isHurried?: boolean;
  /** Someone else has released the whole app since, so what stands is theirs, even where it equals ours. */
  isOverruled?: boolean;
};

export interface Summary {
  /** Set where the workloads of several clusters are listed together. */
  context?: string;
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
  /** The pods that a StatefulSet's own partition keeps on an earlier version. Absent if there are none. */
  heldPods?: number;
}

export interface Spared {
  title: string;
  why: string;
}

/** What a reconciler has to say once its release has stopped. */
export interface Report {
  workloads?: Summary[];
  /** Set when the rollback has ended, and the earlier state is still not back. */
  stillBroken?: Failure;
  /** What the release made and a rollback never deletes, such as `persistentvolumeclaim/data`. */
  left?: string[];
  /** What the manifests have dropped and a release that succeeds does not delete. */
  spared?: Spared[];
  app?: App & { revision: number };
  notes?: string;
  /** It was replaced, and a rollback does not bring the earlier one back. */
  isGone?: boolean;
  /** Someone else changed it, and their change was kept. */
  wasDisturbed?: boolean;
}

/** What a reconciler knows of its release. */
export interface ReleaseFacts {
  id: string;
  /** Unique, where the id may be the user's choice. Our objects are named and labelled by it. */
  key: string;
  startedAt: string;
  /** The owner of what the release runs for the time being in the reconciler's namespace. */
  record: OwnerReference;
  /** It writes plain objects, which only its record can bring back. */
  writesObjects?: true;
  settings: Settings;
  /** Why it is being rolled back, if that is to be kept for `status` and `history`. */
  cause?(): Failure | undefined;
  /** The routes that share out its traffic. */
  via?: Via;
  /** The plugins' routers that this run was given. A rollback needs none. */
  routers?: RouterPlugin[];
}

/**
 * The order of a release's writes. What comes after the workloads waits for the commit, and is the first to be undone.
 * Records hold these numbers.
 */
export const WAVES = {
  revision: -7,
  forHooks: -6.75,
  preHooks: -6.5,
  prerequisite: -6,
  permissions: -5,
  binding: -4,
  configuration: -3,
  service: -2,
  other: -1,
  /** Each such Job has a wave of its own, a little later than the one before it. */
  firstJob: -0.5,
  workloads: 0,
  /** In a rollback, a route is as its manifest had it only once the workloads have taken their weights out. */
  routesBack: 0.5,
  late: 1,
  /** The workloads have given back the fields that they borrowed. */
  review: 3,
  /** Only a chart's hooks and tests can fail after this. */
  irreversible: 4,
  /** A template goes from copies of configuration back to the originals, once those are written. */
  originals: 100,
  postHooks: 150,
  /** Objects are pruned in the opposite order of their waves, counted down from here. */
  pruning: 200,
} as const;

/** One part of a release. It decides and never acts: only the runner writes. */
export interface Reconciler<M extends Memory = Memory> {
  title: string;
  namespace: string;
  /**
   * Reconcilers of a later wave wait until those of the earlier ones have reached the goal. By default it is a workload.
   * One that has done its part and moves to a later wave is asked again there.
   */
  wave?(goal: Goal, memory: M): number;
  reconcile(goal: Goal, observed: Observed, memory: M, now: number): Progress<M>;
  /** What cannot be undone, and so comes only once the release has succeeded in every cluster. */
  finalize?(observed: Observed, memory: M, now: number): Progress<M>;
  report(observed: Observed, memory: M): Report;
  /** Tells all reconcilers so, as `Observed.isOverruled`. */
  isOverruled?(observed: Observed, memory: M): boolean;
}

/** A reconciler as the release's record lists it. Anyone who may view the namespace can read this. */
export const entrySchema = z.object({
  /** Of a plain object. A record may lack it. */
  apiVersion: z.string().optional(),
  kind: z.string(),
  name: z.string(),
  /** Left out, it is the record's own, or the object belongs to the whole cluster. */
  namespace: z.string().optional(),
  /** Absent for a workload that exists and is released by itself. */
  role: z.enum(['object', 'install', 'pair']).optional(),
  /** What happens to a plain object. An app's own entry records its revision. */
  action: z.enum(['create', 'update', 'wait', 'delete', 'record', 'hook']).optional(),
  /** The name of the ConfigMap or Secret that it is a copy of. */
  copyOf: z.string().optional(),
  /** The other Deployment of a pair. */
  second: z.string().optional(),
  /** The new images, by container. */
  images: stringMap,
  /** Of the new template. */
  fingerprint: z.string().optional(),
  /** The ReplicaSet that runs the new version until the hand-over. */
  candidate: z.string().optional(),
  previousRevision: z.number().optional(),
  memory: z.unknown(),
});
export type RecordEntry = z.infer<typeof entrySchema>;

/** Pods on each side. Without a router, their ratio is the share of the traffic. */
export interface Split {
  old: number;
  new: number;
}

/** One sort of reconciler. A spec is its part in a release, as found and as wanted: it is stored, and never changes. */
export interface ReconcilerType<Spec = unknown> {
  /** What a record must hold for it: its spec, and the saved part of its memory. */
  stored: { spec: z.ZodType<Spec>; saved: z.ZodType };
  reconciler(spec: Spec, release: ReleaseFacts): Reconciler;
  /**
   * What the reconcilers of one namespace follow. The number of watches must not grow with theirs.
   * `isNew` says that the release has written nothing yet.
   */
  watchSpecs(specs: Spec[], namespace: string, key: string, isNew: boolean): (WatchSpec | Reading)[];
  /** Whether it acts on `stage` and `shift`, or sits those out and needs a `replace`, or needs neither. */
  movesBy(spec: Spec): 'shift' | 'replace' | 'apply';
  /** The routes that move its traffic. Absent if `--route` cannot serve this sort of reconciler. */
  routes?(spec: Spec): string[];
  /** Whether version 0.1.0 would misread the spec, or what is written for it. */
  needsFormat2?(spec: Spec): boolean;
  /** The pods on each side at the end of each step. Nothing for a reconciler without pods. */
  forecast(spec: Spec, plan: Plan): Split[];
  /** The plan, with a word at the step where it has work of its own. */
  fit?(plan: Plan, spec: Spec): Plan;
  /** Texts that nothing may show while its release runs. */
  secrets?(spec: Spec): string[];
}
