import type { ClusterReader } from '../../apply/cluster-reader.js';
import { ignoring } from '../../kube/errors.js';
import type { AnyObject, Resource } from '../../kube/kinds.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import { Refusal } from '../../refusal.js';
import type { Routing } from '../router.js';
import { CLASS_ANNOTATION, INGRESSES, type Ingress, isCanary, isOn, NGINX, pathsOf } from './canary-ingress.js';

type IngressClass = AnyObject & { spec: { controller?: string } };

const CLASSES: Resource = { apiVersion: INGRESSES.apiVersion, plural: 'ingressclasses', isClusterWide: true };
/** Traefik answers to it too. A second installation adds a word, as in `k8s.io/internal-ingress-nginx`. */
const INGRESS_NGINX = /^k8s\.io\/([\w.-]+-)?ingress-nginx(-[\w.-]+)?$/;
/** ingress-nginx ignores a canary's header that has other characters. */
const HEADER_TEXT = /^[\w./~-]+$/;

/** A class's name proves nothing: F5's controller is usually called `nginx` too, and knows no canaries. */
export async function checkClass(reader: ClusterReader, ingress: Ingress): Promise<void> {
  const listed = await reader.list('IngressClass', '', CLASSES).catch(ignoring(403));
  const doubt = listed
    ? doubtAbout(ingress, listed as IngressClass[])
    : 'this account may not list ingressclasses, so its controller is unknown';
  if (!doubt) return;
  throw new Refusal(
    'UnknownIngressClass',
    `${titleOf(ingress)} may not follow the canary annotations of ingress-nginx: ${doubt}. A controller that ignores them could send the new version any share. If yours follows them, pass --trust-route.`,
  );
}

function doubtAbout({ spec, metadata }: Ingress, classes: IngressClass[]): string | undefined {
  const name = spec.ingressClassName ?? metadata.annotations?.[CLASS_ANNOTATION];
  const isDefault = (each: IngressClass): boolean =>
    each.metadata.annotations?.['ingressclass.kubernetes.io/is-default-class'] === 'true';
  const found = classes.filter((each) => (name ? nameOf(each) === name : isDefault(each)));
  if (found.length === 0) return name ? `there is no IngressClass "${name}"` : 'it has no class';
  const other = found.find((each) => !INGRESS_NGINX.test(each.spec.controller ?? ''));
  return other && `its class "${nameOf(other)}" belongs to ${other.spec.controller}`;
}

/** Refuses an Ingress for which a canary would have no effect. Returns warnings. */
export function checkIngress(ingress: Ingress, all: Ingress[], { twins, header, routes }: Routing): string[] {
  const title = titleOf(ingress);
  if (header && !(HEADER_TEXT.test(header.name) && HEADER_TEXT.test(header.value)))
    throw new Refusal('InvalidOption', `For ${title}, --route-header may hold only letters, digits and - _ . ~ /`);
  if (isOn(ingress, 'ssl-passthrough'))
    throw new Refusal('RouteMismatch', `${title} passes TLS through, so its controller cannot share out requests.`);

  // The controller ties a canary to the Service, whichever Ingress a request comes by, and follows only one.
  const placesIn = (each: Ingress): string[] =>
    pathsOf(each).flatMap(({ place, service }) => (Object.hasOwn(twins, service) ? place : []));
  const sharing = all.filter((each) => !isCanary(each) && placesIn(each).length > 0);
  const places = sharing.flatMap(placesIn);
  const rival = all.filter(isCanary).find((each) => pathsOf(each).some(({ place }) => places.includes(place)));
  if (rival)
    throw new Refusal('RouteMismatch', `${title} already has a canary, ${titleOf(rival)}, and can have only one.`);

  const unnamed = sharing.map(titleOf).filter((each) => !routes.includes(each));
  const isSticky = ingress.metadata.annotations?.[`${NGINX}affinity`] === 'cookie';
  return [
    ...unnamed.map((other) => `${other} points at the same Service as ${title}, so its requests are shared out too`),
    ...(isSticky ? [`${title} keeps each session on its pod, so the share is one of new sessions`] : []),
  ];
}
