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
import type { ReleaseFacts, Waiting } from '../../member/member.js';
import { pods, waitFor } from '../../member/turn.js';
import { describeHold } from '../annotations.js';
import type { Scene } from './scene.js';
import { scale } from './shrinking.js';
import type { Subject } from './state.js';

export type Identity = NonNullable<Subject['candidate']>;

/** A scene whose release runs a candidate. */
export type CandidateScene = Scene & { subject: { candidate: Identity } };

export function hasCandidate(scene: Scene): scene is CandidateScene {
  return scene.subject.candidate !== undefined;
}

export function grow(scene: CandidateScene, replicas: number): Waiting | undefined {
  const why = `raising the new version to ${pods(replicas)}`;
  if (!scene.candidate) {
    const { subject, deployment, release, oldSide } = scene;
    if (!oldSide) return waitFor('controller', why, { reason: 'ChangedByOthers', message: 'its old pods are gone' });
    return scene.turn.write(why, [create(candidateFor(subject, deployment, release, oldSide, replicas))]);
  }
  return scene.candidate.spec.replicas < replicas ? scale(scene, scene.candidate, replicas, why) : undefined;
}

export function candidateFor(
  subject: CandidateScene['subject'],
  deployment: Deployment,
  release: Pick<ReleaseFacts, 'id' | 'key'>,
  keeper: ReplicaSet,
  replicas: number,
): Draft<'ReplicaSet'> {
  const { name, hash } = subject.candidate;
  const { selector, minReadySeconds } = deployment.spec;
  const labels = { ...subject.template.metadata.labels, [HASH_LABEL]: hash };
  const draft: Draft<'ReplicaSet'> = {
    kind: 'ReplicaSet',
    metadata: { name, namespace: deployment.metadata.namespace, labels },
    spec: {
      replicas,
      minReadySeconds,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, [HASH_LABEL]: hash } },
      template: { ...subject.template, metadata: { ...subject.template.metadata, labels } },
    },
  };
  setApart(draft, subject, release, keeper);
  return draft;
}

/**
 * The Deployment leaves alone a ReplicaSet that something else controls. That is the old ReplicaSet and not the
 * record, so that the new pods go with the app, and outlive a ConfigMap that someone tidies away.
 */
export function setApart(
  candidate: Draft,
  { before, services, routing }: Subject,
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

export function isAdopted({ candidate, deployment }: Scene): boolean {
  return candidate !== undefined && controllerOf(candidate)?.uid === deployment.metadata.uid;
}

export function listServices(scene: Scene): string {
  return scene.switched.map(titleOf).join(' and ');
}
