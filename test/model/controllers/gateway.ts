import { sum } from '../objects.js';

/** Every parent accepts every route. `status.inForce` is the model's own: the rules that the gateway's proxies follow. */
export const gateway = {
  watches: ['HTTPRoute', 'GRPCRoute', 'Service', 'ReferenceGrant'],
  sync({ store }) {
    for (const route of gatewayRoutes(store)) {
      const { generation: observedGeneration } = route.metadata;
      const { rules, parentRefs = [] } = route.spec;
      const backends = rules.flatMap(({ backendRefs = [] }) => backendRefs);
      const isResolved = backends.every((backend) => serviceFor(store, route, backend));
      const resolution = isResolved ? { status: 'True' } : { status: 'False', reason: 'BackendNotFound' };
      const conditions = [
        { type: 'Accepted', status: 'True', observedGeneration },
        { type: 'ResolvedRefs', ...resolution, observedGeneration },
      ];
      const parents = parentRefs.map((parentRef) => ({ parentRef, conditions }));
      store.set(route, { status: { parents, inForce: rules } });
    }
  },
};

/** The Services that the gateway sends requests to, each with its share of those that have no special header. */
export function backendsInForce(route) {
  const shares = new Map();
  for (const { matches, backendRefs } of route?.status.inForce ?? []) {
    const total = sum(backendRefs, ({ weight }) => weight);
    for (const { name, weight } of backendRefs.filter(({ weight }) => weight > 0))
      shares.set(name, (shares.get(name) ?? 0) + (matches?.[0].headers ? 0 : weight / total));
  }
  return shares;
}

const gatewayRoutes = (store) => [...store.list('HTTPRoute'), ...store.list('GRPCRoute')];

/** The Service of a route's backend, if it exists and the route may point at it. */
function serviceFor(store, { kind, metadata }, { name, namespace = metadata.namespace }) {
  const allows = ({ spec: { from, to }, metadata: grant }) =>
    grant.namespace === namespace &&
    from.some((each) => each.kind === kind && each.namespace === metadata.namespace) &&
    to.some((each) => (each.name ?? name) === name);
  const isAllowed = namespace === metadata.namespace || store.list('ReferenceGrant').some(allows);
  return isAllowed ? store.get('Service', namespace, name) : undefined;
}

/** Each Service that gets requests for a host, with its share. It goes by the first path of an Ingress. */
export function servicesBehind(store, host) {
  const route = gatewayRoutes(store).find(({ spec }) => spec.hostnames.includes(host));
  if (route) {
    const [{ namespace }] = route.spec.rules[0].backendRefs;
    return [...backendsInForce(route)].map(([name, share]) => [serviceFor(store, route, { name, namespace }), share]);
  }
  const [weighted] = store.list('TraefikService');
  const ingresses = store.list('Ingress').filter(({ spec }) => spec.rules[0].host === host);
  const backends = weighted?.spec.weighted.services ?? weightsOf(ingresses);
  const total = sum(backends, ({ weight = 1 }) => weight);
  return backends.map(({ name, weight = 1 }) => [
    serviceFor(store, weighted ?? ingresses[0], { name }),
    weight / total,
  ]);
}

function weightsOf(ingresses) {
  const weights = ingresses.map(({ metadata }) => metadata.annotations?.['nginx.ingress.kubernetes.io/canary-weight']);
  const rest = 100 - sum(weights, (weight = 0) => Number(weight));
  return ingresses.map(({ spec }, place) => ({
    name: spec.rules[0].http.paths[0].backend.service.name,
    weight: Number(weights[place] ?? rest),
  }));
}
