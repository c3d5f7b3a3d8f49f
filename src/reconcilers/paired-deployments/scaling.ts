import type { Verdict } from '../../health/verdict.js';
import { isObserved, titleOf } from '../../kube/objects.js';
import { fingerprint, type Version } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import { pods, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { patchDeployment } from '../deployment/patch.js';
import { isScaledUp } from '../deployment/revisions.js';
import { awaitLeaversDrained, shrink } from '../deployment/shrinking.js';
import { CONTROLLER_BEHIND, type View } from '../deployment/view.js';
import { noVerdict, type WorkloadView } from '../workload/view.js';

export function sizeOf(view: View | undefined): number {
  return view?.deployment.spec.replicas ?? 0;
}

export function readyIn(view: View | undefined): number {
  return view?.pods.filter(isReady).length ?? 0;
}

export function runsNewVersion(view: View): boolean {
  return view.holdsTemplate || fingerprint(view.spec.template) === fingerprint(view.spec.before.spec.template);
}

export function judgeNew(view: View | undefined, mustStayReady = false): Verdict {
  if (!view || !runsNewVersion(view) || !isObserved(view.deployment)) return noVerdict(CONTROLLER_BEHIND);
  return view.judge('new', view.current, sizeOf(view), mustStayReady);
}

/** A Deployment as `verify` reads it: by the pods that it runs now, and not by the replicas that it gets back. */
export function underTest(view: View): WorkloadView {
  const { workload, spec, release, observed, ctx, orphans, seen, saved } = view;
  const newPods = view.podsOf(view.current);
  return { workload, spec, release, observed, ctx, orphans, seen, saved, newPods, replicas: sizeOf(view) };
}

/**
 * Old pods that were not ready before the release are never waited for, so they count as there. If 3 of 4 were ready
 * then and 2 are now, 3 are there.
 */
export function oldPodsThere(view: View): number {
  const { before, serving } = view.spec;
  const wereReady = Math.max(serving?.ready ?? 0, before.status?.readyReplicas ?? 0);
  // A Deployment that has its old template back may still have pods of the new version.
  const withdrawn = runsNewVersion(view) ? [] : view.newPods;
  const ready = view.pods.filter((pod) => isReady(pod) && !withdrawn.includes(pod)).length;
  if (wereReady === 0 && before.spec.replicas > 0) return sizeOf(view);
  return Math.min(sizeOf(view), ready + Math.max(0, before.spec.replicas - wereReady));
}

export function awaitOldPods(view: View): Obstacle | undefined {
  const [there, wanted] = [oldPodsThere(view), sizeOf(view)];
  if (there >= wanted) return undefined;
  const why = `${there} of ${wanted} pods of ${titleOf(view.deployment)} are ready`;
  const { obstacle } = view.judge('old', view.current, wanted);
  return obstacle?.state === 'failed' ? obstacle : { ...(obstacle ?? waitFor('controller', why)), why };
}

export function raise(view: View, replicas: number): Waiting | undefined {
  if (sizeOf(view) >= replicas) return undefined;
  return patchDeployment(view, `raising ${titleOf(view.deployment)} to ${pods(replicas)}`, { replicas });
}

/** Done when the surplus pods are stopping. Each has drained, unless a rollout of the Deployment's own is under way. */
export function lower(view: View, target: number): Waiting | undefined {
  const why = `lowering ${titleOf(view.deployment)} to ${pods(target)}`;
  const setReplicas = (replicas: number): Waiting | undefined => patchDeployment(view, why, { replicas });
  const [only, ...more] = view.revisions.filter(isScaledUp);
  const size = sizeOf(view);
  if (size <= target) {
    const isSettling = view.pods.filter(isLive).length > size && (size === 0 || more.length === 0);
    return isSettling ? CONTROLLER_BEHIND : undefined;
  }
  if (!isObserved(view.deployment)) return CONTROLLER_BEHIND;
  if (!only || more.length > 0) return awaitLeaversDrained(view) ?? setReplicas(target);
  if (only.spec.replicas !== size) return CONTROLLER_BEHIND;
  const shrinking = shrink(view, only, target, setReplicas);
  return shrinking?.why.startsWith('lowering') ? { ...shrinking, why } : shrinking;
}

export function writeVersion(view: View, version: Version): Waiting | undefined {
  return patchDeployment(view, `writing the template of ${titleOf(view.deployment)}`, { version });
}

/** Changes the template while the Deployment has no pods, since its controller would stop them with no drain. */
export function rewriteAtZero(view: View, version: Version): Waiting | undefined {
  return lower(view, 0) ?? view.awaitRetired(view.revisions) ?? writeVersion(view, version);
}
