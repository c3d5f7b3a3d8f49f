import type { Container, ContainerStatus, Pod, PodSpec } from './kinds.js';
import { isDeleted } from './objects.js';

export function conditionOf(pod: Pod, type: string): { status: string; reason?: string; message?: string } | undefined {
  return pod.status?.conditions?.find((condition) => condition.type === type);
}

/** Whether its controller still counts it: it is neither stopping nor ended. */
export function isLive(pod: Pod): boolean {
  return !isDeleted(pod) && !hasEnded(pod);
}

export function isStopping(pod: Pod): boolean {
  return isDeleted(pod) && !hasEnded(pod);
}

export function hasEnded(pod: Pod): boolean {
  return pod.status?.phase === 'Failed' || pod.status?.phase === 'Succeeded';
}

/** The Ready condition covers every container and every readiness gate. */
export function isReady(pod: Pod): boolean {
  return isLive(pod) && conditionOf(pod, 'Ready')?.status === 'True';
}

export function containersOf(spec: PodSpec): Container[] {
  return [...(spec.initContainers ?? []), ...spec.containers];
}

export function statusesOf(pod: Pod): ContainerStatus[] {
  return [...(pod.status?.initContainerStatuses ?? []), ...(pod.status?.containerStatuses ?? [])];
}

/** A container that the runtime has tried to start has its image on the node. */
export function hasPulledImages(pod: Pod): boolean {
  const pulled = statusesOf(pod).filter(
    (status) =>
      status.imageID ||
      status.state?.terminated ||
      /^(Create|Run)ContainerError$/.test(status.state?.waiting?.reason ?? ''),
  );
  return pulled.length >= containersOf(pod.spec).length;
}

export function isFailingToPull(pod: Pod): boolean {
  return statusesOf(pod).some(({ state }) => /Image/.test(state?.waiting?.reason ?? ''));
}
