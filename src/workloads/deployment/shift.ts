import type { Verdict } from '../../gates/readiness/verdict.js';
import { isLive, isReady } from '../../kube/pods.js';
import type { Obstacle, Split, Waiting } from '../../member/member.js';
import { pods, waitFor } from '../../member/turn.js';
import type { StepOf } from '../../plan/steps.js';
import { pinOf } from '../../traffic/services.js';
import { awaitImages, checkPull } from '../pull-check.js';
import { announceShare, type Room, roomForShift, splitBeside, splitFor } from '../weights.js';
import { type CandidateScene, grow, listServices } from './candidate.js';
import { isScaledUp } from './revisions.js';
import { CONTROLLER_BEHIND, type Scene } from './scene.js';
import { shrink } from './shrinking.js';
import { keepApart } from './stage.js';
import { awaitEndpoints, awaitUnpublished, pinTo, steer, unpinAll } from './steering.js';

export function shift(scene: CandidateScene, step: StepOf<'shift'>, verdict: Verdict): Obstacle | undefined {
  scene.saved.limits = step.limits;
  if (scene.router.isExact) return shiftByRouter(scene, step.percent, verdict);
  if (step.percent === 100) return takeAllTraffic(scene, verdict);
  const room = roomForShift(scene.saved.strategy.own, step.limits, scene.replicas);
  const split = chooseSplit(scene, step.percent, room);
  announce(scene, step.percent, split);
  return (
    resizeApart(scene, split.new, verdict) ??
    serveFromBothSides(scene, split) ??
    balance(scene, split, room, verdict) ??
    awaitOldSide(scene) ??
    awaitEndpoints(scene, 'waiting for the EndpointSlices')
  );
}

/** The old side stays whole: it serves the Services' own clients, and can take all traffic back at once. */
function shiftByRouter(scene: CandidateScene, percent: number, verdict: Verdict): Obstacle | undefined {
  if (percent === 100) return (scene.candidate ? undefined : keepApart(scene)) ?? takeAllTraffic(scene, verdict);
  if (scene.seen.sized?.percent !== percent)
    scene.seen.sized = { percent, split: splitByRouter(percent, scene.replicas) };
  const size = scene.seen.sized.split.new;
  const growing = keepApart(scene) ?? grow(scene, size) ?? (verdict.available < size ? verdict.obstacle : undefined);
  if (growing) return growing;
  scene.saved.staged = false;
  return (
    scene.router.send(percent, scene.candidatePods) ??
    (scene.candidate && shrink(scene, scene.candidate, size)) ??
    verdict.obstacle
  );
}

/** Enough new pods that none gets more requests than an old one had. */
export function splitByRouter(percent: number, replicas: number): Split {
  return { old: replicas, new: Math.max(1, Math.ceil((replicas * percent) / 100)) };
}

/** Grows the candidate to full size, and then moves the Services to it in one change each. */
export function takeAllTraffic(scene: CandidateScene, verdict: Verdict): Obstacle | undefined {
  const room = roomForShift(scene.saved.strategy.own, scene.saved.limits, scene.replicas);
  const size = fullSize(scene, room);
  const isShort = (scene.candidate?.spec.replicas ?? 0) < size;
  const bothServe = !scene.saved.staged && !scene.switched.some(pinOf);
  const parting = scene.subject.resizesApart && isShort && !scene.switched.every(pinOf) ? keepApart(scene) : undefined;
  if (parting) return parting;
  // One old pod stays to the end: a Deployment at zero replicas would take the candidate to zero too.
  const growing =
    bothServe && (isShort || verdict.obstacle)
      ? balance(scene, { old: 1, new: size }, room, verdict, 'only for room')
      : (grow(scene, size) ?? verdict.obstacle);
  if (growing) return growing;
  scene.saved.staged = false;
  return (
    scene.router.send(100, scene.candidatePods) ??
    pinTo(scene, scene.subject.candidate.hash, `switching ${listServices(scene)} to the new pods`)
  );
}

/** With no surge, the last new pod can only start once the last old one has gone. */
export function fullSize(scene: Scene, room: Room): number {
  return scene.subject.addOnly || room.surge > 0 ? scene.replicas : Math.max(1, scene.replicas - 1);
}

