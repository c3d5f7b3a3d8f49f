import { z } from 'zod';
import { groupBy } from '../../group-by.js';
import { type AwaitedCondition, statusOf } from '../../health/object-status.js';
import type { PodHistories } from '../../health/pod-history.js';
import { eventsByPod } from '../../health/verdict.js';
import { objectsOf } from '../../kube/cache.js';
import type { Address, AnyObject, Job, Resource } from '../../kube/kinds.js';
import { controllerOf, isKind, nameOf } from '../../kube/objects.js';
import { type Need, needsOf } from '../../kube/permissions.js';
import type { WatchSpec } from '../../kube/watch.js';
import { valueAt } from '../../manifests/manifest.js';
import { changedByOthers, fail, ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import {
  type Goal,
  type Memory,
  type Observed,
  type Obstacle,
  type Progress,
  type Reconciler,
  WAVES,
} from '../../model/reconciler.js';
import type { Settings } from '../../model/settings.js';
import { opaque } from '../../model/stored.js';
import { podEvents } from '../workload/watches.js';
import { awaitRun, failureOfJob, JOB_NEEDS } from './job.js';

/** The least time that a controller gets to write its first word about a change. */
const FIRST_WORD_MS = 2000;
const HINT = 'See `kubectl describe` and the log of its controller. If it is only slow, raise --timeout.';

export const waitSchema = z.object({
  condition: opaque<AwaitedCondition>({ type: z.string(), status: z.string() }).optional(),
  /** It holds the later waves up until it is ready, at every step. Others are waited for beside the pods. */
  isBlocking: z.boolean().optional(),
});

export const readinessSaved = z.object({
  /** A Job may be gone by the time a later run looks. */
  isComplete: z.boolean().optional(),
  /** Its controller has had the time to answer. */
  isAnswered: z.boolean().optional(),
});

interface Awaited {
  resource: Resource;
  address: Address;
  wait: z.infer<typeof waitSchema>;
}

type Saved = z.infer<typeof readinessSaved> & { isSent?: boolean; isDone?: boolean; uid?: string };
type ReadinessMemory = Memory<Saved, PodHistories>;

/** The kinds whose status does not say what they wait for. */
const EXPLAINED_BY_EVENTS = ['Job', 'Service', 'PersistentVolumeClaim'];

export function needsToAwait(resource: Resource, object: Address): Need[] {
  const events = EXPLAINED_BY_EVENTS.includes(object.kind) ? needsOf({ Event: ['list', 'watch'] }) : [];
  return [{ resource, verbs: ['list', 'watch'] }, ...events, ...(isKind(object, 'Job') ? JOB_NEEDS : [])];
}

/** One watch for each kind, however many objects there are. */
export function readinessWatchSpecs(
  all: (Awaited & { draft?: unknown })[],
  namespace: string,
  isNew: boolean,
): WatchSpec[] {
  return groupBy(all, ({ resource, address }) => `${resource.apiVersion} ${address.kind}`).flatMap((group) => {
    const [{ resource, address }] = group;
    const { kind } = address;
    const name = group.length === 1 ? nameOf(address) : undefined;
    const events: WatchSpec = { kind: 'Event', namespace, fields: `involvedObject.kind=${kind}` };
    return [
      // The release may have yet to write the definition that serves them.
      { kind, resource, namespace, name, isEmptyUntilWritten: isNew && group.every(({ draft }) => draft) },
      ...(EXPLAINED_BY_EVENTS.includes(kind) ? [events] : []),
      ...(kind === 'Job' ? [podEvents(namespace)] : []),
    ];
  });
}

/**
 * Waits for an object once it is written. That is done at the verify steps, beside the pods, since a claim or a custom
 * object may need the release's own pods. A failure counts at any step.
 */
export function awaiting(
  object: Reconciler<Memory<Saved>>,
  spec: Awaited,
  settings: Settings,
): Reconciler<ReadinessMemory> {
  const { isBlocking } = spec.wait;
  return {
    title: object.title,
    namespace: object.namespace,
    wave: (goal, memory) =>
      goal.kind === 'verify' && memory.saved.isDone && !isBlocking
        ? WAVES.workloads
        : (object.wave?.(goal, memory) ?? WAVES.workloads),
    report: (observed, memory) => object.report(observed, memory),
    reconcile(goal: Goal, observed, memory, now): Progress<ReadinessMemory> {
      const progress = object.reconcile(goal, observed, memory, now);
      const { saved } = progress.memory;
      if (goal.kind === 'restore' || progress.obstacle || !saved.isDone || saved.isComplete)
        return progress as Progress<ReadinessMemory>;
      const ctx = new ReconcileContext(now, memory.stopwatches);
      const next = { saved, seen: memory.seen, stopwatches: ctx.stopwatches };
      const obstacle = judge(spec, observed, next, settings, ctx);
      const counts = obstacle?.state === 'failed' || isBlocking || goal.kind === 'verify' || goal.kind === 'commit';
      const notices = [...progress.notices, ...ctx.notices];
      return { obstacle: counts ? obstacle : undefined, writes: [], notices, wakeAt: ctx.wakeAt, memory: next };
    },
  };
}

function judge(
  { resource, address, wait }: Awaited,
  observed: Observed,
  memory: ReadinessMemory,
  settings: Settings,
  ctx: ReconcileContext,
): Obstacle | undefined {
  const { saved } = memory;
  const live = objectsOf<AnyObject>(observed, resource, address.kind).find(
    ({ metadata }) => metadata.name === nameOf(address) && metadata.uid === (saved.uid ?? metadata.uid),
  );
  if (!live) return address.kind === 'Job' ? fail(JOB_LOST) : changedByOthers('deleted it');
  if (isKind(live, 'Job') && !wait.condition) return judgeRun(live, observed, memory, settings, ctx);
  const events = eventsByPod(observed.Event ?? []).get(live.metadata.uid) ?? [];
  const { state, why, detail, mayBeStale } = statusOf(live, events, wait.condition);
  if (mayBeStale && saved.isSent && !saved.isAnswered) {
    saved.isAnswered = ctx.lasted('first word', Math.max(FIRST_WORD_MS, settings.settle));
    if (!saved.isAnswered) return { ...waitFor('timer', 'giving its controller time to answer'), routine: true };
  }
  if (state === 'stalled')
    return fail({ reason: 'ObjectStalled', message: why, detail, hint: 'Fix the cause, and release again.' });
  return state === 'ready'
    ? undefined
    : waitFor('pods', why, { reason: 'ObjectNotReady', message: `still ${why}`, detail, hint: HINT });
}

const JOB_LOST = {
  reason: 'JobLost',
  message: 'it was deleted before its result was known',
  hint: 'It may have done its work. Check that, raise its ttlSecondsAfterFinished, and release again.',
};

function judgeRun(
  job: Job,
  observed: Observed,
  memory: ReadinessMemory,
  thresholds: Settings,
  ctx: ReconcileContext,
): Obstacle | undefined {
  const pods = (observed.Pod ?? []).filter((pod) => controllerOf(pod)?.uid === job.metadata.uid);
  const failure = failureOfJob(job, pods);
  if (failure) return fail(failure);
  memory.saved.isComplete = job.status?.completionTime !== undefined || undefined;
  if (memory.saved.isComplete || valueAt(job, ['spec', 'suspend'])) return undefined;
  return awaitRun(job, pods, observed, memory, thresholds, ctx);
}
