import { isNodeSilent, problemsOf, silentNode } from '../../health/pod-problems.js';
import { withoutSeverity } from '../../health/verdict.js';
import type { Pod, UpdateStrategy } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { isLive, isReady, isStopping } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import { waitFor } from '../../model/reconcile-context.js';
import type { Failure, Waiting } from '../../model/reconciler.js';
import { stuckStopping } from '../workload/view.js';
import { deletesClaims, ON_DELETE, type Slot, surging } from './kind.js';
import { patchWorkload } from './patch.js';
import { isUp, type SetSnapshot } from './snapshot.js';
import type { View } from './view.js';

/**
 * Those of the due pods that may be deleted now, so that at most `most` of the slots that count are down. One
 * that is not ready serves nobody, and a StatefulSet's controller would wait for it for ever.
 * With `most` 2 and one slot down, one more pod may go; in an ordered set none may, until that slot is up.
 */
export function podsToStop(set: SetSnapshot, due: Pod[], most: number, counted = set.slots): Pod[] {
  if (most === Number.POSITIVE_INFINITY) return due;
  const idle = [...due, ...set.surplus.filter(isLive)].filter((pod) => !isReady(pod));
  if (idle.length > 0) return [...new Set(idle)];
  const down = counted.filter((slot) => !isUp(slot)).length + set.notYetAvailable;
  // In an ordered set, a pod would not come back while a lower one is down.
  const mustWait = set.surplus.length > 0 || (down > 0 && set.kind.isOrdered(set.workload));
  return mustWait ? [] : due.slice(0, Math.max(0, most - down));
}

/**
 * How all pods get to the workload's template: the strategy for its controller, and the pods that we may have
 * down. We delete them ourselves, because the controllers' own rolling updates stall on a pod that is not ready.
 */
export function pacingOf(view: View): { strategy: UpdateStrategy; most: number } {
  // Under OnDelete, a held pod that is evicted would come back on the new version.
  const isDenied = view.spec.avoids?.onDelete && view.saved.strategy.own.type !== 'OnDelete';
  const strategy = view.partition > 0 || isDenied ? view.saved.strategy.own : ON_DELETE;
  if (view.saved.course?.method === 'recreate') return { strategy, most: Number.POSITIVE_INFINITY };
  const { surge, unavailable } = view.pace;
  if (surge === undefined) return { strategy, most: isDenied ? 0 : unavailable };
  return { strategy: surging(surge), most: 0 };
}

/**
 * Under `recreate` a StatefulSet goes to zero, or to its partition: otherwise each pod would be back before the
 * others had ended.
 */
export function stopAll(view: View, unwanted: Pod[], side: 'old' | 'new'): Waiting | undefined {
  const { workload, saved, spec } = view;
  const held = view.held.flatMap(({ pods }) => pods);
  const running = unwanted.filter((pod) => (isLive(pod) || isStopping(pod)) && !held.includes(pod));
  if (!view.kind.hasOrdinals || saved.course?.method !== 'recreate' || running.length === 0) return undefined;
  const why = `stopping the ${side} pods`;
  const replicas = Math.min(view.partition, workload.spec.replicas ?? 0);
  const stopping = running.find(isStopping);
  return (
    patchWorkload(view, why, { replicas, whenScaled: deletesClaims(spec.before) ? 'Retain' : undefined }) ??
    view.awaitController() ??
    view.ctx.write(why, podsToStop(view, [], 0).map(remove)) ??
    waitFor('pods', `${why}: ${running.length} left`, stopping && whyStuck(view, stopping))
  );
}

/** Waits for slots that are down, and knows which of them to blame. `likeliest` is what a verdict has found. */
export function awaitSlots(view: View, why: string, slots: Slot[], likeliest?: Failure): Waiting {
  const down = slots.filter((slot) => !isUp(slot));
  const pods = [...down.flatMap((slot) => slot.pods).reverse(), ...view.surplus];
  const lost = pods.find(isNodeSilent);
  if (lost) view.ctx.warn(`${silentNode(lost).message}, so it waits for pod ${nameOf(lost)}`);
  const blocker = lost ?? pods[0];
  const ifStuck = (lost ? undefined : likeliest) ?? (blocker && whyStuck(view, blocker));
  return waitFor(down.length > 0 && !blocker ? 'controller' : 'pods', why, ifStuck && namingNode(view, ifStuck));
}

/** A DaemonSet's pod is stuck for a reason of its node, which it does not name until it is scheduled. */
function namingNode({ kind, slots }: View, failure: Failure): Failure {
  const node = slots.find(({ pods }) => pods.some((pod) => nameOf(pod) === failure.pod))?.name;
  if (kind.unit !== 'nodes' || !node || failure.message.includes(node)) return failure;
  return { ...failure, node, message: `on node ${node}, ${failure.message}` };
}

function whyStuck(view: View, pod: Pod): Failure {
  const place = { pod: nameOf(pod), node: pod.spec.nodeName };
  if (isNodeSilent(pod)) return { ...withoutSeverity(silentNode(pod)), ...place };
  if (isStopping(pod)) return stuckStopping(pod);
  const [problem] = problemsOf({ pod, events: [], history: {}, thresholds: view.release.settings });
  if (problem) return { ...withoutSeverity(problem), message: `in pod ${place.pod}, ${problem.message}` };
  const message = `pod ${place.pod} does not start${place.node ? ` on node ${place.node}` : ''}`;
  return { ...place, reason: 'NotReady', message, hint: "See the pod's events, and whether its node is ready." };
}
