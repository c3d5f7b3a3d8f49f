import type { Deployment, Pod, ReplicaSet } from '../../kube/kinds.js';
import { HELD_ANNOTATION } from '../../kube/marks.js';
import { conditionOf, hasEnded, isLive } from '../../kube/pods.js';
import { annotating, remove, type Write } from '../../kube/writes.js';
import { describeHold, holdOn } from '../workload/annotations.js';
import { isScaledUp } from './revisions.js';
import type { View } from './view.js';

/** Long enough for Kubernetes to have acted, if it was going to. */
const MISSED_MS = 1000;
const QUOTA_RETRY_MS = 3000;

/** Kubernetes sometimes sleeps for minutes on work that it could do. These writes wake it, and change nothing else. */
export function endStalls(view: View): void {
  const writes = [...wakeRecreate(view), ...wakeReplicaSets(view), ...retryScheduling(view)];
  view.ctx.writes.push(...writes.map((write) => ({ ...write, optional: true })));
}

/** Under Recreate the controller wakes when its last pod is deleted, and a Failed pod that stays is never that. */
function wakeRecreate(view: View): Write[] {
  const { deployment, pods, current } = view;
  const { paused, replicas, strategy } = deployment.spec;
  const isDue = strategy.type === 'Recreate' && !paused && replicas > 0 && !(current && isScaledUp(current));
  return isDue && pods.length > 0 && pods.every(hasEnded) ? touch(view, deployment, MISSED_MS) : [];
}

/** Each refused pod doubles a ReplicaSet's back-off, so it may try again long after the quota has room. */
function wakeReplicaSets(view: View): Write[] {
  const isRefused = (each: ReplicaSet): boolean =>
    view.podsOf(each).filter(isLive).length < each.spec.replicas &&
    (each.status?.conditions ?? []).some(
      ({ type, message = '' }) => type === 'ReplicaFailure' && /quota/.test(message),
    );
  return [...view.oldSets, ...(view.newSet ? [view.newSet] : [])]
    .filter(isRefused)
    .flatMap((each) => touch(view, each, QUOTA_RETRY_MS));
}

/**
 * The scheduler tries a pod again when one that matches its anti-affinity goes. A drained pod has lost the label
 * that would match, and yet keeps others off its node. A pod that has no node loses nothing by being replaced.
 */
function retryScheduling({ seen, detached, pods, ctx, spec }: View): Write[] {
  const repelling = detached.filter((pod) => pod.spec.affinity?.podAntiAffinity && !hasEnded(pod)).length;
  // A process that has just started cannot know what went before it.
  const before = seen.repelling ?? Number(Boolean(spec.before.spec.template.spec.affinity?.podAntiAffinity));
  seen.repelling = repelling;
  if (repelling < before) seen.reschedulesAt = ctx.now + MISSED_MS;
  if (!spec.candidate || seen.reschedulesAt === undefined || !ctx.isPast(seen.reschedulesAt)) return [];
  seen.reschedulesAt = undefined;
  return pods.filter(isRepelled).map(remove);
}

function isRepelled(pod: Pod): boolean {
  return isLive(pod) && !pod.spec.nodeName && /anti-affinity/.test(conditionOf(pod, 'PodScheduled')?.message ?? '');
}

/** Any write puts an object at the head of its controller's queue. The release removes this annotation at its end. */
function touch({ ctx, release, deployment }: View, object: Deployment | ReplicaSet, afterMs: number): Write[] {
  const { uid, resourceVersion } = object.metadata;
  if (!ctx.lasted(`stall of ${uid} at ${resourceVersion}`, afterMs)) return [];
  const hold = describeHold(release.id, deployment, { ...holdOn(object), touchedAt: resourceVersion });
  return annotating(object, { [HELD_ANNOTATION]: hold });
}
