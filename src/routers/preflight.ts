import type { ClusterReader } from '../apply/cluster-reader.js';
import { managerOf } from '../apply/gitops.js';
import type { AnyObject, Service } from '../kube/kinds.js';
import { derivedName } from '../kube/marks.js';
import { nameOf, titleOf } from '../kube/objects.js';
import type { RouterPlugin } from '../model/router-plugin.js';
import { routeTitle, type Via } from '../model/steps.js';
import { listChoices, Refusal, suggest } from '../refusal.js';
import { listRoutes, routerOf } from './registry.js';
import type { Route, Routing } from './router.js';

/** A workload that is about to be released, and the Services that select its pods. */
interface Backend {
  workload: AnyObject;
  selecting: Service[];
}

/** The named routes that point at any of its Services. A workload that is alone in its release must have them all. */
export async function findRoutes(
  reader: ClusterReader,
  via: Via | undefined,
  plugins: RouterPlugin[],
  { workload, selecting, isAlone }: Backend & { isAlone: boolean },
): Promise<Route[]> {
  if (!via) return [];
  const all = await listRoutes(reader, [via], workload.metadata.namespace, plugins);
  const fitting = all.filter((route) => servedAmong(selecting, route).length > 0);
  const namesOf = (routes: Route[]): string[] => routes.map(({ name }) => name);
  return via.routes.flatMap((name) => {
    const found = fitting.filter((route) => route.name === name);
    if (found.length > 0 || !isAlone) return found;
    if (!namesOf(all).includes(name))
      throw new Refusal(
        'RouteNotFound',
        `There is no ${routerOf(name, via).kind} "${name}". ${suggest(name, namesOf(all))}`,
      );
    const remedy = fitting.length > 0 ? listChoices(namesOf(fitting)) : 'No route in its namespace does.';
    const problem = `${routeTitle(name)} sends nothing to a Service of ${titleOf(workload)}`;
    throw new Refusal('RouteMismatch', `${problem}. ${remedy}`);
  });
}

/** `suffix` makes the names of the canary Services this release's own. */
export function routingFor(routes: Route[], via: Via, switched: Service[], suffix: string): Routing {
  const served = routes.flatMap((route) => servedAmong(switched, route)).map(nameOf);
  const twins = Object.fromEntries(served.map((name) => [name, derivedName(name, `new-${suffix}`, 63)]));
  const needsFormat2 = routes.some(({ fitsFormat1 }) => !fitsFormat1);
  return { ...via, routes: routes.map(({ name }) => name), twins, ...(needsFormat2 && { needsFormat2 }) };
}

/** Refuses a route that could not move the workload's traffic. Resolves to warnings. */
export async function checkRoute(
  reader: ClusterReader,
  route: Route,
  routing: Routing,
  { workload, selecting }: Backend,
): Promise<string[]> {
  const title = routeTitle(route.name);
  const loose = servedAmong(selecting, route).find((service) => !Object.hasOwn(routing.twins, nameOf(service)));
  if (loose) {
    throw new Refusal(
      'RouteMismatch',
      `${title} points at ${titleOf(loose)}, which cannot be kept to the old pods: it selects other workloads' pods too, or --service leaves it out.`,
    );
  }
  const manager = managerOf(route.object);
  return [
    ...(await route.check(reader, titleOf(workload), routing)),
    ...(manager && routerOf(route.name, routing).borrows
      ? [`${manager.controller} manages ${title}; if it reverts the weights, the release fails`]
      : []),
  ];
}

function servedAmong(services: Service[], { served }: Route): Service[] {
  return services.filter((service) => served.includes(nameOf(service)));
}
