import { HASH_LABEL } from '../../kube/marks.js';
import { type Draft, titleOf } from '../../kube/objects.js';
import { create } from '../../kube/writes.js';
import type { Waiting } from '../../member/member.js';
import { pods } from '../../member/turn.js';
import type { Scene } from './scene.js';
import { scale } from './shrinking.js';
import type { Subject } from './state.js';

type Identity = NonNullable<Subject['candidate']>;

/** A scene whose release runs a candidate. */
export type CandidateScene = Scene & { subject: { candidate: Identity } };

export function hasCandidate(scene: Scene): scene is CandidateScene {
  return scene.subject.candidate !== undefined;
}

export function grow(scene: CandidateScene, replicas: number): Waiting | undefined {
  const why = `raising the new version to ${pods(replicas)}`;
  if (!scene.candidate) return scene.turn.write(why, [create(candidateFor(scene, replicas))]);
  return scene.candidate.spec.replicas < replicas ? scale(scene, scene.candidate, replicas, why) : undefined;
}

/** The record controls it, so that the Deployment leaves it alone. It has no mark of ours that would have to go later. */
function candidateFor({ subject, deployment, release }: CandidateScene, replicas: number): Draft<'ReplicaSet'> {
  const { name, hash } = subject.candidate;
  const { selector, minReadySeconds } = deployment.spec;
  const labels = { ...subject.template.metadata.labels, [HASH_LABEL]: hash };
  return {
    kind: 'ReplicaSet',
    metadata: {
      name,
      namespace: deployment.metadata.namespace,
      labels,
      ownerReferences: [{ ...release.record, controller: true }],
    },
    spec: {
      replicas,
      minReadySeconds,
      selector: { ...selector, matchLabels: { ...selector.matchLabels, [HASH_LABEL]: hash } },
      template: { ...subject.template, metadata: { ...subject.template.metadata, labels } },
    },
  };
}

export function listServices(scene: Scene): string {
  return scene.switched.map(titleOf).join(' and ');
}
