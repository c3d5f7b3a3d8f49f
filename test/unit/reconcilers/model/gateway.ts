const PARENT = { name: 'lab' };

/** Attaches the route `web` to a gateway, which takes up its changes at a pace of its own. */
export function installGateway(cluster, managedFields) {
  const rules = [{ matches: [{ path: { value: '/' } }], backendRefs: [{ name: 'web', port: 80, weight: 1 }] }];
  const spec = { parentRefs: [PARENT], rules };
  cluster.api.create({ kind: 'HTTPRoute', metadata: { name: 'web', annotations: {}, managedFields }, spec });
  cluster.add((api) => {
    const route = api.get('HTTPRoute', 'web');
    const conditions = [{ type: 'Accepted', status: 'True', observedGeneration: route.metadata.generation }];
    // `inForce` is the model's own: the rules that the gateway's proxies follow.
    const status = { parents: [{ parentRef: PARENT, conditions }], inForce: route.spec.rules };
    api.update(route, (draft) => Object.assign(draft, { status }));
  });
}

/** The Services that the gateway sends requests to, each with its share of those that have no special header. */
export function backendsInForce(api) {
  const shares = new Map();
  for (const { matches, backendRefs } of api.get('HTTPRoute', 'web')?.status.inForce ?? []) {
    const total = backendRefs.reduce((sum, { weight }) => sum + weight, 0);
    for (const { name, weight } of backendRefs.filter(({ weight }) => weight > 0))
      shares.set(name, (shares.get(name) ?? 0) + (matches[0].headers ? 0 : weight / total));
  }
  return shares;
}
