import type { V1Condition } from '@kubernetes/client-node';
import type { Metadata, Resource } from '../../kube/kinds.js';

export const HTTP_ROUTES: Resource = { apiVersion: 'gateway.networking.k8s.io/v1', plural: 'httproutes' };

/** Of the Gateway API, which client-node has no types for. Fields that are not named here travel along. */
export type HttpRoute = {
  apiVersion?: string;
  kind: 'HTTPRoute';
  metadata: Metadata;
  spec: { parentRefs?: RouteParent[]; rules?: RouteRule[] };
  status?: { parents?: { parentRef: RouteParent; conditions?: Condition[] }[] };
};
type Reference = { group?: string; kind?: string; namespace?: string; name: string; port?: number };
export type RouteParent = Reference & { sectionName?: string };
export type RouteBackend = Reference & { weight?: number };
export type RouteRule = {
  name?: string;
  matches?: { headers?: { type?: string; name: string; value: string }[] }[];
  backendRefs?: RouteBackend[];
};
export type Condition = Pick<V1Condition, 'type' | 'status'> & Partial<Omit<V1Condition, 'lastTransitionTime'>>;
