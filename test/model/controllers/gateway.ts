import { sum } from '../objects.js';

/** Every parent accepts every route. `status.inForce` is the model's own: the rules that the gateway's proxies follow. */
export const gateway = {
  watches: ['HTTPRoute', 'Service'],
  sync({ store }) {
    for (const route of store.list('HTTPRoute')) {
      const { namespace, generation: observedGeneration } = route.metadata;
      const { rules, parentRefs = [] } = route.spec;
      const backends = rules.flatMap(({ backendRefs = [] }) => backendRefs);
      const isResolved = backends.every(({ name }) => store.get('Service', namespace, name));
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
      shares.set(name, (shares.get(name) ?? 0) + (matches[0].headers ? 0 : weight / total));
  }
  return shares;
}
