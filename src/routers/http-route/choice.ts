import pRetry from 'p-retry';
import type { Client } from '../../kube/client.js';
import { hasStatus, ignoring } from '../../kube/errors.js';
import { derivedName } from '../../kube/marks.js';
import { addressOf, type HttpRoute, nameOf, type Service, titleOf } from '../../kube/objects.js';
import type { Via } from '../../model/steps.js';
import { listChoices, Refusal, suggest } from '../../refusal.js';
import type { Routing } from '../router.js';
import { objectionTo } from './acceptance.js';
import { HeldRoute } from './held-route.js';
import { asksFor } from './rules.js';

/** A pipeline may have applied the route a moment ago. */
const FOR_AN_ANSWER = { retries: 3, minTimeout: 500 };

/** The named routes that point at any of these Services. A workload that is alone in its release must have them all. */
export async function findRoutes(
  list: Promise<HttpRoute[]>,
  { routes: named }: Via,
  { workload, services, isAlone }: { workload: string; services: Service[]; isAlone: boolean },
): Promise<HttpRoute[]> {
  const all = await list.catch(ignoring(404));
  if (!all) throw new Refusal('RouteNotFound', 'This cluster has no Gateway API (HTTPRoute v1), which --route needs.');
  return named.flatMap((name) => {
    const route = all.find((each) => nameOf(each) === name);
    if (route && servedAmong(services, route).length > 0) return [route];
    if (!isAlone) return [];
    if (!route)
      throw new Refusal('RouteNotFound', `There is no HTTPRoute "${name}". ${suggest(name, all.map(nameOf))}`);
    const fitting = all.filter((each) => servedAmong(services, each).length > 0).map(nameOf);
    const remedy = fitting.length > 0 ? listChoices(fitting) : 'No route in its namespace does.';
    throw new Refusal('RouteMismatch', `${titleOf(route)} sends nothing to a Service of ${workload}. ${remedy}`);
  });
}

/** Those of the Services that the route sends requests to. */
export function servedAmong(services: Service[], route: HttpRoute): Service[] {
  const { served } = new HeldRoute(route);
  return services.filter((service) => served.includes(nameOf(service)));
}

/** `suffix` makes the twins' names this release's own. */
export function routingFor(routes: HttpRoute[], { header }: Via, services: Service[], suffix: string): Routing {
  const served = routes.flatMap((route) => servedAmong(services, route)).map(nameOf);
  const twins = Object.fromEntries(served.map((name) => [name, derivedName(name, `new-${suffix}`, 63)]));
  return { routes: routes.map(nameOf), twins, ...(header && { header }) };
}

/** Refuses a route that is not in force, or that could not take the change. Resolves to warnings. */
export async function checkRoute(
  client: Client,
  found: HttpRoute,
  workload: string,
  routing: Routing,
): Promise<string[]> {
  const route = await accepted(client, found);
  const held = new HeldRoute(route);
  const { header, twins } = routing;
  const rules = held.ownRules().filter((rule) => held.rules.servedBy(rule).some((name) => Object.hasOwn(twins, name)));
  if (header && rules.some((rule) => asksFor(rule, header))) {
    throw new Refusal(
      'InvalidOption',
      `${titleOf(route)} already matches on the header ${header.name}, so --route-header needs another.`,
    );
  }
  // The API limits a route's rules, matches and backends, and a policy may limit more.
  const writes = held.divert(workload, { percent: 1, twins, header });
  const changes = writes.flatMap((write) => (write.verb === 'patch' ? write.operations : []));
  try {
    await client.patch(
      route,
      changes.filter(({ op }) => op !== 'test'),
      { dryRun: true },
    );
  } catch (error) {
    if (!hasStatus(error, 400, 403, 422)) throw error;
    throw new Refusal('Rejected', `The cluster rejects the change to ${titleOf(route)}: ${error.message}`);
  }
  const named = header ? rules.flatMap(({ name }) => name ?? []) : [];
  return named.map(
    (name) =>
      `a policy that is attached to the rule "${name}" of ${titleOf(route)} by name does not cover requests with the header`,
  );
}

function accepted(client: Client, found: HttpRoute): Promise<HttpRoute> {
  const address = addressOf('HTTPRoute', found.metadata.namespace, nameOf(found));
  let isRejected = false;
  const look = async (attempt: number): Promise<HttpRoute> => {
    const route = (attempt > 1 && (await client.get(address))) || found;
    const objection = objectionTo(route);
    if (!objection) return route;
    isRejected = objection.isRejected;
    throw new Refusal(
      'RouteNotAccepted',
      `${titleOf(route)} is not accepted: ${objection.text}. Its weights would move no traffic.`,
    );
  };
  return pRetry(look, { ...FOR_AN_ANSWER, shouldRetry: ({ error }) => error instanceof Refusal && !isRejected });
}
