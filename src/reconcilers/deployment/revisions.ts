import type { Deployment, Pod, PodTemplate, ReplicaSet } from '../../kube/kinds.js';
import { derivedName, HASH_LABEL } from '../../kube/marks.js';
import { controlledBy, controllerOf, isDeleted } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isReady } from '../../kube/pods.js';

export const DESIRED_REPLICAS = 'deployment.kubernetes.io/desired-replicas';
const REVISION = 'deployment.kubernetes.io/revision';

export function revisionOf(object: Deployment | ReplicaSet | undefined): number | undefined {
  return Number(object?.metadata.annotations?.[REVISION]) || undefined;
}

export function hashOf(replicaSet: ReplicaSet): string | undefined {
  return replicaSet.spec.selector.matchLabels?.[HASH_LABEL];
}

/** The Deployment's ReplicaSets, the newest revision first. */
export function revisionsOf(deployment: Deployment, replicaSets: readonly ReplicaSet[]): ReplicaSet[] {
  return controlledBy(deployment, replicaSets)
    .filter((replicaSet) => !isDeleted(replicaSet))
    .sort((a, b) => (revisionOf(b) ?? 0) - (revisionOf(a) ?? 0));
}

/** The ReplicaSet in which a release runs the Deployment's new version, until the hand-over. */
export function candidateOf(deployment: Deployment, replicaSets: readonly ReplicaSet[]): ReplicaSet | undefined {
  return replicaSets.find((each) => {
    const controller = controllerOf(each)?.kind;
    const isNamedSo = each.metadata.name === derivedName(deployment.metadata.name, hashOf(each) ?? '');
    return isNamedSo && (controller === 'ReplicaSet' || controller === 'ConfigMap') && !isDeleted(each);
  });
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

/** Why the controller cannot create its ReplicaSet. */
export function refusalOf({ status }: Deployment): string | undefined {
  return status?.conditions?.find(({ reason }) => reason === 'ReplicaSetCreateError')?.message;
}
