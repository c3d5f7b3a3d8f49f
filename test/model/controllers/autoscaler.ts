/** With no metrics to go by, an autoscaler still holds its bounds. It leaves a workload at zero alone. */
export const autoscalers = {
  watches: ['HorizontalPodAutoscaler', 'Deployment', 'StatefulSet'],
  sync({ store }) {
    for (const { metadata, spec } of store.list('HorizontalPodAutoscaler')) {
      const { scaleTargetRef, minReplicas = 1, maxReplicas } = spec;
      const target = store.get(scaleTargetRef.kind, metadata.namespace, scaleTargetRef.name);
      if (!target?.spec.replicas) continue;
      const replicas = Math.min(maxReplicas, Math.max(minReplicas, target.spec.replicas));
      if (replicas !== target.spec.replicas) store.update(target, (draft) => Object.assign(draft.spec, { replicas }));
    }
  },
};
