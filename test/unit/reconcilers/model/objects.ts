// The model reads objects by its own rules, so that a mistake in the source is not made twice.

export const HASH = 'pod-template-hash';

export const isActive = (pod) => !pod.metadata.deletionTimestamp && pod.status?.phase !== 'Failed';
export const isReady = (pod) => isActive(pod) && pod.status?.conditions?.[0].status === 'True';
export const readySince = (pod) => Date.parse(pod.status.conditions[0].lastTransitionTime);
export const imageOf = (podOrTemplate) => podOrTemplate.spec.containers[0].image;

export function hasLabels(object, labels) {
  return Object.entries(labels).every(([key, value]) => object.metadata.labels?.[key] === value);
}

export function controlledBy({ kind, metadata: { name, uid } }) {
  return [{ kind, name, uid, controller: true }];
}

/** A rolling update's limits in pods. */
export function limitsIn({ maxSurge = '25%', maxUnavailable = '25%' }, replicas) {
  const pods = (amount) => (typeof amount === 'number' ? amount : (Number.parseInt(amount, 10) * replicas) / 100);
  const [surge, unavailable] = [Math.ceil(pods(maxSurge)), Math.floor(pods(maxUnavailable))];
  return { surge, unavailable: Math.min(replicas, surge + unavailable === 0 ? 1 : unavailable) };
}
