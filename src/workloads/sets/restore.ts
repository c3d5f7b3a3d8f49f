import { isNodeSilent } from '../../gates/readiness/pod-problems.js';
import type { Pod } from '../../kube/objects.js';
import { isLive, isReady } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import type { Obstacle } from '../../member/member.js';
import { fail } from '../../member/turn.js';
import { awaitRecovery } from '../scene.js';
import { fingerprint } from '../template.js';
import { replicasOf, type Slot } from './kind.js';
import { isUp, livePodsOf } from './roster.js';
import type { Scene } from './scene.js';
import type { Version } from './state.js';
import { deletesClaims } from './stateful-set.js';
import { steer, type Wish } from './steering.js';
import { awaitSlots, podsToStop, stopAll, turnoverOf } from './turnover.js';

const STOPPING = 'stopping the new pods';

/** Goes to "as before" from wherever the cluster is. What someone else has changed meanwhile stays. */
export function restore(scene: Scene): Obstacle | undefined {
  const { saved, subject, turn } = scene;
  if (saved.replicas && saved.replicas.own === subject.replicas) saved.replicas.own = replicasOf(subject.before) ?? 0;
  saved.strategy.own = scene.earlierStrategy;
  if (saved.disturbance) turn.warn(`someone else ${saved.disturbance}; their change is kept`);
  if (!saved.hasSteered) return undefined;
  const isSuperseded = saved.template.own !== fingerprint(subject.earlier.template);
  return scene.once('recovered', () => (isSuperseded ? makeWay(scene) : goBack(scene)));
}

function goBack(scene: Scene): Obstacle | undefined {
  const version = earlierVersion(scene);
  const unwanted = unwantedPods(scene, version);
  const { strategy, most } = turnoverOf(scene);
  const isOld = scene.has(version.template);
  const wish = {
    version,
    ...((!isOld || unwanted.some(isLive) || scene.partition > 0) && { strategy }),
    ...earlierSize(scene),
  };
  return awaitRecovery(
    scene,
    stopAll(scene, unwanted, 'new') ??
      steer(scene, isOld ? 'putting it back' : 'writing the old template back', wish) ??
      scene.awaitController() ??
      bringBackOldPods(scene, new Set(unwanted), most),
  );
}

/** The pods that the release has put on another version than they had. */
function unwantedPods(scene: Scene, version: Version): Pod[] {
  const { saved, subject, held } = scene;
  const earlier = fingerprint(version.template);
  const podsIn = (slots: Slot[]): Pod[] => slots.flatMap(({ pods }) => pods);
  const heldPods = new Set(podsIn(held));
  const replaceable = new Set(scene.replaceable(saved.strategy.own));
  const spared = new Set(podsIn(scene.slots.filter(({ name }) => subject.wereFresh.includes(name))));
  const isNewVersion = earlier !== fingerprint(subject.template);
  return scene.pods.filter((pod) => {
    if (heldPods.has(pod)) return scene.isFresh(pod) && replaceable.has(pod) && !spared.has(pod);
    if (scene.isFresh(pod)) return isNewVersion && (saved.backToServing || !spared.has(pod));
    // A pod that started behind a canary's partition runs the version of the held pods.
    return held.length > 0 && !subject.serving && !scene.runs(pod, earlier);
  });
}

/** The pods that the release added may have data already, so their claims stay whatever the policy says. */
function earlierSize({ saved, workload }: Scene): Wish {
  const replicas = saved.replicas?.own;
  const isShrinking = (replicas ?? 0) < (replicasOf(workload) ?? 0);
  return { replicas, whenScaled: isShrinking && deletesClaims(workload) ? 'Retain' : undefined };
}

/**
 * The workload's earlier template, unless that had not rolled out and the release has displaced pods of the
 * revision that really served: they would come back on a version that they never ran.
 */
function earlierVersion(scene: Scene): Version {
  const { serving, earlier } = scene.subject;
  if (!serving) return earlier;
  const served = new Set(serving.slots);
  const pods = livePodsOf(scene.slots.filter(({ name }) => served.has(name)));
  scene.saved.backToServing ||=
    pods.filter((pod) => scene.runs(pod, fingerprint(serving.template))).length < served.size;
  if (!scene.saved.backToServing) return earlier;
  scene.turn.warn(`going back to revision ${serving.revision}, which was serving: the one after it had not rolled out`);
  return serving;
}

/** Slots that were down before the release go last and are not waited for, nor is a DaemonSet's silent node. */
function bringBackOldPods(scene: Scene, unwanted: Set<Pod>, most: number): Obstacle | undefined {
  const { slots, subject, saved, surplus } = scene;
  const isLost = (pod: Pod): boolean => scene.workload.kind === 'DaemonSet' && isNodeSilent(pod);
  const counted = slots.filter(({ name, pods }) => !subject.wereDown.includes(name) && !pods.some(isLost));
  const due = livePodsOf([...new Set([...counted, ...slots])]).filter((pod) => unwanted.has(pod));
  // A pod that is still there when the policy is given back would lose its claims after all.
  const isShrinking = surplus.some((pod) => isLive(pod) || saved.retainsClaims);
  if (due.length === 0 && counted.every(isUp) && scene.unripe === 0 && !isShrinking) return undefined;

  const old = livePodsOf(counted).filter((pod) => !unwanted.has(pod));
  const why = `${Math.max(0, old.filter(isReady).length - scene.unripe)} of ${counted.length} old pods are ready`;
  const stopping = scene.turn.write(why, podsToStop(scene, due, most, counted).map(remove));
  if (stopping) return stopping;
  const starting = old.filter((pod) => !isReady(pod));
  const { obstacle } = scene.judge('old', starting, counted.length);
  if (obstacle?.state !== 'failed') return awaitSlots(scene, why, counted, obstacle?.ifStuck);
  return fail({ ...obstacle.failure, message: `in the old version, ${obstacle.failure.message}` });
}

/** Someone else's template rolls out by the workload's own strategy, which our broken pods would hold up. */
function makeWay(scene: Scene): Obstacle | undefined {
  const broken = scene.has(scene.subject.template) ? [] : scene.freshPods.filter((pod) => isLive(pod) && !isReady(pod));
  const isShrinking = scene.saved.retainsClaims && scene.surplus.length > 0;
  return awaitRecovery(
    scene,
    steer(scene, 'putting it back', earlierSize(scene)) ??
      scene.awaitController() ??
      scene.turn.write(STOPPING, broken.map(remove)) ??
      (isShrinking ? awaitSlots(scene, STOPPING, []) : undefined),
  );
}
