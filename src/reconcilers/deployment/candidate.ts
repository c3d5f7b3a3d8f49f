import { HASH_LABEL, HELD_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import {
  annotate,
  controllerOf,
  type Deployment,
  type Draft,
  type ReplicaSet,
  referenceTo,
  titleOf,
} from '../../kube/objects.js';
import { create } from '../../kube/writes.js';
import { pods, waitFor } from '../../model/reconcile-context.js';
import type { ReleaseFacts, Waiting } from '../../model/reconciler.js';
import { describeHold } from '../workload/annotations.js';
import { scale } from './shrinking.js';
import type { Spec } from './state.js';
import type { View } from './view.js';

export type Identity = NonNullable<Spec['candidate']>;

/** A view whose release runs a candidate. */
export type CandidateView = View & { spec: { candidate: Identity } };

export function hasCandidate(view: View): view is CandidateView {
  return view.spec.candidate !== undefined;
}

export function grow(view: CandidateView, replicas: number): Waiting | undefined {
  const why = `raising the new version to ${pods(replicas)}`;
  if (!view.candidate) {
    const { spec, deployment, release, oldSide } = view;
    if (!oldSide) return waitFor('controller', why, { reason: 'ChangedByOthers', message: 'its old pods are gone' });
    return view.ctx.write(why, [create(candidateFor(spec, deployment, release, oldSide, replicas))]);
  }
  return view.candidate.spec.replicas < replicas ? scale(view, view.candidate, replicas, why) : undefined;
}

export function candidateFor(
  spec: CandidateView['spec'],
  deployment: Deployment,
  release: Pick<ReleaseFacts, 'id' | 'key'>,
  keeper: ReplicaSet,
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
  setApart(draft, spec, release, keeper);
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
  keeper: ReplicaSet,
): void {
  const switched = services.filter(({ switched }) => switched).map(({ name }) => name);
  candidate.metadata.ownerReferences = [{ ...referenceTo(keeper), controller: true }, referenceTo(before)];
  candidate.metadata.labels = { ...candidate.metadata.labels, [RELEASE_LABEL]: key };
  annotate(candidate, {
    [HELD_ANNOTATION]: describeHold(id, before, { services: switched, routes: routing?.routes, writesObjects }),
  });
}

export function isAdopted({ candidate, deployment }: View): boolean {
  return candidate !== undefined && controllerOf(candidate)?.uid === deployment.metadata.uid;
}

export function listServices(view: View): string {
  return view.switched.map(titleOf).join(' and ');
}
