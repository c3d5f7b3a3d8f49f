import { versionIn } from '../../kube/pod-template.js';
import type { Ending, Obstacle } from '../../model/reconciler.js';
import { limitsOf, roomFor } from '../../model/weights.js';
import { patchDeployment } from '../deployment/patch.js';
import { awaitDetachedGone } from '../deployment/shrinking.js';
import type { View } from '../deployment/view.js';
import { warnOfKeptChange } from '../workload/restore.js';
import { hasPassed, once } from '../workload/view.js';
import { finishPair } from './finish.js';
import {
  awaitOldPods,
  judgeNew,
  lower,
  oldPodsThere,
  raise,
  readyIn,
  rewriteAtZero,
  runsNewVersion,
  sizeOf,
  writeVersion,
} from './scaling.js';
import { isInService, leavesFirstOut, routeBack } from './selectors.js';
import { replaceIdleFirst, takeAllTraffic } from './shift.js';
import { hasFirst, type Pair, type WholePair } from './view.js';

/** Goes to "as before" from wherever the cluster is. What someone else has changed meanwhile stays. */
export function restore(pair: Pair, ending: Ending): Obstacle | undefined {
  const { disturbance, second, ctx } = pair;
  warnOfKeptChange(ctx, disturbance);
  recallSizes(pair);
  const ownSelectors = Object.values(pair.saved.selectors).map(({ own }) => own);
  const isSecondNeeded = !pair.first || leavesFirstOut(pair, ownSelectors);
  if (second && isSecondNeeded) {
    ctx.warn(`${pair.secondTitle} is left running, since the traffic depends on it`);
    second.saved.replicas.own = sizeOf(second);
  }
  const undo = (): Obstacle | undefined =>
    hasFirst(pair) ? (regrowFirst(pair, ending) ?? withdraw(pair, isSecondNeeded ? undefined : second)) : undefined;
  return once(pair, 'restored', undo) ?? finishPair(pair, ending);
}

function recallSizes({ saved, spec }: Pair): void {
  const { first, second, formerReplicas } = saved;
  if (formerReplicas) {
    first.replicas.own ||= formerReplicas.first;
    if (second) second.replicas.own = formerReplicas.second;
    saved.formerReplicas = undefined;
  }
  // An autoscaler only woke up because we raised it from zero.
  const wasIdle = spec.second.before.spec.replicas === 0;
  if (second && wasIdle && (spec.isSecondAutoscaled || spec.draft)) second.replicas.own = 0;
}

function regrowFirst(pair: WholePair, ending: Ending): Obstacle | undefined {
  const { first } = pair;
  const why = 'raising the old version to its full size';
  return (
    (first.holdsTemplate ? demote(pair, ending) : undefined) ??
    patchDeployment(first, why, { replicas: first.replicas })
  );
}

/**
 * Takes the new containers out of the first. The second carries the traffic meanwhile, as it did on the way in.
 * Where the new version cannot be trusted to start once more, the first's controller replaces its pods in place.
 */
function demote(pair: WholePair, ending: Ending): Obstacle | undefined {
  const { first, second } = pair;
  const verdict = judgeNew(second);
  const mayGrow = ending === 'aborted' && !pair.disturbance && verdict.obstacle?.state !== 'failed';
  const canPark = mayGrow || (verdict.available >= pair.fullSize && !pair.disturbance);
  if (!canPark && !hasPassed(pair, 'parked')) return writeVersion(first, versionIn(first.spec.before));
  return (
    once(pair, 'parked', () => takeAllTraffic(pair, verdict)) ?? replaceIdleFirst(pair, versionIn(first.spec.before))
  );
}

function withdraw(pair: WholePair, second: View | undefined): Obstacle | undefined {
  const { first } = pair;
  const { unavailable } = roomFor(limitsOf(first.saved.strategy.own), first.replicas);
  const canServe = oldPodsThere(first) >= Math.max(Math.min(1, first.replicas), first.replicas - unavailable);
  return (
    (canServe ? routeBack(pair) : undefined) ??
    (second && lower(second, stillNeeded(pair, second))) ??
    awaitOldPods(first) ??
    awaitNewPodsGone(first) ??
    (second && putBack(second))
  );
}

/** The second's pods go as the first's come back. */
function stillNeeded(pair: WholePair, second: View): number {
  const { first, switched } = pair;
  const selectors = switched.map(({ spec }) => spec.selector);
  if (leavesFirstOut(pair, selectors)) return sizeOf(second);
  const lacking = isInService(pair, second) ? first.replicas - oldPodsThere(first) : 0;
  return Math.max(second.holdsTemplate ? 0 : second.replicas, Math.min(lacking, readyIn(second)));
}

function awaitNewPodsGone(first: View): Obstacle | undefined {
  const withdrawn = first.newSet && first.saved.templateGeneration && !runsNewVersion(first) ? [first.newSet] : [];
  return first.saved.disturbance ? undefined : first.awaitRetired(withdrawn, 'stopping the new pods');
}

function putBack(second: View): Obstacle | undefined {
  return (
    (second.holdsTemplate ? rewriteAtZero(second, versionIn(second.spec.before)) : undefined) ??
    raise(second, second.replicas) ??
    awaitDetachedGone(second) ??
    (second.saved.templateGeneration && !second.saved.disturbance ? awaitOldPods(second) : undefined)
  );
}
