import type { PodHistories } from '../../health/pod-history.js';
import type { Verdict } from '../../health/verdict.js';
import { RELEASE_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import { type AnyObject, type Labels, nameOf, type Pod, type PodTemplate, type Workload } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { matches } from '../../kube/selectors.js';
import type { WatchSpec } from '../../kube/watch.js';
import { formatDuration } from '../../model/duration.js';
import { type ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import type { Failure, Observed, Obstacle, ReleaseFacts, Sides } from '../../model/reconciler.js';

export const DELETED = { reason: 'WorkloadDeleted', message: 'it was deleted during the release' };

/** Events that no verdict reads, and that a busy namespace has by the thousand. */
const ROUTINE_EVENTS = ['Scheduled', 'FailedScheduling', 'Pulled', 'Created', 'Started', 'Killing', 'BackOff'];

/** The events that explain why a pod does not start. */
export function podEvents(namespace: string): WatchSpec {
  const fields = ['involvedObject.kind=Pod', ...ROUTINE_EVENTS.map((reason) => `reason!=${reason}`)].join(',');
  return { kind: 'Event', namespace, fields, fromNow: true };
}

/** One workload at one moment, as the moves that all kinds share read it. */
export interface WorkloadView {
  readonly workload: AnyObject;
  readonly spec: { template: PodTemplate };
  readonly release: ReleaseFacts;
  readonly observed: Observed;
  readonly ctx: ReconcileContext;
  /** The number of pods that it should have. */
  readonly replicas: number;
  readonly freshPods: Pod[];
  /** Left out, they are the others that the workload selects. */
  readonly oldPods?: Pod[];
  /** Pods of this release that no controller keeps. */
  readonly strays: Pod[];
  readonly seen: { histories: PodHistories };
  /** `vetted` has the restarts of the new pods when they were last verified, so that a later run can tell who crashed since. */
  readonly saved: { vetted?: PodHistories; stillBroken?: Failure };
}

/** The labels by which a later run finds a pod that no controller keeps. */
export function strayMarks({ release, workload }: WorkloadView): Labels {
  return { [RELEASE_LABEL]: release.key, [WORKLOAD_LABEL]: workload.metadata.uid };
}

/** Waits until the new pods have stayed ready for the hold and for `--settle`, and have passed the gates. */
export function verify(view: WorkloadView, holdMs: number, verdict: Verdict): Obstacle | undefined {
  const { ctx, release } = view;
  if (view.replicas === 0) {
    ctx.warn('it has no replicas, so nothing was verified');
    return undefined;
  }
  // A pod that is evicted and replaced has to settle too, but does not start the hold over.
  const hasHeld = ctx.lasted('hold', holdMs);
  const { obstacle } = verdict;
  if (obstacle) return obstacle.state === 'failed' ? obstacle : { ...obstacle, sides: sidesOf(view, false, false) };
  rememberVetted(view);
  const hasSettled = ctx.lasted('settle', release.settings.settle);
  const length = formatDuration(Math.max(holdMs, release.settings.settle));
  const isHeld = hasHeld && hasSettled;
  if (isHeld && !view.observed.awaitsGates) return undefined;
  const why = isHeld ? 'waiting for the gates' : `watching the new pods for ${length}`;
  const { hold = 0, settle = 0 } = ctx.stopwatches;
  const endsAt = Math.max(hold + holdMs, settle + release.settings.settle);
  return { ...waitFor('timer', why), endsAt, sides: sidesOf(view, true, isHeld) };
}

function sidesOf(view: WorkloadView, isComplete: boolean, isHeld: boolean): Sides | undefined {
  const { observed, freshPods, oldPods, workload } = view;
  if (!observed.awaitsGates) return undefined;
  const { selector } = (workload as Workload).spec;
  const fresh = new Set(freshPods.map(nameOf));
  const old =
    oldPods ?? observed.Pod?.filter((pod) => !fresh.has(nameOf(pod)) && matches(selector, pod.metadata.labels));
  return { new: freshPods.filter(isReady), old: old?.filter(isReady) ?? [], isComplete, isHeld };
}

export function rememberVetted(view: WorkloadView): undefined {
  const vetted = view.freshPods.filter(isReady).map(nameOf).sort();
  view.saved.vetted = Object.fromEntries(vetted.map((name) => [name, view.seen.histories[name] ?? {}]));
  return undefined;
}

/** Makes a move until it has succeeded, and never again. */
export function once<Milestone>(
  passed: Milestone[],
  milestone: Milestone,
  move: () => Obstacle | undefined,
): Obstacle | undefined {
  if (passed.includes(milestone)) return undefined;
  const obstacle = move();
  if (!obstacle) passed.push(milestone);
  return obstacle;
}

/**
 * If the old pods do not come back, the rollback ends all the same and says so: keeping the release open would
 * only block the next one, which is the cure.
 */
export function awaitRecovery(
  { saved, ctx, release }: WorkloadView,
  obstacle: Obstacle | undefined,
): Obstacle | undefined {
  if (obstacle?.state === 'waiting' && !ctx.lasted(obstacle.why, release.settings.timeout))
    return { ...obstacle, ownDeadline: true };
  if (obstacle?.state === 'failed') saved.stillBroken = obstacle.failure;
  else if (obstacle)
    saved.stillBroken = obstacle.ifStuck ?? { reason: 'Timeout', message: `no progress: ${obstacle.why}` };
  return undefined;
}

export function stuckStopping(pod: Pod): Failure {
  return {
    reason: 'OldPodStuck',
    message: 'an old pod does not stop',
    detail: `its grace period is ${pod.spec.terminationGracePeriodSeconds}s`,
    hint: 'Make the app exit on SIGTERM, or raise --timeout above its grace period.',
    pod: pod.metadata.name,
    node: pod.spec.nodeName,
  };
}
