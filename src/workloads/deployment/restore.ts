import { type Draft, isObserved, nameOf, placeOf, type ReplicaSet, referenceTo } from '../../kube/objects.js';
import { isFailingToPull, isLive, isReady } from '../../kube/pods.js';
import { create, edit, remove } from '../../kube/writes.js';
import type { Obstacle, Waiting } from '../../member/member.js';
import { fail, waitFor } from '../../member/turn.js';
import { pinOf } from '../../traffic/services.js';
import { awaitRecovery } from '../scene.js';
import { CHANGE_CAUSE, fingerprint, withoutHash } from '../template.js';
import { limitsOf, roomFor } from '../weights.js';
import { type CandidateScene, hasCandidate, isAdopted, listServices, setApart } from './candidate.js';
import { forgetDesiredReplicas } from './hand-over.js';
import { strategyFor } from './replace.js';
import { DESIRED_REPLICAS, hashOf, isScaledUp, mostReady, revisionOf, revisionWith } from './revisions.js';
import { CONTROLLER_BEHIND, type Scene } from './scene.js';
import { scale, shrink } from './shrinking.js';
import { awaitUnpublished, HANDS_OFF, pinTo, steer, unpinAll, type Wish } from './steering.js';

const WRITING_BACK = 'writing the old template back';
const STOPPING = 'stopping the new pods';

/** Goes to "as before" from wherever the cluster is. What someone else has changed meanwhile stays. */
export function restore(scene: Scene): Obstacle | undefined {
  const { saved, turn, subject } = scene;
  if (saved.replicas.own === subject.replicas) saved.replicas.own = subject.before.spec.replicas;
  if (saved.disturbance) turn.warn(`someone else ${saved.disturbance}; their change is kept`);
  if (!hasCandidate(scene)) return scene.once('recovered', () => writeBack(scene) ?? awaitOldPods(scene));
  return scene.once('undone', () => withdrawCandidate(scene)) ?? scene.once('recovered', () => awaitOldPods(scene));
}

function writeBack(scene: Scene): Waiting | undefined {
  const { saved } = scene;
  const { replicas } = scene;
  if (!saved.method || saved.templateGeneration === undefined || isSuperseded(scene))
    return steer(scene, 'scaling it back', { replicas });
  // The guard against typos may still be on, or the Deployment's own strategy back already.
  const strategy = scene.holdsTemplate
    ? strategyFor(saved.method, limitsOf(saved.strategy.own, saved.limits))
    : undefined;
  return steer(scene, WRITING_BACK, { version: earlierVersion(scene), strategy, replicas, paused: saved.paused.own });
}

/** Whether the Deployment runs a template that someone else wrote during the release. */
function isSuperseded({ saved, subject }: Scene): boolean {
  return saved.template.own !== fingerprint(subject.before.spec.template);
}

/**
 * The Deployment's earlier template, unless that was stuck and the release has displaced pods of the revision
 * that really served: going back to the stuck one would then be an outage of our making.
 */
function earlierVersion(scene: Scene): NonNullable<Wish['version']> {
  const { before, serving } = scene.subject;
  const source =
    serving && fingerprint(serving.replicaSet.spec.template) !== fingerprint(before.spec.template)
      ? serving.replicaSet
      : undefined;
  if (source) {
    const hasShrunk = (servingNow(scene)?.spec.replicas ?? 0) < source.spec.replicas;
    scene.saved.backToServing ||= hasShrunk || (!scene.subject.candidate && scene.freshPods.some(isReady));
  }
  if (!source || !scene.saved.backToServing)
    return { template: before.spec.template, cause: before.metadata.annotations?.[CHANGE_CAUSE] };
  scene.turn.warn(
    `going back to revision ${revisionOf(source)}, which was serving: the one after it had not rolled out`,
  );
  return { template: withoutHash(source.spec.template), cause: source.metadata.annotations?.[CHANGE_CAUSE] };
}

function servingNow({ revisions, subject }: Scene): ReplicaSet | undefined {
  const recorded = subject.serving?.replicaSet;
  if (!recorded) return undefined;
  // If it was deleted, the controller may have made another of its template.
  return revisions.find((each) => nameOf(each) === nameOf(recorded)) ?? revisionWith(recorded.spec.template, revisions);
}

