import { HASH_LABEL } from '../../kube/marks.js';
import { type HttpRoute, nameOf, referenceTo, type Service, titleOf } from '../../kube/objects.js';
import type { Observed, ReleaseFacts } from '../../member/member.js';
import type { Turn } from '../../member/turn.js';
import type { Via } from '../../plan/steps.js';
import { Refusal } from '../../refusal.js';
import { checkRoute, routingFor, servedAmong } from '../../traffic/gateway/choice.js';
import { GatewayRouter } from '../../traffic/gateway/router.js';
import { type Router, serviceSelectors } from '../../traffic/router.js';
import { managerOf } from '../gitops.js';
import type { Surroundings } from '../surroundings.js';
import type { Saved, Subject } from './state.js';

/** The router writes its memory into `saved`. */
export function routerFor(
  subject: Subject,
  saved: Saved,
  release: ReleaseFacts,
  observed: Observed,
  turn: Turn,
): Router {
  const { routing, candidate, before } = subject;
  if (!routing || !candidate || !saved.routing) return serviceSelectors;
  const newLabels = { [HASH_LABEL]: candidate.hash };
  return new GatewayRouter(routing, saved.routing, {
    workload: titleOf(before),
    owner: referenceTo(before),
    newLabels,
    release,
    observed,
    turn,
  });
}

/** Gives the subject its routes, once its Services are chosen. Resolves to warnings. */
export async function addRouting(
  { client }: Surroundings,
  subject: Subject,
  via: Via,
  { routes, selecting }: { routes: HttpRoute[]; selecting: Service[] },
): Promise<string[]> {
  const { candidate, before, services } = subject;
  if (routes.length === 0)
    return candidate ? ['no --route points at its Services, so its share is the ratio of pods'] : [];
  const switched = selecting.filter((each) => services.some(({ name, switched }) => switched && name === nameOf(each)));
  const routing = routingFor(routes, via, switched, candidate?.hash ?? '');
  subject.routing = routing;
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
