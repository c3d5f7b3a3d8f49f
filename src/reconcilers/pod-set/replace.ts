import { isNodeSilent } from '../../health/pod-problems.js';
import type { Verdict } from '../../health/verdict.js';
import type { Pod } from '../../kube/kinds.js';
import { isLive, isReady } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import { formatDuration } from '../../model/duration.js';
import { waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { hasPassed, once } from '../workload/view.js';
import { deletesClaims, partitionAt, type Slot } from './kind.js';
import { awaitSlots, pacingOf, podsToStop, stopAll } from './pacing.js';
import { alignRevisions, type DesiredFields, patchWorkload } from './patch.js';
import { isUp, livePodsOf } from './snapshot.js';
import type { View } from './view.js';

export const WRITING = 'writing the new template';

/** Brings every slot to the new version. */
export function replaceAll(view: View, step: Step, verdict: Verdict): Obstacle | undefined {
  const { spec } = view;
  const held = new Set(view.held.flatMap(({ pods }) => pods));
  const old = view.pods.filter((pod) => !view.isUpdated(pod) && !held.has(pod));
  const { strategy, most } = pacingOf(view);
  const isNew = !view.has(spec.template);
  const isReplacing = isNew || old.some(isLive) || view.partition > 0;
  const desired = { version: spec, ...(isReplacing && { strategy }), ...sizeAt(view, step) };
  const why = isNew ? WRITING : 'updating it';
  return (
    view.awaitController() ??
    (view.partition > 0 ? alignRevisions(view) : undefined) ??
    stopAll(view, old, 'old') ??
    (view.partition > 0 && old.some(isReady) ? tryHighestPod(view, why, desired, verdict) : undefined) ??
    patchWorkload(view, why, desired) ??
    replaceSlots(view, view.open, most, verdict) ??
    awaitHeld(view) ??
    (view.surplus.some(isLive) ? awaitSlots(view, `scaling it down: ${view.surplus.length} too many`, []) : undefined)
  );
}

/** Behind a partition the controller goes from pod to pod by itself, so a higher one stops it after the first. */
function tryHighestPod(view: View, why: string, desired: DesiredFields, verdict: Verdict): Obstacle | undefined {
  const size = desired.replicas ?? view.replicas;
  if (view.spec.avoids?.partition || hasPassed(view, 'tried')) return undefined;
  if (size - 1 <= view.partition || size !== view.spec.size) return undefined;
  return (
    patchWorkload(view, why, { ...desired, strategy: partitionAt(size - 1) }) ??
    view.awaitController() ??
    replaceSlots(view, view.slots.slice(0, 1), 1, verdict) ??
    tryFirstPods(view)
  );
}

/** A manifest may add pods below the partition. */
function awaitHeld(view: View): Waiting | undefined {
  const added = view.held.slice(0, Math.max(0, view.held.length - view.spec.size));
  return added.every(isUp) ? undefined : awaitSlots(view, 'starting the pods below its partition', added);
}

/** No rollback could bring back the claims that a smaller size deletes, so that waits until all else has worked. */
function sizeAt({ spec, saved }: View, step: Step): DesiredFields {
  const replicas = saved.replicas?.own;
  if (step.kind === 'commit') return { replicas, whenScaled: saved.retainsClaims ? 'Delete' : undefined };
  const isDeferred = replicas !== undefined && replicas === spec.replicas && deletesClaims(spec.before);
  return { replicas: isDeferred ? Math.max(replicas, spec.before.spec.replicas ?? 0) : replicas };
}

/** Replaces the old pods of these slots, `most` at a time, and waits until the new ones are available. */
export function replaceSlots(view: View, slots: Slot[], most: number, verdict: Verdict): Obstacle | undefined {
  const due = livePodsOf(slots).filter((pod) => !view.isUpdated(pod));
  if (due.length === 0 && slots.every(isUp) && view.notYetAvailable === 0) return undefined;
  const why = `${Math.min(verdict.available, slots.length)} of ${slots.length} new pods are ready`;
  const next = podsToStop(view, due.filter(mayComeBack(view)), most);
  const likeliest = verdict.obstacle?.state === 'waiting' ? verdict.obstacle.ifStuck : undefined;
  return (
    (next.some(isReady) ? tryFirstPods(view) : undefined) ??
    view.ctx.write(why, next.map(remove)) ??
    awaitSlots(view, why, view.slots, likeliest)
  );
}

/** Deleting a pod gains nothing if its node does not answer, or if an ordered set waits for a lower one. */
function mayComeBack(view: View): (pod: Pod) => boolean {
  const isOrdered = view.kind.isOrdered(view.workload);
  const lowestDown = view.slots.findLast((slot) => !isUp(slot));
  return (pod) => !isNodeSilent(pod) && (!isOrdered || !lowestDown || lowestDown.pods.includes(pod));
}

/** A version that dies moments after it is ready must not have taken a second old pod with it by then. */
function tryFirstPods(view: View): Obstacle | undefined {
  const { settle } = view.release.settings;
  if (!view.newPods.some(isReady)) return undefined;
  const watching: Waiting = waitFor('timer', `watching the first new pods for ${formatDuration(settle)}`);
  return once(view, 'tried', () => (view.ctx.lasted('first pods', settle) ? undefined : watching));
}
