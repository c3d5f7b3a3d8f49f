import { controlledBy, hasEnded, hasLabels, isReady, isStopping } from '../objects.js';

export function podsOf(store, { metadata, spec }) {
  return spec.selector ? store.list('Pod', metadata.namespace).filter((pod) => hasLabels(pod, spec.selector)) : [];
}

export const readyPodsOf = (store, service) => podsOf(store, service).filter(isReady);

/** A Service has one slice. */
export const endpointSlices = {
  watches: ['Service', 'Pod'],
  sync({ store }) {
    for (const service of store.list('Service')) {
      const { name, namespace } = service.metadata;
      const listed = podsOf(store, service).filter((pod) => pod.status.podIP && !hasEnded(pod));
      const endpoints = listed.map((pod) => ({
        addresses: [pod.status.podIP],
        targetRef: { kind: 'Pod', namespace, name: pod.metadata.name, uid: pod.metadata.uid },
        conditions: {
          ready: isReady(pod) || Boolean(service.spec.publishNotReadyAddresses),
          serving: isReady(pod),
          terminating: isStopping(pod),
        },
      }));
      const [slice] = store.ownedBy(service, 'EndpointSlice');
      if (slice) store.set(slice, { endpoints });
      else {
        const labels = { ...service.metadata.labels, 'kubernetes.io/service-name': name };
        const metadata = { generateName: `${name}-`, namespace, labels, ownerReferences: controlledBy(service) };
        store.create({ kind: 'EndpointSlice', metadata, addressType: 'IPv4', endpoints });
      }
    }
  },
};
