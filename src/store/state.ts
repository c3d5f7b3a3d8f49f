import { z } from 'zod';
import { gatedWorkloadSchema } from '../gates/gate.js';
import type { Trace } from '../gates/traces.js';
import { type Address, type OwnerReference, WORKLOAD_KINDS } from '../kube/kinds.js';
import { addressOf } from '../kube/objects.js';
import { entrySchema, type Failure, type RecordEntry } from '../model/reconciler.js';
import type { Settings } from '../model/settings.js';
import { stepSchema } from '../model/steps.js';
import { addressSchema, opaque, resourceSchema } from '../model/stored.js';

/** A release that 0.1.0 would misread, such as one of a named app, has format 2. Any other has 1, which 0.1.0 can end. */
export const FORMAT = 2;
export const STATE_KEY = 'release.json';

/** A setting that is added is optional here: older records lack it, and a run fills in its default. */
const storedSettings = opaque<Settings>({
  timeout: z.number(),
  settle: z.number(),
  drain: z.number(),
  rollback: z.boolean(),
  keepFailed: z.boolean().optional(),
  crashLimit: z.number(),
  readyCrashLimit: z.number(),
  pullLimit: z.number(),
  pullDeniedLimit: z.number(),
  blockedTimeout: z.number(),
  waitForLock: z.number(),
  lockDuration: z.number(),
  expire: z.number().optional(),
});

/** A time that holds for one step. It is by the clock of the machine that wrote it. */
const timeOfStep = z.object({ place: z.number(), time: z.string() });

const gateFinding = z.object({
  gate: z.string(),
  workload: z.string(),
  /** What it has found, once it has passed. */
  passed: z.string().nullable(),
  /** What it has found so far. */
  progress: z.array(z.string()).optional(),
});
export type GateFinding = z.infer<typeof gateFinding>;

/** A plugin may have left out the namespace or the resource, and that must not make the record unreadable. */
const trace = opaque<Trace>({
  namespace: z.string().optional(),
  kind: z.string(),
  resource: resourceSchema.optional(),
});

const gateState = z.object({
  /** As they were written, but for those that may hold a secret. */
  options: z.record(z.string(), z.unknown()),
  /** The options and environment variables that were left out, and that a later run must be given. */
  withheld: z.array(z.string()),
  workloads: z.array(gatedWorkloadSchema),
  /** How many times the gates have passed, those before the first change included. */
  round: z.number(),
  /** By gate and workload. */
  memory: z.record(z.string(), z.record(z.string(), z.unknown())),
  /** Where gates have created something. */
  traces: z.array(trace),
  /** Those of the last verify step. */
  findings: z.array(gateFinding).optional(),
});
export type GateState = z.infer<typeof gateState>;

/** A permission of a guard. Without `names` it is for every object of the resource. */
const grant = z.object({
  resource: resourceSchema,
  namespace: z.string(),
  verbs: z.array(z.string()),
  names: z.array(z.string()).optional(),
  /** The release can do without it. */
  isOptional: z.boolean().optional(),
});
export type Grant = z.infer<typeof grant>;

const guardState = z.object({
  /** What the reconcilers need. */
  grants: z.array(grant),
  /** The Job that was given the release, and where it has Roles outside its namespace. */
  job: z.object({ name: z.string(), elsewhere: z.array(z.string()) }).optional(),
});

/** A release under way. Anyone who may view the namespace can read this, so whole objects stay out of it. */
export const stateSchema = z.object({
  format: z.literal([1, FORMAT]),
  id: z.string(),
  key: z.string(),
  strategy: z.string(),
  /** Set if it was begun by one of these, and not by its strategy's own command. */
  command: z.enum(['undo', 'restart']).optional(),
  startedAt: z.string(),
  updatedAt: z.string(),
  /** The run that last opened it under the lock. */
  holder: z.string().optional(),
  settings: storedSettings,
  plan: z.array(stepSchema),
  /** The index of the step under way. */
  place: z.int().min(0),
  /**
   * `new` has changed nothing yet. `halted` has failed and was left so. `aborting` and `failing` are
   * on their way back. `pruning` has succeeded, and has no way back.
   */
  phase: z.enum(['new', 'running', 'paused', 'halted', 'aborting', 'failing', 'pruning']),
  failure: opaque<Failure>().optional(),
  members: z.array(entrySchema.refine(isKnown, 'not a kind of workload')).min(1),
  /** The further namespaces, each with the workloads that own its anchor. */
  anchors: z.record(z.string(), z.array(opaque<OwnerReference>())).optional(),
  /** The namespaces and definitions that were created before the record. */
  foundations: z.array(addressSchema).optional(),
  /** The namespaces in which copies of configuration may be unused at the end. */
  copiesIn: z.array(z.string()).optional(),
  gates: gateState.optional(),
  /** The hold or drain that the run last began, for those who watch it. */
  countdown: z.object({ why: z.string(), until: z.string() }).optional(),
  /** When the hold of a verify step ends, for a watcher that starts again, and across a pause. */
  holdsUntil: timeOfStep.optional(),
  /** When the last pause began. */
  pausedAt: timeOfStep.optional(),
  /** Who has asked it to stop at its next verify step, until it is promoted. */
  pausedBy: z.string().optional(),
  /** Why it is `aborting`, for the runs and watchers that did not ask for that. */
  abortedFor: z.object({ reason: z.string(), message: z.string() }).optional(),
  /** The id of the last request of each sort that a run has taken in. */
  answered: z.object({ pause: z.string().optional(), promote: z.string().optional() }).optional(),
  /** It is running, and its run has given up the lock on purpose. */
  isIdle: z.boolean().optional(),
  /** Set if it was begun with `--detach`. Nobody sees its output then, so it keeps the evidence of a failure. */
  guard: guardState.optional(),
  /** The number of Secrets that hold the specs. */
  chunks: z.int().min(1).max(1000),
});
export type ReleaseState = z.infer<typeof stateSchema>;

