import type { ClusterReader } from '../../apply/cluster-reader.js';
import { managerOf } from '../../apply/gitops.js';
import { HASH_LABEL } from '../../kube/marks.js';
import { type HttpRoute, nameOf, referenceTo, type Service, titleOf } from '../../kube/objects.js';
import type { ReconcileContext } from '../../model/reconcile-context.js';
import type { Observed, ReleaseFacts } from '../../model/reconciler.js';
import type { Via } from '../../model/steps.js';
import { Refusal } from '../../refusal.js';
import { checkRoute, routingFor, servedAmong } from '../../routers/http-route/choice.js';
import { GatewayRouter } from '../../routers/http-route/router.js';
import { type Router, serviceSelectors } from '../../routers/router.js';
import type { Saved, Spec } from './state.js';

/** The router writes its memory into `saved`. */
export function routerFor(
  spec: Spec,
  saved: Saved,
  release: ReleaseFacts,
  observed: Observed,
  ctx: ReconcileContext,
): Router {
  const { routing, candidate, before } = spec;
  if (!routing || !candidate || !saved.routing) return serviceSelectors;
  const newLabels = { [HASH_LABEL]: candidate.hash };
  return new GatewayRouter(routing, saved.routing, {
    workload: titleOf(before),
    owner: referenceTo(before),
    newLabels,
    release,
    observed,
    ctx,
  });
}

/** Gives the spec its routes, once its Services are chosen. Resolves to warnings. */
export async function addRouting(
  { client }: ClusterReader,
  spec: Spec,
  via: Via,
  { routes, selecting }: { routes: HttpRoute[]; selecting: Service[] },
): Promise<string[]> {
  const { candidate, before, services } = spec;
  if (routes.length === 0)
    return candidate ? ['no --route points at its Services, so its share is the ratio of pods'] : [];
  const switched = selecting.filter((each) => services.some(({ name, switched }) => switched && name === nameOf(each)));
  const routing = routingFor(routes, via, switched, candidate?.hash ?? '');
  spec.routing = routing;
  if (!candidate) return [];
  const warnings = routes.map(async (route) => {
    const loose = servedAmong(selecting, route).find((service) => !switched.includes(service));
    if (loose) {
      throw new Refusal(
        'RouteMismatch',
        `${titleOf(route)} points at ${titleOf(loose)}, which cannot be kept to the old pods: it selects other workloads' pods too, or --service leaves it out.`,
      );
    }
    const manager = managerOf(route);
    return [
      ...(await checkRoute(client, route, titleOf(before), routing)),
      ...(manager
        ? [`${manager.controller} manages ${titleOf(route)}; if it reverts the weights, the release fails`]
        : []),
    ];
  });
  return (await Promise.all(warnings)).flat();
}
