import type { V1SubjectRulesReviewStatus } from '@kubernetes/client-node';
import { apiPath, type Client } from './client.js';
import { ignoring } from './errors.js';
import { type Kind, RESOURCES, type Resource } from './kinds.js';
import { groupOf } from './objects.js';

export type Permissions = Partial<Record<Kind, string[]>>;

export interface Need {
  resource: Resource;
  verbs: string[];
  /** Left out, it is that of the object for which the permission is needed. */
  namespace?: string;
  /** It is needed only for the objects of these names. */
  names?: string[];
}

/** A WebSocket is opened with a GET, and newer servers ask for `create` as well. */
export const FORWARDING: Need = {
  resource: { apiVersion: 'v1', plural: 'pods/portforward' },
  verbs: ['get', 'create'],
};

export function needsOf(permissions: Permissions): Need[] {
  return Object.entries(permissions).map(([kind, verbs]) => ({ resource: RESOURCES[kind as Kind], verbs }));
}

/** Each missing right, as in `patch deployments.apps`. The needs are all of this namespace. */
export async function missingPermissions(client: Client, namespace: string, needs: Need[]): Promise<string[]> {
  const review = await ask<Partial<V1SubjectRulesReviewStatus>>(client, 'SelfSubjectRulesReview', { namespace });
  const allows = (list: string[] | undefined, value: string): boolean =>
    list?.some((each) => each === '*' || each === value) ?? false;
  const wanted = new Map(
    needs.flatMap(({ resource: { apiVersion, plural: resource, isClusterWide }, verbs, names }) => {
      const group = groupOf(apiVersion);
      const where = { group, resource, name: names?.[0], namespace: isClusterWide ? undefined : namespace };
      return verbs.map((verb) => [`${verb} ${resource}${group && '.'}${group}`, { ...where, verb }] as const);
    }),
  );
  const checks = [...wanted].map(async ([right, resourceAttributes]) => {
    const { verb, group, resource } = resourceAttributes;
    const isListed = review?.resourceRules?.some(
      (rule) => allows(rule.verbs, verb) && allows(rule.apiGroups, group) && allows(rule.resources, resource),
    );
    if (isListed && resourceAttributes.namespace) return [];
    // The list leaves out what a cloud's own authorizer grants, and does not say what holds cluster-wide.
    const answer = await ask<{ allowed: boolean }>(client, 'SelfSubjectAccessReview', { resourceAttributes });
    return answer?.allowed === false ? [right] : [];
  });
  return (await Promise.all(checks)).flat();
}

async function ask<Status>(client: Client, kind: string, spec: object): Promise<Status | undefined> {
  const body = { apiVersion: 'authorization.k8s.io/v1', kind, spec };
  const path = `${apiPath(body.apiVersion)}/${kind.toLowerCase()}s`;
  return (await client.call<{ status: Status }>({ method: 'POST', path, body }).catch(ignoring(403, 404)))?.status;
}
