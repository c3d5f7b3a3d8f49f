import type { Verdict } from '../../health/verdict.js';
import { isLive, isReady } from '../../kube/pods.js';
import { pods, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Split, Waiting } from '../../model/reconciler.js';
import type { StepOf } from '../../model/steps.js';
import { announceShare, splitBeside, splitFor } from '../../model/weights.js';
import { awaitEndpoints, pinOf } from '../../services/services.js';
import { awaitImages, checkPull } from '../workload/pull-check.js';
import { once } from '../workload/view.js';
import { type CandidateView, grow, keepApart, listServices } from './candidate.js';
import { firstWaveOf, stopsAtFirstWave } from './first-wave.js';
import { awaitUnpublished, patchDeployment, pinTo, unpinAll } from './patch.js';
import { isScaledUp } from './revisions.js';
import { shrink } from './shrinking.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

export function shift(view: CandidateView, step: StepOf<'shift'>, verdict: Verdict): Obstacle | undefined {
  view.saved.limits = step.limits;
  if (view.routes) return shiftByRouter(view, step.percent, verdict);
  const isWave = stopsAtFirstWave(view, step, verdict);
  if (step.percent === 100 && !isWave) return takeAllTraffic(view, verdict);
  const split = isWave ? firstWaveOf(view.replicas, view.room) : chooseSplit(view, step.percent);
  if (!isWave) announce(view, step.percent, split);
  return (
    resizeApart(view, split.new, verdict) ??
    serveFromBothSides(view, split) ??
    balance(view, split, verdict) ??
    awaitOldSide(view) ??
    awaitEndpoints(view.switched, view.observed, view.pods, 'waiting for the EndpointSlices')
  );
}

/** The old side stays whole: it serves the Services' own clients, and can take all traffic back at once. */
function shiftByRouter(view: CandidateView, percent: number, verdict: Verdict): Obstacle | undefined {
  if (percent === 100) return (view.candidate ? undefined : keepApart(view)) ?? takeAllTraffic(view, verdict);
  const size = sizedOnce(view, percent, () => splitByRouter(percent, view.replicas)).new;
  const growing = keepApart(view) ?? grow(view, size) ?? (verdict.available < size ? verdict.obstacle : undefined);
  if (growing) return growing;
  view.saved.staged = false;
  return (
    view.routes?.send(percent, view.candidatePods) ??
    (view.candidate && shrink(view, view.candidate, size)) ??
    verdict.obstacle
  );
}

/** Enough new pods that none gets more requests than an old one had: 25% of 10 replicas takes 3. */
export function splitByRouter(percent: number, replicas: number): Split {
  return { old: replicas, new: Math.max(1, Math.ceil((replicas * percent) / 100)) };
}

/** Grows the candidate to full size, and then moves the Services to it in one change each. */
export function takeAllTraffic(view: CandidateView, verdict: Verdict): Obstacle | undefined {
  const size = fullSize(view);
  const isShort = (view.candidate?.spec.replicas ?? 0) < size;
  const bothServe = !view.saved.staged && !view.switched.some(pinOf);
  const parting = view.spec.resizesApart && isShort && !view.switched.every(pinOf) ? keepApart(view) : undefined;
  if (parting) return parting;
  // One old pod stays to the end: a Deployment at zero replicas would take the candidate to zero too.
  const growing =
    bothServe && (isShort || verdict.obstacle)
      ? balance(view, { old: 1, new: size }, verdict, 'only for room')
      : (grow(view, size) ?? verdict.obstacle);
  if (growing) return growing;
  view.saved.staged = false;
  return (
    view.routes?.send(100, view.candidatePods) ??
    pinTo(view, view.spec.candidate.hash, `switching ${listServices(view)} to the new pods`)
  );
}

/** With no surge, the last new pod can only start once the last old one has gone. */
export function fullSize(view: View): number {
  return view.spec.addOnly || view.room.surge > 0 ? view.replicas : Math.max(1, view.replicas - 1);
}

function chooseSplit(view: View, percent: number): Split {
  if (!view.spec.addOnly) return splitFor(percent, view.replicas, view.room.surge);
  return sizedOnce(view, percent, () => {
    const isStuck = view.oldSets.filter(isScaledUp).length > 1;
    const old = isStuck ? Math.max(1, view.oldPods.filter(isReady).length) : view.replicas;
    return splitBeside(percent, old, view.replicas);
  });
}

/** A step that followed an autoscaler might never end, so it chooses its counts once. A watcher has the time to follow. */
export function sizedOnce({ seen, replicas, observed }: View, percent: number, choose: () => Split): Split {
  if (seen.sized?.percent !== percent || (observed.isWatched && seen.sized.replicas !== replicas))
    seen.sized = { percent, replicas, split: choose() };
  return seen.sized.split;
}

