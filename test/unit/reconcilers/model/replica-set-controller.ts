import { controlledBy, hasLabels, isActive, isReady, readySince } from './objects.js';

/** One pass of Kubernetes' ReplicaSet controller, and of the garbage collector behind it. */
export function syncReplicaSets(api, chance) {
  const sets = api.list('ReplicaSet');
  for (const set of chance.shuffled(sets)) sync(api, set, chance);
  const isGone = ({ kind, uid }) => kind === 'ReplicaSet' && !sets.some((set) => set.metadata.uid === uid);
  for (const pod of api.list('Pod').filter(isActive)) if (pod.metadata.ownerReferences?.every(isGone)) api.delete(pod);
}

function sync(api, set, chance) {
  const { replicas, selector, template, minReadySeconds = 0 } = set.spec;
  for (const pod of api.ownedBy(set, 'Pod').filter((each) => !hasLabels(each, selector.matchLabels))) {
    api.update(pod, ({ metadata }) => {
      metadata.ownerReferences = metadata.ownerReferences.filter(({ uid }) => uid !== set.metadata.uid);
    });
  }
  const pods = api.ownedBy(set, 'Pod').filter(isActive);
  for (let count = pods.length; count < replicas; count++) {
    const name = `${set.metadata.name}-${api.version}`;
    api.create({
      kind: 'Pod',
      metadata: { ...template.metadata, name, ownerReferences: controlledBy(set) },
      spec: template.spec,
    });
  }
  // Among ready pods the real order depends on nodes and rounded ages, which a release must not rely on.
  const worth = (pod) => Number(pod.status?.phase === 'Running') + Number(isReady(pod));
  const surplus = chance
    .shuffled(pods)
    .sort((a, b) => worth(b) - worth(a))
    .slice(replicas);
  for (const pod of surplus.toReversed()) api.delete(pod);

  // The status counts the pods as they were before this pass, and yet names the new generation.
  const ready = pods.filter(isReady);
  const status = {
    observedGeneration: set.metadata.generation,
    replicas: pods.length,
    readyReplicas: ready.length,
    availableReplicas: ready.filter((pod) => api.now >= readySince(pod) + 1000 * minReadySeconds).length,
  };
  if (JSON.stringify(status) !== JSON.stringify(set.status))
    api.update(set, (draft) => Object.assign(draft, { status }));
}
