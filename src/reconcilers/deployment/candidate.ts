import type { Verdict } from '../../health/verdict.js';
import type { Deployment, Draft, ReplicaSet } from '../../kube/kinds.js';
import { HASH_LABEL, HELD_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import { annotate, controllerOf, nameOf, referenceTo, titleOf } from '../../kube/objects.js';
import { create } from '../../kube/writes.js';
import { fail, pods, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, ReleaseFacts, Waiting } from '../../model/reconciler.js';
import type { StepOf } from '../../model/steps.js';
import { routeNamesOf } from '../../routers/router.js';
import { previewName, previewService } from '../../services/preview.js';
import { endpointsAgree, pinOf } from '../../services/services.js';
import { describeHold } from '../workload/annotations.js';
import { pinTo } from './patch.js';
import { hashOf } from './revisions.js';
import { scale } from './shrinking.js';
import type { Spec } from './state.js';
import type { View } from './view.js';

/** A view whose release runs a candidate. */
export type CandidateView = View & { spec: Required<Pick<Spec, 'candidate'>> };

export function hasCandidate(view: View): view is CandidateView {
  return view.spec.candidate !== undefined;
}

export function grow(view: CandidateView, replicas: number): Waiting | undefined {
  const why = `raising the new version to ${pods(replicas)}`;
  if (!view.candidate) {
    const { spec, deployment, release, mainOldSet } = view;
    if (!mainOldSet) return waitFor('controller', why, { reason: 'ChangedByOthers', message: 'its old pods are gone' });
    return view.ctx.write(why, [create(candidateFor(spec, deployment, release, mainOldSet, replicas))]);
  }
  return view.candidate.spec.replicas < replicas ? scale(view, view.candidate, replicas, why) : undefined;
}

export function candidateFor(
  spec: CandidateView['spec'],
  deployment: Deployment,
  release: Pick<ReleaseFacts, 'id' | 'key'>,
  controller: ReplicaSet,
  replicas: number,
): Draft<'ReplicaSet'> {
  const { name, hash } = spec.candidate;
  const { selector, minReadySeconds } = deployment.spec;
  const labels = { ...spec.template.metadata.labels, [HASH_LABEL]: hash };
  const draft: Draft<'ReplicaSet'> = {
    kind: 'ReplicaSet',
    metadata: { name, namespace: deployment.metadata.namespace, labels },
    spec: {
      replicas,
      minReadySeconds,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, [HASH_LABEL]: hash } },
      template: { ...spec.template, metadata: { ...spec.template.metadata, labels } },
    },
  };
  setApart(draft, spec, release, controller);
  return draft;
}

/**
 * The Deployment leaves alone a ReplicaSet that something else controls. That is the old ReplicaSet and not the
 * record, so that the new pods go with the app, and outlive a ConfigMap that someone tidies away.
 */
export function setApart(
  candidate: Draft,
  { before, services, routing }: Spec,
  { id, key, writesObjects }: Pick<ReleaseFacts, 'id' | 'key' | 'writesObjects'>,
  controller: ReplicaSet,
): void {
  const switched = services.filter(({ switched }) => switched).map(({ name }) => name);
  candidate.metadata.ownerReferences = [{ ...referenceTo(controller), controller: true }, referenceTo(before)];
  candidate.metadata.labels = { ...candidate.metadata.labels, [RELEASE_LABEL]: key };
  annotate(candidate, {
    [HELD_ANNOTATION]: describeHold(id, before, { services: switched, ...routeNamesOf(routing), writesObjects }),
  });
}

export function isAdopted({ candidate, deployment }: View): boolean {
  return candidate !== undefined && controllerOf(candidate)?.uid === deployment.metadata.uid;
}

export function listServices({ switched }: Pick<View, 'switched'>): string {
  return switched.map(titleOf).join(' and ');
}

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
  const oldHash = pinned ?? (view.mainOldSet && hashOf(view.mainOldSet));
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
