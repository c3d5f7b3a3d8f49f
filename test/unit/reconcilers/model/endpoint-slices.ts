import { hasLabels, isReady } from './objects.js';

export function readyPodsOf(api, service) {
  return api.list('Pod').filter((pod) => isReady(pod) && hasLabels(pod, service.spec.selector));
}

/** One pass of the EndpointSlice controller. A Service has one slice, of its own name. */
export function syncEndpointSlices(api) {
  for (const service of api.list('Service')) {
    const { name } = service.metadata;
    const endpoints = readyPodsOf(api, service).map(({ metadata: { uid } }) => ({
      targetRef: { uid },
      conditions: { ready: true },
    }));
    const slice =
      api.get('EndpointSlice', name) ??
      api.create({ kind: 'EndpointSlice', metadata: { name, labels: { 'kubernetes.io/service-name': name } } });
    if (JSON.stringify(slice.endpoints) !== JSON.stringify(endpoints))
      api.update(slice, (draft) => Object.assign(draft, { endpoints }));
  }
  for (const slice of api.list('EndpointSlice')) if (!api.get('Service', slice.metadata.name)) api.erase(slice);
}
