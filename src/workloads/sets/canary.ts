import type { Verdict } from '../../gates/readiness/verdict.js';
import { nameOf } from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import type { Obstacle, Waiting } from '../../member/member.js';
import { pods } from '../../member/turn.js';
import { fingerprint } from '../template.js';
import { announceShare } from '../weights.js';
import { ON_DELETE, partitionOf, type Slot, type UpdateStrategy } from './kind.js';
import { renew, WRITING } from './replace.js';
import { isUp, livePodsOf } from './roster.js';
import type { Scene } from './scene.js';
import { partitionAt } from './stateful-set.js';
import { alignRevisions, steer } from './steering.js';
import { awaitSlots, podsToStop } from './turnover.js';

const LOWERING = 'taking pods back to the old version';

/**
 * The count nearest to the weight that leaves each side a pod, where there are two, and stays above the partition.
 * A tie goes to fewer.
 */
export function canarySize(percent: number, slots: number, partition: number): number {
  const open = Math.max(0, slots - partition);
  if (percent === 100 || slots < 2) return open;
  return Math.min(open, slots - 1, Math.max(1, Math.ceil((percent * slots - 50) / 100)));
}

/** Moves the canary, up or down, to exactly this share of the slots. */
export function shiftShare(scene: Scene, percent: number, verdict: Verdict): Obstacle | undefined {
  const { saved, subject, kind } = scene;
  const behind = scene.awaitController();
  if (behind) return behind;
  const size = canarySize(percent, scene.replicas, scene.partition);
  saved.kept = scene.replicas - size;
  const rest = kind.rank(scene.slots, scene.isFresh).slice(size);
  const replaceable = scene.replaceable(fenceAt(scene, saved.kept));
  const excess = livePodsOf(rest)
    .filter((pod) => scene.isFresh(pod) && replaceable.includes(pod))
    .reverse();
  saved.isLowering ||= excess.length > 0 && fenceAt(scene, saved.kept) === ON_DELETE;
  const stopExcess = (): Waiting | undefined =>
    scene.turn.write(LOWERING, podsToStop(scene, excess, scene.pace.unavailable).map(remove));
  const awaitRest = (slots: Slot[]): Waiting | undefined => {
    const missing = slots.filter((slot) => !isUp(slot) || slot.pods.some((pod) => excess.includes(pod))).length;
    return missing > 0 ? awaitSlots(scene, `waiting for ${pods(missing, 'old')}`, scene.slots) : undefined;
  };
  const wereUp = rest.filter((slot) => !subject.wereDown.includes(slot.name) || !slot.pods.some(isLive));

  // Without a partition, a pod comes back on the old version only while the workload has the old template.
  const lowering =
    saved.isLowering &&
    (steer(scene, LOWERING, { version: scene.served, strategy: ON_DELETE }) ?? stopExcess() ?? awaitRest(wereUp));
  if (lowering) return lowering;
  saved.isLowering = false;
  const obstacle =
    alignRevisions(scene) ??
    holdShare(scene, percent, verdict) ??
    stopExcess() ??
    awaitRest(wereUp.filter(({ name }) => !subject.wereDown.includes(name)));
  const isCapped = size < canarySize(percent, scene.replicas, 0);
  const remedy = isCapped ? 'its partition holds the other pods' : `more ${kind.unit} allow a finer share`;
  if (!obstacle && size > 0) announceShare(scene.turn, percent, { old: saved.kept, new: size }, remedy);
  return obstacle;
}

/** Keeps the canary at this share at least. Pods that an autoscaler or a new node adds to it stay. */
export function holdShare(scene: Scene, percent: number, verdict: Verdict): Obstacle | undefined {
  const size = canarySize(percent, scene.replicas, scene.partition);
  const rest = scene.replicas - size;
  const strategy = fenceAt(scene, Math.max(scene.partition, Math.min(rest, scene.saved.kept ?? rest)));
  const slots = scene.kind.rank(scene.slots, scene.isFresh).slice(0, size);
  // Behind a partition the controller deletes pods too: the same ones, but one at a time.
  const most = strategy === ON_DELETE ? scene.pace.unavailable : 1;
  return (
    scene.awaitController() ??
    steer(scene, scene.has(scene.subject.template) ? 'updating it' : WRITING, { version: scene.subject, strategy }) ??
    renew(scene, slots, most, verdict)
  );
}

/**
 * The strategy that keeps this many pods on the old version. A pod below a partition that is evicted comes back
 * on the StatefulSet's "current" revision, so a partition is safe only while that is the version that served.
 * Where the user's own partition holds pods, that revision is theirs, and must be kept to.
 */
function fenceAt(scene: Scene, kept: number): UpdateStrategy {
  const { workload } = scene;
  const { avoids } = scene.subject;
  if (workload.kind === 'StatefulSet' && avoids?.onDelete) return partitionAt(kept);
  if (workload.kind !== 'StatefulSet' || kept === 0 || avoids?.partition) return ON_DELETE;
  if (scene.partition > 0 || partitionOf(scene.earlierStrategy) > 0) return partitionAt(kept);
  const served = scene.revisionWith(fingerprint(scene.served.template));
  return served && nameOf(served) === workload.status?.currentRevision ? partitionAt(kept) : ON_DELETE;
}
