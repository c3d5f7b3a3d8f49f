import type { Pod, ReplicaSet } from '../../kube/kinds.js';
import { controllerOf, referenceTo } from '../../kube/objects.js';
import { isLive, isReady } from '../../kube/pods.js';
import { edit, remove } from '../../kube/writes.js';
import { formatDuration } from '../../model/duration.js';
import { pods, waitFor } from '../../model/reconcile-context.js';
import type { Waiting } from '../../model/reconciler.js';
import { detach, isSelected, labelsToRemove } from '../../services/drain.js';
import { isPullCheck } from '../workload/pull-check.js';
import { orphanLabels } from '../workload/view.js';
import type { View } from './view.js';

/**
 * Lowers a ReplicaSet to `target` pods, none of which stops while requests may still be sent to it.
 *
 * The ReplicaSet controller chooses which pods stop, and all that we rely on is that it takes those that are
 * not ready first. So a pod that serves is detached; the controller starts a replacement; and lowering the
 * replicas then stops that replacement, while the detached pod drains.
 */
export function shrink(
  view: View,
  replicaSet: ReplicaSet,
  target: number,
  lower = (replicas: number, why: string): Waiting | undefined => scale(view, replicaSet, replicas, why),
): Waiting | undefined {
  if (replicaSet.spec.replicas <= target) return undefined;
  const why = `lowering the ${replicaSet === view.newSet ? 'new' : 'old'} version to ${pods(target)}`;
  // Until the controller has let go of a detached pod, it would stop one too many.
  if (view.orphans.some((pod) => controllerOf(pod)?.uid === replicaSet.metadata.uid)) return waitFor('controller', why);

  const live = view.podsOf(replicaSet).filter(isLive);
  // A pod that runs may be ready, and serving, by the time that the controller acts.
  const mayServeSoon = (pod: Pod): boolean => pod.status?.phase === 'Running' && isSelected(pod, view.services);
  const inUse = live.filter((pod) => !isDrained(view, pod) || mayServeSoon(pod));
  const mustStay = inUse.length === 0 ? [] : live.filter((pod) => isReady(pod) || inUse.includes(pod));
  const safeSize = Math.max(target, mustStay.length);
  if (safeSize < replicaSet.spec.replicas) return lower(safeSize, why);

  const surplus = leastMissed(mustStay).slice(0, mustStay.length - target);
  const writes = surplus
    .filter((pod) => isSelected(pod, view.services))
    .flatMap((pod) => {
      const labels = labelsToRemove(pod.metadata.labels ?? {}, view.services, view.spec.policyKeys);
      return detach(pod, labels, orphanLabels(view), referenceTo(view.deployment));
    });
  return view.ctx.write(why, writes) ?? awaitDrain(view, inUse);
}

export function scale(view: View, replicaSet: ReplicaSet, replicas: number, why: string): Waiting | undefined {
  const writes = edit(replicaSet, ({ spec }) => Object.assign(spec, { replicas }));
  return view.ctx.write(why, writes);
}

/** Waits until none of these pods has been in a Service for the drain time. */
export function awaitDrain(view: View, candidates: Pod[]): Waiting | undefined {
  const draining = candidates.filter((pod) => isLive(pod) && !isDrained(view, pod));
  if (draining.length === 0) return undefined;
  const isListed = draining.some((pod) => view.seen.exposure[pod.metadata.uid] === 'serving');
  return waitFor(isListed ? 'controller' : 'timer', `draining pods for ${formatDuration(view.release.settings.drain)}`);
}

/** Deletes detached pods as their time comes. It holds nothing up, so a drain overlaps the next step. */
export function reapDetached(view: View): void {
  const due = view.orphans.filter((pod) => !isPullCheck(view, pod) && !controllerOf(pod) && isDrained(view, pod));
  view.ctx.writes.push(...due.map(remove));
}

export function awaitDetachedGone(view: View): Waiting | undefined {
  return view.orphans.length === 0
    ? undefined
    : (awaitDrain(view, view.orphans) ?? waitFor('controller', 'cleaning up'));
}

function isDrained(view: View, pod: Pod): boolean {
  const left = view.seen.exposure[pod.metadata.uid];
  return left === undefined || (left !== 'serving' && view.ctx.isPast(left + view.release.settings.drain));
}

/** Pods that are not ready first; then, as the controller would, from crowded nodes and the youngest. */
function leastMissed(candidates: Pod[]): Pod[] {
  const onNode = new Map<string | undefined, number>();
  const age = ({ metadata }: Pod): string => `${metadata.creationTimestamp} ${metadata.name}`;
  const ranked = candidates
    .toSorted((a, b) => age(a).localeCompare(age(b)))
    .map((pod) => {
      const crowding = (onNode.get(pod.spec.nodeName) ?? 0) + 1;
      onNode.set(pod.spec.nodeName, crowding);
      const cost = Number(pod.metadata.annotations?.['controller.kubernetes.io/pod-deletion-cost']) || 0;
      return { pod, ready: Number(isReady(pod)), cost, crowding };
    });
  return ranked
    .reverse()
    .sort((a, b) => a.ready - b.ready || a.cost - b.cost || b.crowding - a.crowding)
    .map(({ pod }) => pod);
}

/** Waits for the drain of those of the pods that no Service selects any more. */
export function awaitLeaversDrained(view: View, candidates = view.pods): Waiting | undefined {
  const leavers = candidates.filter((pod) => !isSelected(pod, view.services));
  return awaitDrain(view, leavers);
}