function withdrawCandidate(scene: CandidateScene): Obstacle | undefined {
  // The candidate became a revision like any other, and someone has moved on from it since.
  if (scene.hasPassed('retired') && isSuperseded(scene)) return undefined;
  const inService = isInService(scene);
  return (
    (inService ? moveTrafficBack(scene) : undefined) ??
    scene.router.withdraw() ??
    scene.once('taken-back', () => undoHandOver(scene)) ??
    steer(scene, 'raising the old version to its full size', { replicas: scene.replicas }) ??
    stopCandidate(scene, inService) ??
    awaitUnpublished(scene) ??
    unpinAll(scene, `unpinning ${listServices(scene)}`) ??
    steer(scene, 'unpausing the Deployment', { paused: scene.saved.paused.own, strategy: scene.saved.strategy.own })
  );
}

function isInService(scene: CandidateScene): boolean {
  const pins = scene.switched.map(pinOf);
  if (pins.includes(scene.subject.candidate.hash)) return true;
  const isKeptApart = scene.saved.staged && !pins.includes(undefined);
  if (isKeptApart || !scene.candidate || !isScaledUp(scene.candidate)) return false;
  // Pods that are starting may get ready at any moment, unless their image cannot be pulled.
  return scene.candidatePods.some(isReady) || !scene.candidatePods.some(isFailingToPull);
}

/** The old pods that must be ready before they take all the traffic. */
function enoughOldPods({ saved, replicas, subject }: Scene): number {
  const { unavailable } = roomFor(limitsOf(saved.strategy.own, saved.limits), replicas);
  return Math.min(Math.max(1, replicas - unavailable), replicas, subject.serving?.ready ?? 0);
}

/** While the old side is too small to serve alone, both sides serve. */
function moveTrafficBack(scene: Scene): Waiting | undefined {
  const { oldSide } = scene;
  const hash = oldSide && hashOf(oldSide);
  const toMatch = staysOnCandidate(scene) ? scene.candidatePods.filter(isReady).length : Number.POSITIVE_INFINITY;
  // Where only a pin can drain the new pods, it goes even to an old side that had no ready pod before either.
  const least = scene.subject.resizesApart && enoughOldPods(scene) === 0 && scene.podsOf(oldSide).some(isLive) ? 0 : 1;
  const canServe =
    scene.podsOf(oldSide).filter(isReady).length >= Math.max(least, Math.min(toMatch, enoughOldPods(scene)));
  // Old pods that are about to be stopped must not get back into a Service.
  const hasDoomedPods = scene.old.some((each) => scene.podsOf(each).filter(isLive).length > each.spec.replicas);
  if (hasDoomedPods && scene.switched.some(pinOf)) return CONTROLLER_BEHIND;
  if (!hash || !canServe)
    return staysOnCandidate(scene) ? undefined : unpinAll(scene, 'sending traffic to both versions');
  const why = `switching ${listServices(scene)} back to the old pods`;
  if (scene.switched.some(pinOf)) return pinTo(scene, hash, why);
  // While both sides serve, a pin is only the quicker way: if a policy denies it, the new pods leave one by one.
  const isDenied = [scene.deployment, ...scene.switched].some((each) => scene.observed.rejections?.[placeOf(each)]);
  return isDenied ? undefined : scene.turn.optionally(() => pinTo(scene, hash, why));
}

/** Pods that cannot leave a Service one by one all serve, until the old side can take over by a pin. */
function staysOnCandidate({ subject, switched }: Scene): boolean {
  const hash = subject.candidate?.hash;
  return subject.resizesApart === true && switched.some((service) => (pinOf(service) ?? hash) === hash);
}

function undoHandOver(scene: Scene): Waiting | undefined {
  if (!isAdopted(scene) && !scene.holdsTemplate) return undefined;
  const version = isSuperseded(scene) ? undefined : earlierVersion(scene);
  return (
    forgetDesiredReplicas(scene, WRITING_BACK) ??
    steer(scene, WRITING_BACK, { ...HANDS_OFF, version, replicas: scene.replicas }) ??
    scene.awaitController() ??
    reviveOldSide(scene) ??
    takeCandidateBack(scene)
  );
}

function takeCandidateBack(scene: Scene): Waiting | undefined {
  const { candidate, subject, release } = scene;
  const keeper = servingNow(scene) ?? scene.oldSide;
  if (!candidate || !keeper || !isAdopted(scene)) return undefined;
  return scene.turn.write(
    WRITING_BACK,
    edit(candidate, (draft) => setApart(draft, subject, release, keeper)),
  );
}

