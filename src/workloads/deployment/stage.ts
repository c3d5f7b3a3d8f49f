import type { Verdict } from '../../gates/readiness/verdict.js';
import { HASH_LABEL, RELEASE_LABEL } from '../../kube/marks.js';
import { nameOf, referenceTo } from '../../kube/objects.js';
import { create } from '../../kube/writes.js';
import type { Obstacle } from '../../member/member.js';
import { fail, waitFor } from '../../member/turn.js';
import type { StepOf } from '../../plan/steps.js';
import { previewName, previewService } from '../../traffic/preview.js';
import { endpointsAgree, pinOf } from '../../traffic/services.js';
import { type CandidateScene, grow, listServices } from './candidate.js';
import { hashOf } from './revisions.js';
import { pinTo } from './steering.js';

/** Runs a full set of new pods that no switched Service selects. A router may send them chosen requests. */
export function stage(scene: CandidateScene, step: StepOf<'stage'>, verdict: Verdict): Obstacle | undefined {
  return (
    keepApart(scene) ??
    grow(scene, scene.replicas) ??
    verdict.obstacle ??
    (step.preview ? offerPreview(scene) : undefined) ??
    scene.router.send(0, scene.candidatePods)
  );
}

/** Keeps the switched Services to the old pods. */
export function keepApart(scene: CandidateScene): Obstacle | undefined {
  const { hash } = scene.subject.candidate;
  if (!scene.candidate) scene.saved.staged = true;
  const pinned = scene.switched.map(pinOf).find((each) => each !== undefined && each !== hash);
  const oldHash = pinned ?? (scene.oldSide && hashOf(scene.oldSide));
  if (!oldHash) return fail({ reason: 'ChangedByOthers', message: 'its old pods are gone' });
  return pinTo(scene, oldHash, `pinning ${listServices(scene)} to the old pods`);
}

function offerPreview(scene: CandidateScene): Obstacle | undefined {
  const { deployment, release, observed } = scene;
  const name = previewName(deployment.metadata.name);
  const why = `putting service/${name} in front of the new pods`;
  const existing = observed.Service?.find((service) => nameOf(service) === name);
  if (existing)
    return endpointsAgree(existing, observed.EndpointSlice ?? [], scene.candidatePods)
      ? undefined
      : waitFor('controller', why);
  const metadata = {
    name,
    namespace: deployment.metadata.namespace,
    labels: { [RELEASE_LABEL]: release.key },
    ownerReferences: [referenceTo(deployment)],
  };
  const selector = { ...deployment.spec.selector.matchLabels, [HASH_LABEL]: scene.subject.candidate.hash };
  return scene.turn.write(why, [create(previewService(metadata, selector, scene.switched))]);
}
