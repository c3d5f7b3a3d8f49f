import type { Verdict } from '../../health/verdict.js';
import { isObserved, titleOf } from '../../kube/objects.js';
import { fingerprint, type Version } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import { pods, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { isSelected } from '../../services/drain.js';
import { patchDeployment } from '../deployment/patch.js';
import { isScaledUp } from '../deployment/revisions.js';
import { awaitDrain, shrink } from '../deployment/shrinking.js';
import { CONTROLLER_BEHIND, type View } from '../deployment/view.js';
import type { WorkloadView } from '../workload/view.js';
import { noVerdict } from '../workload/view.js';

export function sizeOf(side: View | undefined): number {
  return side?.deployment.spec.replicas ?? 0;
}

export function readyIn(side: View | undefined): number {
  return side?.pods.filter(isReady).length ?? 0;
}

export function runsNewVersion(side: View): boolean {
  return side.holdsTemplate || fingerprint(side.spec.template) === fingerprint(side.spec.before.spec.template);
}

export function judgeNew(side: View | undefined, mustStayReady = false): Verdict {
  if (!side || !runsNewVersion(side) || !isObserved(side.deployment)) return noVerdict(CONTROLLER_BEHIND);
  return side.judge('new', side.current, sizeOf(side), mustStayReady);
}

/** The side as `verify` reads it: by the pods that it runs now, and not by the replicas that it gets back. */
export function underTest(side: View): WorkloadView {
  const { workload, spec, release, observed, ctx, strays, seen, saved } = side;
  const freshPods = side.podsOf(side.current);
  return { workload, spec, release, observed, ctx, strays, seen, saved, freshPods, replicas: sizeOf(side) };
}

/** Old pods that were not ready before the release are never waited for, so they count as there. */
export function oldPodsThere(side: View): number {
  const { before, serving } = side.spec;
  const wereReady = Math.max(serving?.ready ?? 0, before.status?.readyReplicas ?? 0);
  const ready = side.pods.filter((pod) => isReady(pod) && !isWithdrawn(side, pod.metadata.uid)).length;
  if (wereReady === 0 && before.spec.replicas > 0) return sizeOf(side);
  return Math.min(sizeOf(side), ready + Math.max(0, before.spec.replicas - wereReady));
}

/** Whether the pod runs the new version, in a Deployment that has its old template back. */
function isWithdrawn(side: View, uid: string): boolean {
  return !runsNewVersion(side) && side.freshPods.some(({ metadata }) => metadata.uid === uid);
}

export function awaitOldPods(side: View): Obstacle | undefined {
  const [there, wanted] = [oldPodsThere(side), sizeOf(side)];
  if (there >= wanted) return undefined;
  const why = `${there} of ${wanted} pods of ${titleOf(side.deployment)} are ready`;
  const { obstacle } = side.judge('old', side.current, wanted);
  return obstacle?.state === 'failed' ? obstacle : { ...(obstacle ?? waitFor('controller', why)), why };
}

export function raise(side: View, replicas: number): Waiting | undefined {
  if (sizeOf(side) >= replicas) return undefined;
  return patchDeployment(side, `raising ${titleOf(side.deployment)} to ${pods(replicas)}`, { replicas });
}

/** Done when the surplus pods are stopping. Each has drained, unless a rollout of the Deployment's own is under way. */
export function lower(side: View, target: number): Waiting | undefined {
  const why = `lowering ${titleOf(side.deployment)} to ${pods(target)}`;
  const setReplicas = (replicas: number): Waiting | undefined => patchDeployment(side, why, { replicas });
  const [only, ...more] = side.revisions.filter(isScaledUp);
  const size = sizeOf(side);
  if (size <= target) {
    const isSettling = side.pods.filter(isLive).length > size && (size === 0 || more.length === 0);
    return isSettling ? CONTROLLER_BEHIND : undefined;
  }
  if (!isObserved(side.deployment)) return CONTROLLER_BEHIND;
  if (!only || more.length > 0) return awaitLeaversDrained(side) ?? setReplicas(target);
  if (only.spec.replicas !== size) return CONTROLLER_BEHIND;
  const shrinking = shrink(side, only, target, setReplicas);
  return shrinking?.why.startsWith('lowering') ? { ...shrinking, why } : shrinking;
}

/** Waits for the drain of the pods that no Service selects any more. */
export function awaitLeaversDrained(side: View): Waiting | undefined {
  return awaitDrain(
    side,
    side.pods.filter((pod) => !isSelected(pod, side.services)),
  );
}

export function writeVersion(side: View, version: Version): Waiting | undefined {
  return patchDeployment(side, `writing the template of ${titleOf(side.deployment)}`, { version });
}

/** Changes the template while the Deployment has no pods, since its controller would stop them with no drain. */
export function refit(side: View, version: Version): Waiting | undefined {
  return lower(side, 0) ?? side.awaitRetired(side.revisions) ?? writeVersion(side, version);
}
