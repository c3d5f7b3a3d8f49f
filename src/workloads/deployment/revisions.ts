import { HASH_LABEL, shortHash } from '../../kube/marks.js';
import {
  controllerOf,
  type Deployment,
  isDeleted,
  type Pod,
  type PodTemplate,
  type ReplicaSet,
} from '../../kube/objects.js';
import { containersOf, isReady } from '../../kube/pods.js';

export const CHANGE_CAUSE = 'kubernetes.io/change-cause';
export const DESIRED_REPLICAS = 'deployment.kubernetes.io/desired-replicas';
const REVISION = 'deployment.kubernetes.io/revision';

export function revisionOf(object: Deployment | ReplicaSet | undefined): number | undefined {
  return Number(object?.metadata.annotations?.[REVISION]) || undefined;
}

export function hashOf(replicaSet: ReplicaSet): string | undefined {
  return replicaSet.spec.selector.matchLabels?.[HASH_LABEL];
}

/** Equal for templates that the controller takes for one revision. The server always orders fields alike. */
export function fingerprint({ metadata, spec }: PodTemplate): string {
  const { [HASH_LABEL]: _, ...labels } = metadata.labels;
  return shortHash(JSON.stringify([{ ...metadata, labels, creationTimestamp: undefined }, spec]));
}

export function imagesOf(template: PodTemplate): Record<string, string> {
  return Object.fromEntries(containersOf(template.spec).map(({ name, image = '' }) => [name, image]));
}

/** The Deployment's ReplicaSets, the newest revision first. */
export function revisionsOf(deployment: Deployment, replicaSets: readonly ReplicaSet[]): ReplicaSet[] {
  return replicaSets
    .filter((replicaSet) => controllerOf(replicaSet)?.uid === deployment.metadata.uid && !isDeleted(replicaSet))
    .sort((a, b) => (revisionOf(b) ?? 0) - (revisionOf(a) ?? 0));
}

/** The revision that runs a template. Of two alike, the controller takes the one that was made first. */
export function revisionWith(template: PodTemplate, revisions: readonly ReplicaSet[]): ReplicaSet | undefined {
  const wanted = fingerprint(template);
  const created = ({ metadata }: ReplicaSet): string => `${metadata.creationTimestamp} ${metadata.name}`;
  return revisions
    .filter(({ spec }) => fingerprint(spec.template) === wanted)
    .sort((a, b) => created(a).localeCompare(created(b)))[0];
}

export function podsOf(replicaSet: ReplicaSet | undefined, pods: readonly Pod[]): Pod[] {
  return replicaSet ? pods.filter((pod) => controllerOf(pod)?.uid === replicaSet.metadata.uid) : [];
}

export function isScaledUp(replicaSet: ReplicaSet): boolean {
  return replicaSet.spec.replicas > 0;
}

/** The revision with most ready pods, which in a stuck rollout is not the newest. */
export function mostReady(revisions: readonly ReplicaSet[], pods: readonly Pod[]): ReplicaSet | undefined {
  const ready = pods.filter(isReady);
  return revisions.filter(isScaledUp).sort((a, b) => podsOf(b, ready).length - podsOf(a, ready).length)[0];
}
