import type { Verdict } from '../../gates/readiness/verdict.js';
import { isObserved } from '../../kube/objects.js';
import type { Obstacle } from '../../member/member.js';
import { changedByOthers, waitFor } from '../../member/turn.js';
import type { Step } from '../../plan/steps.js';
import { rememberVetted, verify } from '../scene.js';
import { fingerprint } from '../template.js';
import { hasCandidate, isAdopted } from './candidate.js';
import { finish } from './finish.js';
import { handOver } from './hand-over.js';
import { writeFinalTemplate } from './originals.js';
import { replace } from './replace.js';
import { CONTROLLER_BEHIND, type Scene } from './scene.js';
import { shift } from './shift.js';
import { awaitDetachedGone } from './shrinking.js';
import { stage } from './stage.js';

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
export function advance(scene: Scene, step: Step): Obstacle | undefined {
  const hasOurTemplate = scene.holdsTemplate || scene.saved.template.own === fingerprint(scene.subject.template);
  if (scene.hasPassed('complete') && hasOurTemplate) return writeFinalTemplate(scene) ?? finish(scene, 'succeeded');
  // A member without a candidate sits out the steps that move traffic, and is replaced just before the commit.
  const hasBegun = hasCandidate(scene) || step.kind === 'replace' || scene.saved.method !== undefined;
  const interference = findInterference(scene);
  if (interference || !hasBegun) return interference;
  const verdict = judgeNewPods(scene, step, hasOurTemplate);
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;

  switch (step.kind) {
    case 'apply':
      return undefined;
    case 'stage':
      return hasCandidate(scene) ? stage(scene, step, verdict) : undefined;
    case 'shift':
      return hasCandidate(scene) ? shift(scene, step, verdict) : undefined;
    case 'replace':
      return hasCandidate(scene) ? undefined : replace(scene, step, verdict);
    case 'verify':
      return verify(scene, step.holdMs, verdict);
    case 'pause':
      return verdict.obstacle ?? awaitDetachedGone(scene) ?? rememberVetted(scene);
    case 'commit':
      return (
        scene.once('complete', () => (hasCandidate(scene) ? handOver(scene, verdict) : verdict.obstacle)) ??
        // With a final template the member is asked again, once the original configuration has been written.
        (scene.subject.finalTemplate ? undefined : finish(scene, 'succeeded'))
      );
  }
}

function findInterference(scene: Scene): Obstacle | undefined {
  const { saved, deployment, turn } = scene;
  saved.candidateSeen ||= scene.candidate && true;
  if (saved.candidateSeen && !scene.candidate) saved.disturbance ??= 'deleted the ReplicaSet of the new pods';
  if (isAdopted(scene) && !scene.hasPassed('drained')) saved.disturbance ??= 'deleted the ReplicaSet of the old pods';
  if (hasCandidate(scene) && scene.replicas === 0) saved.disturbance ??= 'scaled it to zero';
  if (saved.disturbance) return changedByOthers(saved.disturbance);
  if (!saved.paused.own) return undefined;
  const { name, namespace } = deployment.metadata;
  const hint = `Run: kubectl rollout resume deployment/${name} -n ${namespace}`;
  turn.warn(`someone else paused it. ${hint}`);
  return waitFor('pods', 'waiting for it to be resumed', { reason: 'Paused', message: 'someone else paused it', hint });
}

function judgeNewPods(scene: Scene, step: Step, hasOurTemplate: boolean): Verdict {
  const mustStayReady = step.kind === 'verify' || step.kind === 'commit';
  if (hasCandidate(scene))
    return scene.judge('new', scene.candidate, scene.candidate?.spec.replicas ?? 1, mustStayReady);
  // What the controller made of an earlier template says nothing about ours.
  if (!hasOurTemplate || !isObserved(scene.deployment))
    return { obstacle: CONTROLLER_BEHIND, available: 0, problems: [] };
  return scene.judge('new', scene.fresh, scene.replicas, mustStayReady);
}
