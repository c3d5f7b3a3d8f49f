import { createHash } from 'node:crypto';
import type { ZodType } from 'zod';
import { quietly } from './errors.js';
import type { AnyObject } from './kinds.js';

/** The name under which the API server lists our writes in `managedFields`. */
export const FIELD_MANAGER = 'kube-rollout';

/** On every object that belongs to a release under way. Its value is the release's key. */
export const RELEASE_LABEL = 'kube-rollout/release';
/** On the ConfigMaps of a run's lock. */
export const LOCK_LABEL = 'kube-rollout/lock';
/** Selects the ConfigMaps that are records. A lock may carry the release label too. */
export const RECORD_SELECTOR = `${RELEASE_LABEL},!${LOCK_LABEL}`;
/** On pods of a release that no controller owns. Its value is the uid of the workload they came from. */
export const WORKLOAD_LABEL = 'kube-rollout/workload';
/** On a workload or Service that a release has changed for the time being. */
export const HELD_ANNOTATION = 'kube-rollout/held';
/** The one mark that stays: the id and outcome of a workload's last release. */
export const LAST_RELEASE_ANNOTATION = 'kube-rollout/last-release';

/** The user's own, in a manifest: the condition that the object is waited for, or `none`. */
export const WAIT_FOR_ANNOTATION = 'kube-rollout/wait-for';

/** On the immutable copy of a ConfigMap or Secret that only the new version sees. */
export const COPY_LABEL = 'kube-rollout/copy';

/** On a pod that was taken out of its Services and its controller, and left running. */
export const ISOLATED_LABEL = 'kube-rollout/isolated';

/** Where kubectl keeps the manifest that it last applied, and the name under which it writes. */
export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
export const KUBECTL_MANAGER = 'kubectl-client-side-apply';

/** Kubernetes' own label that tells the revisions of a Deployment apart. */
export const HASH_LABEL = 'pod-template-hash';

export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 10);
}

/** `STEM-SUFFIX` within a name's length limit. A stem that is cut stays unique by a hash. */
export function derivedName(stem: string, suffix: string, limit = 253): string {
  const room = limit - suffix.length - 1;
  if (stem.length <= room) return `${stem}-${suffix}`;
  return `${stem.slice(0, room - 11).replace(/[.-]+$/, '')}-${shortHash(stem)}-${suffix}`;
}

/** Anyone may edit an annotation, and one that makes no sense counts as none. */
export function readAnnotation<T>({ metadata }: AnyObject, key: string, schema: ZodType<T>): T | undefined {
  const text = metadata.annotations?.[key];
  return text ? quietly(() => schema.parse(JSON.parse(text))) : undefined;
}