function chooseSplit(scene: Scene, percent: number, room: Room): Split {
  if (!scene.subject.addOnly) return splitFor(percent, scene.replicas, room.surge);
  if (scene.seen.sized?.percent !== percent) {
    const isStuck = scene.old.filter(isScaledUp).length > 1;
    const old = isStuck ? Math.max(1, scene.oldPods.filter(isReady).length) : scene.replicas;
    scene.seen.sized = { percent, split: splitBeside(percent, old, scene.replicas) };
  }
  return scene.seen.sized.split;
}

export function announce({ turn, subject }: Scene, percent: number, split: Split): void {
  const remedy =
    subject.addOnly && percent > 50
      ? 'the old pods are left alone, so shares stop at 50%'
      : 'more replicas allow a finer share';
  announceShare(turn, percent, split, remedy);
}

/** New pods start and stop where no Service sees them. The old side is whole, and serves alone meanwhile. */
function resizeApart(scene: CandidateScene, size: number, verdict: Verdict): Obstacle | undefined {
  const { candidate, subject, switched } = scene;
  if (!subject.resizesApart || (candidate?.spec.replicas === size && !switched.some(pinOf))) return undefined;
  return (
    keepApart(scene) ??
    grow(scene, size) ??
    (candidate && shrink(scene, candidate, size)) ??
    verdict.obstacle ??
    awaitUnpublished(scene)
  );
}

/** A staged candidate is cut to its share before it gets traffic. */
function serveFromBothSides(scene: CandidateScene, split: Split): Obstacle | undefined {
  const { candidate, saved } = scene;
  const why = 'sending traffic to both versions';
  if (saved.staged && candidate) {
    const isCut = scene.candidatePods.filter(isLive).length <= split.new;
    const cutting = shrink(scene, candidate, split.new) ?? (isCut ? undefined : waitFor('controller', why));
    if (cutting) return cutting;
  }
  saved.staged = false;
  return unpinAll(scene, why) ?? steer(scene, why, { paused: saved.paused.own });
}

/**
 * Moves both sides towards their counts: it grows into the surge first, and shrinks a side only as far as
 * the other side's available pods make up for it.
 */
function balance(
  scene: CandidateScene,
  target: Split,
  room: Room,
  verdict: Verdict,
  shrinkOld?: 'only for room',
): Obstacle | undefined {
  const { candidate, deployment, replicas } = scene;
  const size = candidate?.spec.replicas ?? 0;
  if (scene.subject.addOnly)
    return grow(scene, target.new) ?? (candidate && shrink(scene, candidate, target.new)) ?? verdict.obstacle;

  const oldSize = deployment.spec.replicas;
  const [oldSide, ...otherLive] = scene.old.filter(isScaledUp);
  if (!oldSide || otherLive.length > 0 || oldSide.spec.replicas !== oldSize) return CONTROLLER_BEHIND;
  const spare = replicas + room.surge - oldSize - size;
  if (spare > 0 && size < target.new) return grow(scene, Math.min(target.new, size + spare));
  if (spare > 0 && oldSize < target.old) {
    const count = Math.min(target.old, oldSize + spare);
    return steer(scene, `raising the old version to ${pods(count)}`, { replicas: count });
  }
  if (candidate && size > target.new && !shrinkOld) {
    const cutting = awaitOldSide(scene) ?? shrink(scene, candidate, Math.max(target.new, replicas - oldSize));
    if (cutting) return cutting;
  }

  const proving =
    room.unavailable > 0
      ? scene.once('pulled', () => (candidate ? awaitImages(scene, verdict) : checkPull(scene)))
      : undefined;
  const isBlocked = verdict.problems.some(({ reason }) => reason === 'QuotaExceeded' || reason === 'Unschedulable');
  const mayShrink = !shrinkOld || size < target.new || isBlocked;
  const floor = Math.max(target.old, replicas - room.unavailable - verdict.available);
  const lowerOld = (count: number, why: string): Waiting | undefined => steer(scene, why, { replicas: count });
  return proving ?? (mayShrink ? shrink(scene, oldSide, floor, lowerOld) : undefined) ?? verdict.obstacle;
}

/** Old pods that were not ready before the release are not waited for. */
function awaitOldSide(scene: Scene): Obstacle | undefined {
  const { oldSide, subject } = scene;
  if (subject.addOnly || !oldSide) return undefined;
  const wereMissing = Math.max(0, subject.before.spec.replicas - (subject.serving?.ready ?? 0));
  const wanted = oldSide.spec.replicas - wereMissing;
  const ready = scene.podsOf(oldSide).filter(isReady).length;
  return ready >= wanted ? undefined : waitFor('pods', `${ready} of ${wanted} old pods are ready`);
}
