import type { PodHistories } from '../gates/readiness/pod-history.js';
import type { Verdict } from '../gates/readiness/verdict.js';
import { RELEASE_LABEL, WORKLOAD_LABEL } from '../kube/marks.js';
import { type AnyObject, type Labels, nameOf, type Pod, type PodTemplate, type Workload } from '../kube/objects.js';
import { isReady } from '../kube/pods.js';
import { matches } from '../kube/selectors.js';
import type { Interest } from '../kube/watch.js';
import type { Failure, Observed, Obstacle, ReleaseFacts, Sides } from '../member/member.js';
import { type Turn, waitFor } from '../member/turn.js';
import { formatDuration } from '../plan/duration.js';

export const DELETED = { reason: 'WorkloadDeleted', message: 'it was deleted during the release' };

/** Events that no verdict reads, and that a busy namespace has by the thousand. */
const ROUTINE_EVENTS = ['Scheduled', 'FailedScheduling', 'Pulled', 'Created', 'Started', 'Killing', 'BackOff'];

/** The events that explain why a pod does not start. */
export function podEvents(namespace: string): Interest {
  const fields = ['involvedObject.kind=Pod', ...ROUTINE_EVENTS.map((reason) => `reason!=${reason}`)].join(',');
  return { kind: 'Event', namespace, fields, fromNow: true };
}

/** One workload at one moment, as the moves that all kinds share read it. */
export interface WorkloadScene {
  readonly workload: AnyObject;
  readonly subject: { template: PodTemplate };
  readonly release: ReleaseFacts;
  readonly observed: Observed;
  readonly turn: Turn;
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
export function strayMarks({ release, workload }: WorkloadScene): Labels {
  return { [RELEASE_LABEL]: release.key, [WORKLOAD_LABEL]: workload.metadata.uid };
}

/** Waits until the new pods have stayed ready for the hold and for `--settle`, and have passed the gates. */
export function verify(scene: WorkloadScene, holdMs: number, verdict: Verdict): Obstacle | undefined {
  const { turn, release } = scene;
  if (scene.replicas === 0) {
    turn.warn('it has no replicas, so nothing was verified');
    return undefined;
  }
  // A pod that is evicted and replaced has to settle too, but does not start the hold over.
  const hasHeld = turn.lasted('hold', holdMs);
  const { obstacle } = verdict;
  if (obstacle) return obstacle.state === 'failed' ? obstacle : { ...obstacle, sides: sidesOf(scene, false, false) };
  rememberVetted(scene);
  const hasSettled = turn.lasted('settle', release.settings.settle);
  const length = formatDuration(Math.max(holdMs, release.settings.settle));
  const isHeld = hasHeld && hasSettled;
  if (isHeld && !scene.observed.awaitsGates) return undefined;
  const why = isHeld ? 'waiting for the gates' : `watching the new pods for ${length}`;
  const { hold = 0, settle = 0 } = turn.stopwatches;
  const endsAt = Math.max(hold + holdMs, settle + release.settings.settle);
  return { ...waitFor('timer', why), endsAt, sides: sidesOf(scene, true, isHeld) };
}

function sidesOf(scene: WorkloadScene, isComplete: boolean, isHeld: boolean): Sides | undefined {
  const { observed, freshPods, oldPods, workload } = scene;
  if (!observed.awaitsGates) return undefined;
  const { selector } = (workload as Workload).spec;
  const fresh = new Set(freshPods.map(nameOf));
  const old =
    oldPods ?? observed.Pod?.filter((pod) => !fresh.has(nameOf(pod)) && matches(selector, pod.metadata.labels));
  return { new: freshPods.filter(isReady), old: old?.filter(isReady) ?? [], isComplete, isHeld };
}

export function rememberVetted(scene: WorkloadScene): undefined {
  const vetted = scene.freshPods.filter(isReady).map(nameOf).sort();
  scene.saved.vetted = Object.fromEntries(vetted.map((name) => [name, scene.seen.histories[name] ?? {}]));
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
  { saved, turn, release }: WorkloadScene,
  obstacle: Obstacle | undefined,
): Obstacle | undefined {
  if (obstacle?.state === 'waiting' && !turn.lasted(obstacle.why, release.settings.timeout))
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
