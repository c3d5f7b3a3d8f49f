import type { V1HTTPIngressPath, V1IngressSpec } from '@kubernetes/client-node';
import type { AnyObject, Labels, Resource } from '../../kube/kinds.js';
import type { CanaryServices, Diversion } from '../router.js';

export type Ingress = AnyObject & { spec: V1IngressSpec };

export const INGRESSES: Resource = { apiVersion: 'networking.k8s.io/v1', plural: 'ingresses' };
export const NGINX = 'nginx.ingress.kubernetes.io/';
/** What Ingresses had before `ingressClassName`. */
export const CLASS_ANNOTATION = 'kubernetes.io/ingress.class';

/** These choose a backend's pod, and so are read from the canary Ingress. The controller takes the rest from the main one. */
const OF_THE_BACKEND = /^nginx\.ingress\.kubernetes\.io\/(load-balance|upstream-hash-by.*|service-upstream)$/;

/** Reads an annotation as Go's `ParseBool` does. */
export function isOn({ metadata }: Ingress, annotation: string): boolean {
  return /^(1|t|true)$/i.test(metadata.annotations?.[NGINX + annotation] ?? '');
}

export function isCanary(ingress: Ingress): boolean {
  return isOn(ingress, 'canary');
}

/** A default backend is left out, since controllers do not agree on what a canary does to it. */
export function pathsOf({ spec }: Pick<Ingress, 'spec'>): { place: string; service: string }[] {
  return (spec.rules ?? []).flatMap(({ host = '', http }) =>
    (http?.paths ?? []).map(({ path = '', backend }) => ({ place: host + path, service: backend.service?.name ?? '' })),
  );
}

/** The paths that point at the Services, pointed at their canary Services. TLS is the main Ingress's business. */
export function canarySpec(
  { spec: { ingressClassName, rules = [] } }: Ingress,
  canaries: CanaryServices,
): V1IngressSpec {
  const diverted = ({ backend: { service }, ...path }: V1HTTPIngressPath): V1HTTPIngressPath[] => {
    const name = Object.entries(canaries).find(([own]) => own === service?.name)?.[1];
    return name ? [{ ...path, backend: { service: { ...service, name } } }] : [];
  };
  return {
    ...(ingressClassName && { ingressClassName }),
    rules: rules
      .map((rule) => ({ ...rule, http: { paths: rule.http?.paths.flatMap(diverted) ?? [] } }))
      .filter(({ http }) => http.paths.length > 0),
  };
}

export function weightAnnotations({ percent, header }: Diversion): Labels {
  return {
    [`${NGINX}canary`]: 'true',
    [`${NGINX}canary-weight`]: String(percent),
    ...(header && { [`${NGINX}canary-by-header`]: header.name, [`${NGINX}canary-by-header-value`]: header.value }),
  };
}

export function inheritedAnnotations({ metadata: { annotations = {} } }: Ingress): Labels {
  const isInherited = ([key]: [string, string]): boolean => key === CLASS_ANNOTATION || OF_THE_BACKEND.test(key);
  return Object.fromEntries(Object.entries(annotations).filter(isInherited));
}
