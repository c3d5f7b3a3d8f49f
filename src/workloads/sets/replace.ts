import { isNodeSilent } from '../../gates/readiness/pod-problems.js';
import type { Verdict } from '../../gates/readiness/verdict.js';
import type { Pod } from '../../kube/objects.js';
import { isLive, isReady } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import type { Obstacle, Waiting } from '../../member/member.js';
import { waitFor } from '../../member/turn.js';
import { formatDuration } from '../../plan/duration.js';
import type { Step } from '../../plan/steps.js';
import { replicasOf, type Slot } from './kind.js';
import { isUp, livePodsOf } from './roster.js';
import type { Scene } from './scene.js';
import { deletesClaims, partitionAt } from './stateful-set.js';
import { alignRevisions, steer, type Wish } from './steering.js';
import { awaitSlots, podsToStop, stopAll, turnoverOf } from './turnover.js';

export const WRITING = 'writing the new template';

/** Brings every slot to the new version. */
export function replaceAll(scene: Scene, step: Step, verdict: Verdict): Obstacle | undefined {
  const { subject } = scene;
  const held = new Set(scene.held.flatMap(({ pods }) => pods));
  const old = scene.pods.filter((pod) => !scene.isFresh(pod) && !held.has(pod));
  const { strategy, most } = turnoverOf(scene);
  const isNew = !scene.has(subject.template);
  const isTurning = isNew || old.some(isLive) || scene.partition > 0;
  const wish = { version: subject, ...(isTurning && { strategy }), ...sizeAt(scene, step) };
  const why = isNew ? WRITING : 'updating it';
  return (
    scene.awaitController() ??
    (scene.partition > 0 ? alignRevisions(scene) : undefined) ??
    stopAll(scene, old, 'old') ??
    (scene.partition > 0 && old.some(isReady) ? tryHighestPod(scene, why, wish, verdict) : undefined) ??
    steer(scene, why, wish) ??
    renew(scene, scene.open, most, verdict) ??
    awaitHeld(scene) ??
    (scene.surplus.some(isLive)
      ? awaitSlots(scene, `scaling it down: ${scene.surplus.length} too many`, [])
      : undefined)
  );
}

/** Behind a partition the controller goes from pod to pod by itself, so a higher one stops it after the first. */
function tryHighestPod(scene: Scene, why: string, wish: Wish, verdict: Verdict): Obstacle | undefined {
  const size = wish.replicas ?? scene.replicas;
  if (scene.subject.avoids?.partition || scene.hasPassed('tried')) return undefined;
  if (size - 1 <= scene.partition || size !== scene.subject.size) return undefined;
  return (
    steer(scene, why, { ...wish, strategy: partitionAt(size - 1) }) ??
    scene.awaitController() ??
    renew(scene, scene.slots.slice(0, 1), 1, verdict) ??
    tryFirstPods(scene)
  );
}

/** A manifest may add pods below the partition. */
function awaitHeld(scene: Scene): Waiting | undefined {
  const added = scene.held.slice(0, Math.max(0, scene.held.length - scene.subject.size));
  return added.every(isUp) ? undefined : awaitSlots(scene, 'starting the pods below its partition', added);
}

/** No rollback could bring back the claims that a smaller size deletes, so that waits until all else has worked. */
function sizeAt({ subject, saved }: Scene, step: Step): Wish {
  const replicas = saved.replicas?.own;
  if (step.kind === 'commit') return { replicas, whenScaled: saved.retainsClaims ? 'Delete' : undefined };
  const isDeferred = replicas !== undefined && replicas === subject.replicas && deletesClaims(subject.before);
  return { replicas: isDeferred ? Math.max(replicas, replicasOf(subject.before) ?? 0) : replicas };
}

/** Replaces the old pods of these slots, `most` at a time, and waits until the new ones are available. */
export function renew(scene: Scene, slots: Slot[], most: number, verdict: Verdict): Obstacle | undefined {
  const due = livePodsOf(slots).filter((pod) => !scene.isFresh(pod));
  if (due.length === 0 && slots.every(isUp) && scene.unripe === 0) return undefined;
  const why = `${Math.min(verdict.available, slots.length)} of ${slots.length} new pods are ready`;
  const next = podsToStop(scene, due.filter(mayComeBack(scene)), most);
  const likeliest = verdict.obstacle?.state === 'waiting' ? verdict.obstacle.ifStuck : undefined;
  return (
    (next.some(isReady) ? tryFirstPods(scene) : undefined) ??
    scene.turn.write(why, next.map(remove)) ??
    awaitSlots(scene, why, scene.slots, likeliest)
  );
}

/** Deleting a pod gains nothing if its node does not answer, or if an ordered set waits for a lower one. */
function mayComeBack(scene: Scene): (pod: Pod) => boolean {
  const isOrdered = scene.kind.isOrdered(scene.workload);
  const lowestDown = scene.slots.findLast((slot) => !isUp(slot));
  return (pod) => !isNodeSilent(pod) && (!isOrdered || !lowestDown || lowestDown.pods.includes(pod));
}

/** A version that dies moments after it is ready must not have taken a second old pod with it by then. */
function tryFirstPods(scene: Scene): Obstacle | undefined {
  const { settle } = scene.release.settings;
  if (!scene.freshPods.some(isReady)) return undefined;
  const watching: Waiting = waitFor('timer', `watching the first new pods for ${formatDuration(settle)}`);
  return scene.once('tried', () => (scene.turn.lasted('first pods', settle) ? undefined : watching));
}
