import type { Verdict } from '../../health/verdict.js';
import { HASH_LABEL, RELEASE_LABEL } from '../../kube/marks.js';
import { nameOf, referenceTo } from '../../kube/objects.js';
import { create } from '../../kube/writes.js';
import { fail, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle } from '../../model/reconciler.js';
import type { StepOf } from '../../model/steps.js';
import { previewName, previewService } from '../../services/preview.js';
import { endpointsAgree, pinOf } from '../../services/services.js';
import { type CandidateView, grow, listServices } from './candidate.js';
import { pinTo } from './patch.js';
import { hashOf } from './revisions.js';

/** Runs a full set of new pods that no switched Service selects. A router may send them chosen requests. */
export function stage(view: CandidateView, step: StepOf<'stage'>, verdict: Verdict): Obstacle | undefined {
  return (
    keepApart(view) ??
    grow(view, view.replicas) ??
    verdict.obstacle ??
    (step.preview ? offerPreview(view) : undefined) ??
    view.routes?.send(0, view.candidatePods)
  );
}

/** Keeps the switched Services to the old pods. */
export function keepApart(view: CandidateView): Obstacle | undefined {
  const { hash } = view.spec.candidate;
  if (!view.candidate) view.saved.staged = true;
  const pinned = view.switched.map(pinOf).find((each) => each !== undefined && each !== hash);
  const oldHash = pinned ?? (view.oldSide && hashOf(view.oldSide));
  if (!oldHash) return fail({ reason: 'ChangedByOthers', message: 'its old pods are gone' });
  return pinTo(view, oldHash, `pinning ${listServices(view)} to the old pods`);
}

function offerPreview(view: CandidateView): Obstacle | undefined {
  const { deployment, release, observed } = view;
  const name = previewName(deployment.metadata.name);
  const why = `putting service/${name} in front of the new pods`;
  const existing = observed.Service?.find((service) => nameOf(service) === name);
  if (existing)
    return endpointsAgree(existing, observed.EndpointSlice ?? [], view.candidatePods)
      ? undefined
      : waitFor('controller', why);
  const metadata = {
    name,
    namespace: deployment.metadata.namespace,
    labels: { [RELEASE_LABEL]: release.key },
    ownerReferences: [referenceTo(deployment)],
  };
  const selector = { ...deployment.spec.selector.matchLabels, [HASH_LABEL]: view.spec.candidate.hash };
  return view.ctx.write(why, [create(previewService(metadata, selector, view.switched))]);
}
