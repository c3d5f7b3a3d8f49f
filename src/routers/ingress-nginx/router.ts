import { objectsOf } from '../../kube/cache.js';
import type { Router } from '../router.js';
import { INGRESSES, type Ingress, isCanary } from './canary-ingress.js';
import { IngressRoute } from './route.js';

export const ingresses: Router = {
  name: 'ingress',
  kind: 'Ingress',
  resource: INGRESSES,
  needs: () => [{ resource: INGRESSES, verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] }],
  watchSpecs: ({ namespace }) => [{ kind: 'Ingress', resource: INGRESSES, namespace }],

  routesIn(snapshot, { prefix }): IngressRoute[] {
    const all = objectsOf<Ingress>(snapshot, INGRESSES, 'Ingress');
    return all.filter((each) => !isCanary(each)).map((each) => new IngressRoute(each, prefix, all, snapshot.Service));
  },
};
