import type { Verdict } from '../../health/verdict.js';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { controllerOf, type PodTemplate, referenceTo } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { annotating, edit, remove } from '../../kube/writes.js';
import { fail, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { roomForShift } from '../../model/weights.js';
import { isSelected } from '../../services/drain.js';
import { once } from '../workload/view.js';
import { type CandidateView, grow } from './candidate.js';
import { HANDS_OFF, patchDeployment } from './patch.js';
import { DESIRED_REPLICAS, isScaledUp, revisionOf } from './revisions.js';
import { fullSize, takeAllTraffic } from './shift.js';
import { awaitDrain, shrink } from './shrinking.js';
import type { View } from './view.js';

const WHY = 'handing the new pods over to the Deployment';

/**
 * Makes the candidate the Deployment's newest revision, so that the pods that were tested are the ones that
 * serve. The controller takes any ReplicaSet that it owns and whose template equals its own for that revision.
 */
export function handOver(view: CandidateView, verdict: Verdict): Obstacle | undefined {
  return (
    once(view, 'drained', () => takeAllTraffic(view, verdict) ?? drainOldSide(view)) ??
    view.routes?.withdraw() ??
    once(view, 'adopted', () => removeTwins(view, view.spec.template, WHY) ?? writeTemplate(view) ?? adopt(view)) ??
    once(view, 'retired', () => retireOldSide(view, verdict)) ??
    grow(view, view.replicas) ??
    verdict.obstacle
  );
}

/** Old pods behind a Service that cannot be pinned keep serving, and drain one by one later. */
function drainOldSide(view: View): Waiting | undefined {
  return awaitDrain(
    view,
    view.oldPods.filter((pod) => !isSelected(pod, view.services)),
  );
}

/** If the history holds the same template, the controller would prefer that ReplicaSet to the new pods' own. */
export function removeTwins(view: View, template: PodTemplate, why: string): Waiting | undefined {
  const wanted = fingerprint(template);
  const twins = view.old.filter((each) => !isScaledUp(each) && fingerprint(each.spec.template) === wanted);
  return view.ctx.write(why, twins.map(remove));
}

function writeTemplate(view: View): Obstacle | undefined {
  const writing = patchDeployment(view, WHY, { ...HANDS_OFF, version: view.spec }) ?? view.awaitController();
  if (writing || fingerprint(view.deployment.spec.template) === fingerprint(view.spec.template)) return writing;
  return fail({
    reason: 'TemplateAltered',
    message: 'an admission webhook changes the template on every write, so the tested pods cannot be kept',
    hint: 'Release with `rollout rolling`.',
  });
}

function adopt(view: View): Waiting | undefined {
  const numbered = revisionOf(view.candidate) === undefined ? waitFor('controller', WHY) : undefined;
  return forgetDesiredReplicas(view, WHY) ?? giveCandidate(view) ?? numbered;
}

/**
 * Even while paused, the controller scales every other ReplicaSet to zero once its current one is full, which
 * it reads from this annotation. In a rollback that would stop the candidate's pods while they serve.
 */
export function forgetDesiredReplicas(view: View, why: string): Waiting | undefined {
  const serving = view.old.filter(
    (each) => isScaledUp(each) || each.metadata.name === view.spec.serving?.replicaSet.metadata.name,
  );
  const writes = serving.flatMap((each) => annotating(each, { [DESIRED_REPLICAS]: undefined }));
  return view.ctx.write(why, writes);
}

function giveCandidate({ candidate, deployment, ctx }: View): Waiting | undefined {
  if (!candidate) return undefined;
  const writes = edit(candidate, ({ metadata }) => {
    if (controllerOf(candidate)?.uid !== deployment.metadata.uid)
      metadata.ownerReferences = [{ ...referenceTo(deployment), controller: true }];
    delete metadata.labels?.[RELEASE_LABEL];
  });
  return ctx.write(WHY, writes);
}

/** An autoscaler may have raised the replicas meanwhile, so the candidate's size is checked once more. */
function retireOldSide(view: CandidateView, verdict: Verdict): Obstacle | undefined {
  const room = roomForShift(view.saved.strategy.own, view.saved.limits, view.replicas);
  const stopOld = (): Obstacle | undefined => view.old.map((each) => shrink(view, each, 0)).find(Boolean);
  return (
    patchDeployment(view, WHY, { replicas: view.replicas }) ??
    view.awaitController() ??
    (view.old.some(isScaledUp) ? (grow(view, fullSize(view, room)) ?? verdict.obstacle ?? stopOld()) : undefined) ??
    view.awaitRetired(view.old)
  );
}