export function announce({ ctx, spec }: View, percent: number, split: Split): void {
  const remedy =
    spec.addOnly && percent > 50
      ? 'the old pods are left alone, so shares stop at 50%'
      : 'more replicas allow a finer share';
  announceShare(ctx, percent, split, remedy);
}

/** New pods start and stop where no Service sees them. The old side is whole, and serves alone meanwhile. */
function resizeApart(view: CandidateView, size: number, verdict: Verdict): Obstacle | undefined {
  const { candidate, spec, switched } = view;
  if (!spec.resizesApart || (candidate?.spec.replicas === size && !switched.some(pinOf))) return undefined;
  return (
    keepApart(view) ??
    grow(view, size) ??
    (candidate && shrink(view, candidate, size)) ??
    verdict.obstacle ??
    (view.candidatePods.filter(isLive).length > size ? CONTROLLER_BEHIND : undefined) ??
    awaitUnpublished(view)
  );
}

/** A staged candidate is cut to its share before it gets traffic. */
function serveFromBothSides(view: CandidateView, split: Split): Obstacle | undefined {
  const { candidate, saved } = view;
  const why = 'sending traffic to both versions';
  if (saved.staged && candidate) {
    const isCut = view.candidatePods.filter(isLive).length <= split.new;
    const cutting = shrink(view, candidate, split.new) ?? (isCut ? undefined : waitFor('controller', why));
    if (cutting) return cutting;
  }
  saved.staged = false;
  return unpinAll(view, why) ?? patchDeployment(view, why, { paused: saved.paused.own });
}

/**
 * Moves both sides towards their counts: it grows into the surge first, and shrinks a side only as far as
 * the other side's available pods make up for it.
 *
 * Take 10 replicas, a surge of 3, none unavailable, and a target of 5 old and 5 new:
 *
 *     old  new  available   spare   floor
 *      10    0          0       3           the candidate grows by the spare room, to 3
 *      10    3          3       0       7   3 available pods make up for 3 old ones, so the old side shrinks to 7
 *       7    3          3       3           the candidate grows to its target, 5
 *       7    5          5       1       5   the old side shrinks to its target
 *
 * `spare` is the replicas and the surge, less the pods that both sides ask for. `floor` is the fewest old pods that,
 * with the available new ones, still make the replicas less those that may be unavailable.
 */
function balance(view: CandidateView, target: Split, verdict: Verdict, lower?: 'only for room'): Obstacle | undefined {
  const { candidate, deployment, replicas, room } = view;
  const size = candidate?.spec.replicas ?? 0;
  if (view.spec.addOnly)
    return grow(view, target.new) ?? (candidate && shrink(view, candidate, target.new)) ?? verdict.obstacle;

  const oldSize = deployment.spec.replicas;
  const [mainOldSet, ...otherLive] = view.oldSets.filter(isScaledUp);
  if (!mainOldSet || otherLive.length > 0 || mainOldSet.spec.replicas !== oldSize) return CONTROLLER_BEHIND;
  const spare = replicas + room.surge - oldSize - size;
  if (spare > 0 && size < target.new) return grow(view, Math.min(target.new, size + spare));
  if (spare > 0 && oldSize < target.old) {
    const count = Math.min(target.old, oldSize + spare);
    return patchDeployment(view, `raising the old version to ${pods(count)}`, { replicas: count });
  }
  if (candidate && size > target.new && !lower) {
    const cutting = awaitOldSide(view) ?? shrink(view, candidate, Math.max(target.new, replicas - oldSize));
    if (cutting) return cutting;
  }

  const proving =
    room.unavailable > 0
      ? once(view, 'pulled', () => (candidate ? awaitImages(view, verdict) : checkPull(view)))
      : undefined;
  const isBlocked = verdict.problems.some(({ reason }) => reason === 'QuotaExceeded' || reason === 'Unschedulable');
  const mayShrink = !lower || size < target.new || isBlocked;
  const floor = Math.max(target.old, replicas - room.unavailable - verdict.available);
  const lowerOld = (count: number, why: string): Waiting | undefined => patchDeployment(view, why, { replicas: count });
  return proving ?? (mayShrink ? shrink(view, mainOldSet, floor, lowerOld) : undefined) ?? verdict.obstacle;
}

/** Old pods that were not ready before the release are not waited for. */
function awaitOldSide(view: View): Obstacle | undefined {
  const { mainOldSet, spec } = view;
  if (spec.addOnly || !mainOldSet) return undefined;
  const wereMissing = Math.max(0, spec.before.spec.replicas - (spec.serving?.ready ?? 0));
  const wanted = mainOldSet.spec.replicas - wereMissing;
  const ready = view.podsOf(mainOldSet).filter(isReady).length;
  return ready >= wanted ? undefined : waitFor('pods', `${ready} of ${wanted} old pods are ready`);
}
