import { isActive, isAvailable, isReady, withoutZeros } from '../objects.js';
import { claimPods, createPod } from './pods.js';

export const replicaSets = {
  watches: ['ReplicaSet', 'Pod'],
  sync(context) {
    for (const set of context.chance.shuffled(context.store.list('ReplicaSet'))) sync(context, set);
  },
};

function sync(context, set) {
  const { store, chance } = context;
  const { replicas, template } = set.spec;
  const pods = claimPods(context, set).filter(isActive);
  let message: string | undefined;
  for (let count = pods.length; count < replicas && !message; count++) message = createPod(context, set, template);
  if (pods.length > replicas) {
    // Among ready pods the real order depends on nodes and rounded ages, which a release must not rely on.
    const worth = (pod) => Number(pod.status.phase === 'Running') + Number(isReady(pod));
    const leastWorthFirst = chance.shuffled(pods).sort((a, b) => worth(a) - worth(b));
    for (const pod of leastWorthFirst.slice(0, pods.length - replicas)) store.delete(pod);
  }

  // The status counts the pods as they were before this pass, and yet names the new generation.
  const status = withoutZeros({
    observedGeneration: set.metadata.generation,
    readyReplicas: pods.filter(isReady).length,
    availableReplicas: pods.filter((pod) => isAvailable(pod, set)).length,
    conditions: message && [{ type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate', message }],
  });
  store.set(set, { status: { replicas: pods.length, ...status } });
}
