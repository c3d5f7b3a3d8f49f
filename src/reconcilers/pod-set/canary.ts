import type { Verdict } from '../../health/verdict.js';
import type { UpdateStrategy } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isLive } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import { pods } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { endsAtFirstWave, type Step } from '../../model/steps.js';
import { announceShare } from '../../model/weights.js';
import { ON_DELETE, partitionAt, partitionOf, type Slot } from './kind.js';
import { awaitSlots, podsToStop } from './pacing.js';
import { alignRevisions, patchWorkload } from './patch.js';
import { replaceSlots, WRITING } from './replace.js';
import { isUp, livePodsOf } from './snapshot.js';
import type { Spec } from './state.js';
import type { View } from './view.js';

const LOWERING = 'taking pods back to the old version';

/**
 * The count nearest to the weight that leaves each side a pod, where there are two, and stays above the partition.
 * A tie goes to fewer: of 6 slots, 25% is 1.5 pods and gives 1, and 30% is 1.8 and gives 2.
 */
export function canarySize(percent: number, slots: number, partition: number): number {
  const open = Math.max(0, slots - partition);
  if (percent === 100 || slots < 2) return open;
  return Math.min(open, slots - 1, Math.max(1, Math.ceil((percent * slots - 50) / 100)));
}

/** A set's first wave is the smallest canary, which is one pod. */
export function percentAt(step: Step, { hasFirstWave }: Spec): number {
  if (step.kind === 'shift') return step.percent;
  return hasFirstWave && endsAtFirstWave(step) ? 0 : 100;
}

/** Moves the canary, up or down, to exactly this share of the slots. */
export function shiftShare(view: View, percent: number, verdict: Verdict): Obstacle | undefined {
  const { saved, spec, kind } = view;
  const behind = view.awaitController();
  if (behind) return behind;
  const size = canarySize(percent, view.replicas, view.partition);
  saved.kept = view.replicas - size;
  const rest = kind.rank(view.slots, view.isUpdated).slice(size);
  const replaceable = view.replaceable(strategyKeeping(view, saved.kept));
  const excess = livePodsOf(rest)
    .filter((pod) => view.isUpdated(pod) && replaceable.includes(pod))
    .reverse();
  saved.isLowering ||= excess.length > 0 && strategyKeeping(view, saved.kept) === ON_DELETE;
  const stopExcess = (): Waiting | undefined =>
    view.ctx.write(LOWERING, podsToStop(view, excess, view.pace.unavailable).map(remove));
  const awaitRest = (slots: Slot[]): Waiting | undefined => {
    const missing = slots.filter((slot) => !isUp(slot) || slot.pods.some((pod) => excess.includes(pod))).length;
    return missing > 0 ? awaitSlots(view, `waiting for ${pods(missing, 'old')}`, view.slots) : undefined;
  };
  const wereUp = rest.filter((slot) => !spec.wereDown.includes(slot.name) || !slot.pods.some(isLive));

  // Without a partition, a pod comes back on the old version only while the workload has the old template.
  const lowering =
    saved.isLowering &&
    (patchWorkload(view, LOWERING, { version: view.served, strategy: ON_DELETE }) ?? stopExcess() ?? awaitRest(wereUp));
  if (lowering) return lowering;
  saved.isLowering = false;
  const obstacle =
    alignRevisions(view) ??
    holdShare(view, percent, verdict) ??
    stopExcess() ??
    awaitRest(wereUp.filter(({ name }) => !spec.wereDown.includes(name)));
  const isCapped = size < canarySize(percent, view.replicas, 0);
  const remedy = isCapped ? 'its partition holds the other pods' : `more ${kind.unit} allow a finer share`;
  if (!obstacle && size > 0 && percent > 0) announceShare(view.ctx, percent, { old: saved.kept, new: size }, remedy);
  return obstacle;
}

/** Keeps the canary at this share at least. Pods that an autoscaler or a new node adds to it stay. */
export function holdShare(view: View, percent: number, verdict: Verdict): Obstacle | undefined {
  const size = canarySize(percent, view.replicas, view.partition);
  const rest = view.replicas - size;
  const strategy = strategyKeeping(view, Math.max(view.partition, Math.min(rest, view.saved.kept ?? rest)));
  const slots = view.kind.rank(view.slots, view.isUpdated).slice(0, size);
  // Behind a partition the controller deletes pods too: the same ones, but one at a time.
  const most = strategy === ON_DELETE ? view.pace.unavailable : 1;
  return (
    view.awaitController() ??
    patchWorkload(view, view.has(view.spec.template) ? 'updating it' : WRITING, { version: view.spec, strategy }) ??
    replaceSlots(view, slots, most, verdict)
  );
}

/**
 * The strategy that keeps this many pods on the old version. A pod below a partition that is evicted comes back
 * on the StatefulSet's "current" revision, so a partition is safe only while that is the version that served.
 * Where the user's own partition holds pods, that revision is theirs, and must be kept to.
 */
function strategyKeeping(view: View, kept: number): UpdateStrategy {
  const { workload, kind } = view;
  const { avoids } = view.spec;
  if (kind.hasOrdinals && avoids?.onDelete) return partitionAt(kept);
  if (!kind.hasOrdinals || kept === 0 || avoids?.partition) return ON_DELETE;
  if (view.partition > 0 || partitionOf(view.earlierStrategy) > 0) return partitionAt(kept);
  const served = view.revisionWith(fingerprint(view.served.template));
  return served && nameOf(served) === workload.status?.currentRevision ? partitionAt(kept) : ON_DELETE;
}
