import type { Address, AnyObject, Resource, Service } from '../../kube/kinds.js';
import { derivedName, shortHash } from '../../kube/marks.js';
import { nameOf, referenceTo } from '../../kube/objects.js';
import type { Write } from '../../kube/writes.js';

const GROUP = 'gateway.networking.k8s.io';
/** `v1` is served only since release 1.5 of the Gateway API. */
export const REFERENCE_GRANTS: Resource = { apiVersion: `${GROUP}/v1beta1`, plural: 'referencegrants' };

export function grantName({ kind, metadata }: Address, canary: string): string {
  return derivedName(canary, shortHash(`${kind} ${metadata.namespace}`));
}

/**
 * Lets the routes of this one's kind and namespace point at a canary Service, since the user's own grant may name only
 * their Service. The canary Service owns it, so it goes with that even if the route or the record is lost.
 */
export function granting(route: Address, canary: Address | Service): Write {
  const { namespace, name } = canary.metadata;
  const marks = 'spec' in canary && { labels: canary.metadata.labels, ownerReferences: [referenceTo(canary)] };
  const object = {
    apiVersion: REFERENCE_GRANTS.apiVersion,
    kind: 'ReferenceGrant',
    metadata: { name: grantName(route, name), namespace, ...marks },
    spec: {
      from: [{ group: GROUP, kind: route.kind, namespace: route.metadata.namespace }],
      to: [{ group: '', kind: 'Service', name }],
    },
  };
  return { verb: 'create', object, resource: REFERENCE_GRANTS, movesTraffic: true };
}

export function revoking(route: Address, canary: Service, grants: readonly AnyObject[]): Write[] {
  return grants
    .filter((grant) => nameOf(grant) === grantName(route, nameOf(canary)))
    .map((object) => ({ verb: 'delete', object, resource: REFERENCE_GRANTS, movesTraffic: true }));
}
