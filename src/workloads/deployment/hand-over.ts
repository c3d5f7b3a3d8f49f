import type { Verdict } from '../../gates/readiness/verdict.js';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { annotate, controllerOf, type PodTemplate, referenceTo } from '../../kube/objects.js';
import { edit, remove } from '../../kube/writes.js';
import type { Obstacle, Waiting } from '../../member/member.js';
import { fail, waitFor } from '../../member/turn.js';
import { isSelected } from '../../traffic/drain.js';
import { fingerprint } from '../template.js';
import { roomForShift } from '../weights.js';
import { type CandidateScene, grow } from './candidate.js';
import { DESIRED_REPLICAS, isScaledUp, revisionOf } from './revisions.js';
import type { Scene } from './scene.js';
import { fullSize, takeAllTraffic } from './shift.js';
import { awaitDrain, shrink } from './shrinking.js';
import { HANDS_OFF, steer } from './steering.js';

const WHY = 'handing the new pods over to the Deployment';

/**
 * Makes the candidate the Deployment's newest revision, so that the pods that were tested are the ones that
 * serve. The controller takes any ReplicaSet that it owns and whose template equals its own for that revision.
 */
export function handOver(scene: CandidateScene, verdict: Verdict): Obstacle | undefined {
  return (
    scene.once('drained', () => takeAllTraffic(scene, verdict) ?? drainOldSide(scene)) ??
    scene.router.withdraw() ??
    scene.once(
      'adopted',
      () => removeTwins(scene, scene.subject.template, WHY) ?? writeTemplate(scene) ?? adopt(scene),
    ) ??
    scene.once('retired', () => retireOldSide(scene, verdict)) ??
    grow(scene, scene.replicas) ??
    verdict.obstacle
  );
}

/** Old pods behind a Service that cannot be pinned keep serving, and drain one by one later. */
function drainOldSide(scene: Scene): Waiting | undefined {
  return awaitDrain(
    scene,
    scene.oldPods.filter((pod) => !isSelected(pod, scene.services)),
  );
}

/** If the history holds the same template, the controller would prefer that ReplicaSet to the new pods' own. */
export function removeTwins(scene: Scene, template: PodTemplate, why: string): Waiting | undefined {
  const wanted = fingerprint(template);
  const twins = scene.old.filter((each) => !isScaledUp(each) && fingerprint(each.spec.template) === wanted);
  return scene.turn.write(why, twins.map(remove));
}

function writeTemplate(scene: Scene): Obstacle | undefined {
  const writing = steer(scene, WHY, { ...HANDS_OFF, version: scene.subject }) ?? scene.awaitController();
  if (writing || fingerprint(scene.deployment.spec.template) === fingerprint(scene.subject.template)) return writing;
  return fail({
    reason: 'TemplateAltered',
    message: 'an admission webhook changes the template on every write, so the tested pods cannot be kept',
    hint: 'Release with `rollout rolling`.',
  });
}

function adopt(scene: Scene): Waiting | undefined {
  const numbered = revisionOf(scene.candidate) === undefined ? waitFor('controller', WHY) : undefined;
  return forgetDesiredReplicas(scene, WHY) ?? giveCandidate(scene) ?? numbered;
}

/**
 * Even while paused, the controller scales every other ReplicaSet to zero once its current one is full, which
 * it reads from this annotation. In a rollback that would stop the candidate's pods while they serve.
 */
export function forgetDesiredReplicas(scene: Scene, why: string): Waiting | undefined {
  const serving = scene.old.filter(
    (each) => isScaledUp(each) || each.metadata.name === scene.subject.serving?.replicaSet.metadata.name,
  );
  const writes = serving.flatMap((each) => edit(each, (draft) => annotate(draft, { [DESIRED_REPLICAS]: undefined })));
  return scene.turn.write(why, writes);
}

function giveCandidate({ candidate, deployment, turn }: Scene): Waiting | undefined {
  if (!candidate) return undefined;
  const writes = edit(candidate, ({ metadata }) => {
    if (controllerOf(candidate)?.uid !== deployment.metadata.uid)
      metadata.ownerReferences = [{ ...referenceTo(deployment), controller: true }];
    delete metadata.labels?.[RELEASE_LABEL];
  });
  return turn.write(WHY, writes);
}

/** An autoscaler may have raised the replicas meanwhile, so the candidate's size is checked once more. */
function retireOldSide(scene: CandidateScene, verdict: Verdict): Obstacle | undefined {
  const room = roomForShift(scene.saved.strategy.own, scene.saved.limits, scene.replicas);
  const stopOld = (): Obstacle | undefined => scene.old.map((each) => shrink(scene, each, 0)).find(Boolean);
  return (
    steer(scene, WHY, { replicas: scene.replicas }) ??
    scene.awaitController() ??
    (scene.old.some(isScaledUp) ? (grow(scene, fullSize(scene, room)) ?? verdict.obstacle ?? stopOld()) : undefined) ??
    scene.awaitRetired(scene.old)
  );
}
