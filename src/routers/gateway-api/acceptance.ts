import pRetry from 'p-retry';
import type { Client } from '../../kube/client.js';
import type { GatewayRoute, RouteCondition, RouteParent } from '../../kube/kinds.js';
import { Refusal } from '../../refusal.js';
import type { Objection } from '../router.js';

/** A pipeline may have applied the route a moment ago. */
const FOR_AN_ANSWER = { retries: 3, minTimeout: 500 };

/** Resolves to the route once it is in force, and refuses one that is not about to be. */
export function accepted(client: Client, found: GatewayRoute, title: string): Promise<GatewayRoute> {
  let isRejected = false;
  const look = async (attempt: number): Promise<GatewayRoute> => {
    const route = (attempt > 1 && ((await client.get(found)) as GatewayRoute | undefined)) || found;
    const objection = objectionTo(route);
    if (!objection) return route;
    isRejected = objection.isRejected;
    throw new Refusal(
      'RouteNotAccepted',
      `${title} is not accepted: ${objection.text}. Its weights would move no traffic.`,
    );
  };
  return pRetry(look, { ...FOR_AN_ANSWER, shouldRetry: ({ error }) => error instanceof Refusal && !isRejected });
}

/** Nothing once every parent has accepted the route's last change, and found all its backends. */
export function objectionTo(route: GatewayRoute): Objection | undefined {
  const { parentRefs = [] } = route.spec;
  if (parentRefs.length === 0) return { isRejected: true, text: 'it has no parentRefs' };
  const objections = parentRefs.flatMap((parent): Objection[] => {
    const title = `${(parent.kind ?? 'Gateway').toLowerCase()}/${parent.name}`;
    const answers = answersOf(route, parent).filter((conditions) => isCurrent(route, conditions));
    const faults = answers.map((conditions) => conditions.find(isFault));
    if (answers.some((conditions, index) => isAccepted(conditions) && !faults[index])) return [];
    const fault = faults.find(Boolean);
    if (!fault) return [{ isRejected: false, text: `${title} has not answered` }];
    return [{ isRejected: true, text: `${title} says ${[fault.reason, fault.message].filter(Boolean).join(': ')}` }];
  });
  return objections.find(({ isRejected }) => isRejected) ?? objections[0];
}

/** Whether a gateway that accepted an earlier state of the route may still be serving that one. */
export function isAwaited(route: GatewayRoute): boolean {
  return (route.spec.parentRefs ?? []).some((parent) => {
    const answers = answersOf(route, parent);
    return answers.some(isAccepted) && !answers.some((conditions) => isCurrent(route, conditions));
  });
}

function answersOf({ metadata, status }: GatewayRoute, parent: RouteParent): RouteCondition[][] {
  const keyOf = ({ kind = 'Gateway', namespace = metadata.namespace, name }: RouteParent): string =>
    `${kind}/${namespace}/${name}`;
  const isSame = (other: RouteParent): boolean =>
    keyOf(other) === keyOf(parent) &&
    (parent.sectionName === undefined || (other.sectionName ?? parent.sectionName) === parent.sectionName);
  return (status?.parents ?? []).filter(({ parentRef }) => isSame(parentRef)).map(({ conditions = [] }) => conditions);
}

function isCurrent({ metadata: { generation = 0 } }: GatewayRoute, conditions: RouteCondition[]): boolean {
  return conditions.some(({ type, observedGeneration = generation }) => {
    return type === 'Accepted' && observedGeneration >= generation;
  });
}

function isAccepted(conditions: RouteCondition[]): boolean {
  return conditions.some(({ type, status }) => type === 'Accepted' && status === 'True');
}

/** `PartiallyInvalid` is a gateway that has dropped some rules, which may be ours. */
function isFault({ type, status }: RouteCondition): boolean {
  return status === { Accepted: 'False', ResolvedRefs: 'False', PartiallyInvalid: 'True' }[type];
}
