import { objectsOf } from '../../kube/cache.js';
import type { GatewayRoute } from '../../kube/kinds.js';
import type { Router } from '../router.js';
import { HeldRoute, resourceOf } from './held-route.js';
import { REFERENCE_GRANTS } from './reference-grant.js';

export const httpRoutes = routerOfKind('HTTPRoute');
export const grpcRoutes = routerOfKind('GRPCRoute');

function routerOfKind(kind: string): Router {
  const resource = resourceOf(kind);
  return {
    name: kind.toLowerCase(),
    kind,
    resource,
    crossesNamespaces: true,
    borrows: (field) => field === 'rules',

    needs: (namespace) => [
      { resource, verbs: ['get', 'list', 'watch', 'patch'], ...(namespace && { namespace }) },
      ...(namespace ? [{ resource: REFERENCE_GRANTS, verbs: ['get', 'list', 'watch', 'create', 'delete'] }] : []),
    ],

    watchSpecs: ({ namespace, routeNamespace }, name) => [
      { kind, resource, namespace: routeNamespace, shownIn: namespace, name },
      ...(routeNamespace === namespace ? [] : [{ kind: 'ReferenceGrant', resource: REFERENCE_GRANTS, namespace }]),
    ],

    routesIn: (snapshot, scope) =>
      objectsOf<GatewayRoute>(snapshot, resource, kind)
        .filter(({ metadata }) => metadata.namespace === scope.routeNamespace)
        .map((route) => new HeldRoute(route, scope, objectsOf(snapshot, REFERENCE_GRANTS, 'ReferenceGrant'))),
  };
}