/** With a history limit of 0 the old ReplicaSet is gone once it is empty, and a paused Deployment makes none. */
function reviveOldSide(scene: Scene): Waiting | undefined {
  const recorded = scene.subject.serving?.replicaSet;
  if (!recorded) return undefined;
  const why = 'starting the old version again';
  const existing = servingNow(scene);
  if (existing) return isScaledUp(existing) ? undefined : scale(scene, existing, scene.replicas, why);
  const { name, namespace, labels } = recorded.metadata;
  const { [DESIRED_REPLICAS]: _, ...annotations } = recorded.metadata.annotations ?? {};
  const ownerReferences = [{ ...referenceTo(scene.deployment), controller: true }];
  const copy: Draft<'ReplicaSet'> = {
    kind: 'ReplicaSet',
    metadata: { name, namespace, labels, annotations, ownerReferences },
    spec: { ...recorded.spec, replicas: scene.replicas },
  };
  return scene.turn.write(why, [create(copy)]);
}

/** New pods that serve stay until old ones take their place. Unpinning must wait until each is marked as stopping. */
function stopCandidate(scene: Scene, inService: boolean): Obstacle | undefined {
  const { candidate } = scene;
  if (candidate && isScaledUp(candidate)) {
    if (inService && staysOnCandidate(scene)) return awaitReplacements(scene);
    const missing = enoughOldPods(scene) - scene.oldPods.filter(isReady).length;
    const needed = inService ? Math.max(0, Math.min(missing, scene.candidatePods.filter(isReady).length)) : 0;
    return shrink(scene, candidate, needed) ?? awaitReplacements(scene);
  }
  if (scene.candidatePods.some(isLive) || (candidate && !isObserved(candidate))) return waitFor('controller', STOPPING);
  return scene.turn.write(STOPPING, candidate ? [remove(candidate)] : []);
}

function awaitReplacements(scene: Scene): Obstacle {
  const obstacle = judgeOld(scene, scene.oldSide, enoughOldPods(scene)) ?? waitFor('controller', STOPPING);
  const hint = 'The new pods keep serving until the old version can start, or the Deployment has a template that can.';
  return obstacle.state === 'failed' ? fail({ ...obstacle.failure, hint }) : obstacle;
}

/** Old pods that were broken before the release cannot fail its rollback. */
function judgeOld(scene: Scene, replicaSet: ReplicaSet | undefined, wanted: number): Obstacle | undefined {
  const ready = scene.podsOf(replicaSet).filter(isReady).length;
  if (ready >= wanted) return undefined;
  if (!wasHealthy(scene)) return waitFor('pods', `${ready} of ${wanted} old pods are ready`);
  const { obstacle } = scene.judge('old', replicaSet, wanted);
  if (obstacle?.state !== 'failed') return obstacle;
  return fail({ ...obstacle.failure, message: `in the old version, ${obstacle.failure.message}` });
}

function awaitOldPods(scene: Scene): Obstacle | undefined {
  const { subject, saved, deployment } = scene;
  if (
    isSuperseded(scene) ||
    (!subject.candidate && saved.templateGeneration === undefined && subject.replicas === undefined)
  )
    return undefined;
  const isAbandoned = (each: ReplicaSet): boolean =>
    each === scene.fresh &&
    each !== servingNow(scene) &&
    fingerprint(each.spec.template) !== fingerprint(deployment.spec.template);
  const abandoned = scene.revisions.filter(isAbandoned);
  const side = mostReady(
    scene.revisions.filter((each) => !abandoned.includes(each)),
    scene.pods,
  );
  const obstacle =
    scene.awaitController() ??
    judgeOld(scene, side, Math.min(scene.replicas, subject.serving?.ready ?? 0)) ??
    stopAbandoned(scene, abandoned) ??
    scene.awaitRetired(abandoned, STOPPING);
  return awaitRecovery(scene, obstacle);
}

/** While the earlier template's own pods are not ready, the controller would keep the abandoned ones for ever. */
function stopAbandoned(scene: Scene, abandoned: ReplicaSet[]): Waiting | undefined {
  return wasHealthy(scene) ? undefined : abandoned.map((each) => scale(scene, each, 0, STOPPING)).find(Boolean);
}

function wasHealthy({ subject: { serving, before } }: Scene): boolean {
  return (serving?.ready ?? 0) >= before.spec.replicas;
}
