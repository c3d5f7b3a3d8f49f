import { type ControllerRevision, controllerOf, isDeleted, type PodTemplate } from '../../kube/objects.js';
import { CHANGE_CAUSE, fingerprint } from '../../kube/pod-template.js';
import type { Revision } from '../workload/driver.js';
import type { PodSet } from './kind.js';

/** Kubernetes' own label that tells the revisions of a StatefulSet or DaemonSet apart. */
export const REVISION_LABEL = 'controller-revision-hash';

/** The oldest first. */
export function revisionsOf(workload: PodSet, all: readonly ControllerRevision[] = []): ControllerRevision[] {
  return all
    .filter((each) => controllerOf(each)?.uid === workload.metadata.uid && !isDeleted(each))
    .sort((a, b) => a.revision - b.revision);
}

/** The fingerprint of its template. */
export function versionOf(revision: ControllerRevision): string {
  return fingerprint(patchOf(revision));
}

export function describeRevision(revision: ControllerRevision): Revision {
  const { metadata, spec } = structuredClone(patchOf(revision));
  delete metadata.creationTimestamp;
  return {
    number: revision.revision,
    createdAt: revision.metadata.creationTimestamp ?? '',
    cause: revision.metadata.annotations?.[CHANGE_CAUSE] ?? null,
    template: { metadata, spec },
  };
}

/** A revision keeps its template as a patch that replaces the workload's. */
function patchOf({ data }: ControllerRevision): PodTemplate {
  return (data as { spec: { template: PodTemplate } }).spec.template;
}
