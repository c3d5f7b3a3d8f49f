import type { Client } from './client.js';
import { ignoring } from './errors.js';
import { type Kind, RESOURCES } from './objects.js';

export type Rights = Partial<Record<Kind, string[]>>;

interface Rule {
  verbs: string[];
  apiGroups?: string[];
  resources?: string[];
}

const REVIEWS = '/apis/authorization.k8s.io/v1';

/** Each missing right, as in `patch deployments.apps`. */
export async function missingRights(client: Client, namespace: string, needed: Rights): Promise<string[]> {
  const review = await ask<{ resourceRules?: Rule[] }>(client, 'SelfSubjectRulesReview', { namespace });
  const allows = (list: string[] | undefined, value: string): boolean =>
    list?.some((each) => each === '*' || each === value) ?? false;
  const checks = Object.entries(needed).flatMap(([kind, verbs]) => {
    const { apiVersion, plural: resource } = RESOURCES[kind as Kind];
    const group = apiVersion.split('/').at(-2) ?? '';
    return verbs.map(async (verb) => {
      const isListed = review?.resourceRules?.some(
        (rule) => allows(rule.verbs, verb) && allows(rule.apiGroups, group) && allows(rule.resources, resource),
      );
      if (isListed) return [];
      // The list leaves out what a cloud's own authorizer grants.
      const resourceAttributes = { namespace, verb, group, resource };
      const answer = await ask<{ allowed: boolean }>(client, 'SelfSubjectAccessReview', { resourceAttributes });
      return answer?.allowed === false ? [`${verb} ${resource}${group && '.'}${group}`] : [];
    });
  });
  return (await Promise.all(checks)).flat();
}

async function ask<Status>(client: Client, kind: string, spec: object): Promise<Status | undefined> {
  const body = { apiVersion: 'authorization.k8s.io/v1', kind, spec };
  const answer = client.call<{ status: Status }>({ method: 'POST', path: `${REVIEWS}/${kind.toLowerCase()}s`, body });
  return (await answer.catch(ignoring(403, 404)))?.status;
}
