import pRetry from 'p-retry';
import { denialOf } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import { ignoring } from '../../kube/errors.js';
import { type AnyObject, type HttpRoute, RESOURCES } from '../../kube/kinds.js';
import { titleOf } from '../../kube/objects.js';
import { needsOf } from '../../kube/permissions.js';
import { Refusal } from '../../refusal.js';
import type { Router, Routing } from '../router.js';
import { objectionTo } from './acceptance.js';
import { HeldRoute, operationsOf } from './held-route.js';
import { asksFor } from './rules.js';

const NAME = /^(?:httproutes?\/)?([a-z\d](?:[a-z\d.-]{0,251}[a-z\d])?)$/;
/** A pipeline may have applied the route a moment ago. */
const FOR_AN_ANSWER = { retries: 3, minTimeout: 500 };

export const httpRoutes: Router<HeldRoute> = {
  kind: 'HTTPRoute',
  resource: RESOURCES.HTTPRoute,
  help: { takes: 'Gateway API HTTPRoute', expects: "an HTTPRoute in the workload's namespace" },
  borrowedField: 'rules',
  needs: needsOf({ HTTPRoute: ['get', 'list', 'watch', 'patch'] }),
  parse: (text) => NAME.exec(text)?.[1],
  watchSpecs: ([name, ...more], namespace) => [
    { kind: 'HTTPRoute', namespace, name: more.length === 0 ? name : undefined },
  ],
  routesIn: ({ HTTPRoute = [] }) => HTTPRoute.map((each) => new HeldRoute(each)),
  check,

  async list(reader, namespace): Promise<HeldRoute[]> {
    const all = await reader.list('HTTPRoute', namespace).catch(ignoring(404));
    if (all) return all.map((each) => new HeldRoute(each));
    throw new Refusal('RouteNotFound', 'This cluster has no Gateway API (HTTPRoute v1), which --route needs.');
  },
};

async function check(client: Client, found: HeldRoute, workload: string, routing: Routing): Promise<string[]> {
  const route = await accepted(client, found.object);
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
  const operations = writes.flatMap(operationsOf).filter(({ op }) => op !== 'test');
  const denial = await denialOf(client, { verb: 'patch', object: route, operations });
  if (denial) throw new Refusal('Rejected', `The cluster rejects the change to ${titleOf(route)}: ${denial}`);
  const named = header ? rules.flatMap(({ name }) => name ?? []) : [];
  return named.map(
    (name) =>
      `a policy that is attached to the rule "${name}" of ${titleOf(route)} by name does not cover requests with the header`,
  );
}

function accepted(client: Client, found: HttpRoute): Promise<HttpRoute> {
  let isRejected = false;
  const look = async (attempt: number): Promise<HttpRoute> => {
    const route = (attempt > 1 && ((await client.get(found as AnyObject)) as HttpRoute | undefined)) || found;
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