function isKnown({ role, kind }: RecordEntry): boolean {
  return role === 'object' || WORKLOAD_KINDS.some((each) => each === kind);
}

export function isGoingBack({ phase }: Pick<ReleaseState, 'phase'>): boolean {
  return phase === 'aborting' || phase === 'failing';
}

/** No run drives it, until one is asked to. */
export function isAtRest({ phase }: Pick<ReleaseState, 'phase'>): boolean {
  return phase === 'paused' || phase === 'halted';
}

/** Nobody is changing anything, so the lack of a lock means that it is free. */
export function needsNoLock(state: Pick<ReleaseState, 'phase' | 'isIdle'>): boolean {
  return isAtRest(state) || state.isIdle === true;
}

/** When a pause is aborted by whatever watches it, in milliseconds. */
export function expiryOf({ phase, place, pausedAt, updatedAt, settings }: ReleaseState): number | undefined {
  if (phase !== 'paused' || settings.expire === undefined) return undefined;
  return Date.parse(pausedAt?.place === place ? pausedAt.time : updatedAt) + settings.expire;
}

/**
 * Takes note of a promotion, and returns how many of the plan's pauses it passes. That is none for a pause that
 * someone asked for, and none if it repeats a promotion that was killed on its way to the next pause.
 */
export function promoting(state: ReleaseState): number {
  const { plan, place, phase, pausedAt, pausedBy } = state;
  state.pausedBy = undefined;
  if (plan[place]?.kind === 'pause' && (phase === 'paused' || pausedAt?.place === place)) return 1;
  const wasPaused = plan.some(
    ({ kind }, at) => (kind === 'pause' && at < place) || (at === pausedAt?.place && at <= place),
  );
  return wasPaused || pausedBy !== undefined ? 0 : 1;
}

/** Makes it stop at its next verify step. Version 0.1.0 would take that for no pause, so the format changes. */
export function pausing(state: ReleaseState, by: string): void {
  Object.assign(state, { format: FORMAT, pausedBy: by, pausedAt: undefined });
}

/** Begins the hold of the step under way, unless that has begun, and returns the time that is left of it. */
export function holding(state: ReleaseState, holdMs: number): number {
  const { place, holdsUntil } = state;
  const leftMs = holdsUntil?.place === place ? Date.parse(holdsUntil.time) - Date.now() : Number.POSITIVE_INFINITY;
  // A clock that is behind must not make it longer than planned.
  if (leftMs > holdMs) state.holdsUntil = { place, time: new Date(Date.now() + holdMs).toISOString() };
  return Math.min(holdMs, Math.max(0, Math.ceil(leftMs / 1000) * 1000));
}

/** A pause that is reached again keeps its time. */
export function resting(state: ReleaseState): void {
  const { place, pausedAt } = state;
  state.phase = 'paused';
  if (pausedAt?.place !== place) state.pausedAt = { place, time: new Date().toISOString() };
}

export function addressesOf(
  { members }: Pick<ReleaseState, 'members'>,
  home: string,
  of: 'workloads' | 'objects',
): Address[] {
  return members
    .filter(({ role }) => (role === 'object') === (of === 'objects'))
    .flatMap(({ apiVersion, kind, name, second, namespace = home }) =>
      [name, ...(second ? [second] : [])].map((each) => ({ ...addressOf(kind, namespace, each), apiVersion })),
    );
}
