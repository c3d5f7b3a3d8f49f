import type { EndpointSlice, Labels, OwnerReference, Pod, Service } from '../kube/kinds.js';
import { HASH_LABEL } from '../kube/marks.js';
import { isReady } from '../kube/pods.js';
import { edit, type Write } from '../kube/writes.js';
import { endpointsOf, selects, servicesFor, unpinnedSelector } from './services.js';

/** By pod uid: whether it is in a Service, or when it left the last one. Absent if it never was in one. */
export type Exposure = Record<string, 'serving' | number>;

export function updateExposure(
  exposure: Exposure,
  { pods, services, slices }: { pods: readonly Pod[]; services: readonly Service[]; slices: readonly EndpointSlice[] },
  now: number,
): Exposure {
  const listed = new Set(services.flatMap((service) => [...endpointsOf(service, slices)]));
  const updated: Exposure = {};
  for (const pod of pods) {
    const { uid } = pod.metadata;
    const earlier = exposure[uid];
    if (listed.has(uid) || (isReady(pod) && isSelected(pod, services))) updated[uid] = 'serving';
    else if (earlier !== undefined) updated[uid] = earlier === 'serving' ? now : earlier;
  }
  return updated;
}

export function isSelected(pod: Pod, services: readonly Service[]): boolean {
  return services.some((service) => selects(service, pod.metadata.labels));
}

/** The labels to take off a pod so that no Service selects it, pinned or not, sparing the given keys where there is a choice. */
export function labelsToRemove(labels: Labels, services: readonly Service[], spare: string[]): string[] {
  const removed = [HASH_LABEL];
  for (const service of servicesFor(services, labels)) {
    const keys = Object.keys(unpinnedSelector(service));
    if (!keys.some((key) => removed.includes(key)))
      removed.push(keys.find((key) => !spare.includes(key)) ?? keys[0] ?? '');
  }
  return removed;
}

/**
 * Takes a running pod out of its Services and its ReplicaSet. The marks let a later run find it, and the
 * owner has it deleted with its workload.
 */
export function detach(pod: Pod, remove: string[], marks: Labels, owner: OwnerReference): Write[] {
  return edit(pod, ({ metadata }) => {
    const kept = Object.entries(metadata.labels ?? {}).filter(([key]) => !remove.includes(key));
    metadata.labels = { ...Object.fromEntries(kept), ...marks };
    metadata.ownerReferences = [...(metadata.ownerReferences ?? []), owner];
  });
}
