import { createHash } from 'node:crypto';
import stringify from 'safe-stable-stringify';

// The model reads objects by its own rules, so that a mistake in the source is not made twice.

export const HASH = 'pod-template-hash';
export const REVISION_HASH = 'controller-revision-hash';

export const copyOf = (value) => JSON.parse(JSON.stringify(value));
export const sum = (items, count) => items.reduce((total, item) => total + count(item), 0);
/** Kubernetes keeps times to the second. */
export const timestamp = () => new Date().toISOString().replace(/\.\d+/, '');

export const nameOf = ({ metadata }) => metadata.name;
export const controllerOf = ({ metadata }) => metadata.ownerReferences?.find(({ controller }) => controller);
export const conditionOf = ({ status }, type) => status?.conditions?.find((each) => each.type === type);
export const imageOf = (podOrTemplate) => podOrTemplate.spec.containers[0].image;
export const tagOf = (podOrTemplate) => imageOf(podOrTemplate).split(':').at(-1);

export const isStopping = (pod) => pod.metadata.deletionTimestamp !== undefined;
export const hasEnded = (pod) => pod.status.phase === 'Failed' || pod.status.phase === 'Succeeded';
export const isActive = (pod) => !isStopping(pod) && !hasEnded(pod);
export const isReady = (pod) => isActive(pod) && conditionOf(pod, 'Ready')?.status === 'True';

/** When a ready pod has been so for its controller's `minReadySeconds`. */
export function availableAt(pod, { spec: { minReadySeconds = 0 } }) {
  return Date.parse(conditionOf(pod, 'Ready').lastTransitionTime) + 1000 * minReadySeconds;
}

export const isAvailable = (pod, controller) => isReady(pod) && Date.now() >= availableAt(pod, controller);

export function hasLabels(object, labels) {
  return Object.entries(labels).every(([key, value]) => object.metadata.labels?.[key] === value);
}

export function matches(object, { matchLabels = {}, matchExpressions = [] }) {
  const holds = ({ key, operator, values }) => {
    const value = object.metadata.labels?.[key];
    const isMet = values ? values.includes(value) : value !== undefined;
    return isMet === (operator === 'In' || operator === 'Exists');
  };
  return hasLabels(object, matchLabels) && matchExpressions.every(holds);
}

export function controlledBy({ apiVersion, kind, metadata: { name, uid } }) {
  return [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

const hashes = new WeakMap();

/** Equal for two pod templates that differ at most in their hash label. */
export function hashOf(template) {
  if (!hashes.has(template)) {
    const { metadata, spec } = template;
    const text = stringify([{ ...metadata, labels: { ...metadata.labels, [HASH]: undefined } }, spec]);
    hashes.set(template, createHash('sha256').update(text).digest('hex').slice(0, 9));
  }
  return hashes.get(template);
}

/** A number of pods, or a percentage of them, unrounded. */
export const podsIn = (amount, all) =>
  typeof amount === 'number' ? amount : (Number.parseInt(amount, 10) * all) / 100;

/** The limits of a Deployment's rolling update, in pods. */
export function limitsIn({ maxSurge = '25%', maxUnavailable = '25%' }, replicas) {
  const [surge, unavailable] = [Math.ceil(podsIn(maxSurge, replicas)), Math.floor(podsIn(maxUnavailable, replicas))];
  return { surge, unavailable: Math.min(replicas, surge + unavailable === 0 ? 1 : unavailable) };
}

/** The API server leaves out most counts that are zero. */
export function withoutZeros(counts) {
  return Object.fromEntries(Object.entries(counts).filter(([, count]) => count));
}
