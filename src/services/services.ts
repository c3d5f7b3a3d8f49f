import { z } from 'zod';
import type { Snapshot } from '../kube/cache.js';
import type { EndpointSlice, Labels, ManagedFields, Pod, Service } from '../kube/kinds.js';
import { HASH_LABEL, HELD_ANNOTATION, RELEASE_LABEL } from '../kube/marks.js';
import { nameOf, titleOf } from '../kube/objects.js';
import { isReady } from '../kube/pods.js';
import { matches } from '../kube/selectors.js';
import type { WatchSpec } from '../kube/watch.js';
import { edit, returnFields, type Write } from '../kube/writes.js';
import { waitFor } from '../model/reconcile-context.js';
import type { Waiting } from '../model/reconciler.js';
import { opaque } from '../model/stored.js';

export const SLICE_OWNER_LABEL = 'kubernetes.io/service-name';

/** What a record keeps of a Service that a release may change. The release creates one that is new. */
export const recordedServiceSchema = z.object({
  name: z.string(),
  isNew: z.boolean().optional(),
  managedFields: z.array(opaque<ManagedFields>()).optional(),
});
type RecordedService = z.infer<typeof recordedServiceSchema>;

export function slicesOf(services: string[], namespace: string): WatchSpec {
  return {
    kind: 'EndpointSlice',
    namespace,
    labels: { matchExpressions: [{ key: SLICE_OWNER_LABEL, operator: 'In', values: services }] },
  };
}

/** A Service without a selector selects nothing: someone else writes its endpoints. */
export function selects(service: Service, labels: Labels | undefined, selector = service.spec.selector ?? {}): boolean {
  return (
    service.spec.type !== 'ExternalName' &&
    Object.keys(selector).length > 0 &&
    matches({ matchLabels: selector }, labels)
  );
}

/** The user's Services that would select pods with these labels, were they not pinned. */
export function servicesFor(services: readonly Service[], labels: Labels): Service[] {
  return services.filter((service) => !isPreview(service) && selects(service, labels, unpinnedSelector(service)));
}

/** Such a Service sends requests to every pod that has an address, also while it starts or stops. */
export function publishesUnready(service: Service): boolean {
  return service.spec.publishNotReadyAddresses === true;
}

/** For Services that select pods while they start and stop. */
export function unreadyWarnings(services: Service[]): string[] {
  return services
    .filter(publishesUnready)
    .map((each) => `${titleOf(each)} has publishNotReadyAddresses, so pods get its traffic while they start and stop`);
}

export function isHeadless(service: Service): boolean {
  return service.spec.clusterIP === 'None';
}

export function isPreview(service: Service): boolean {
  return service.metadata.labels?.[RELEASE_LABEL] !== undefined;
}

export function unpinnedSelector(service: Service): Labels {
  const { [HASH_LABEL]: _, ...selector } = service.spec.selector ?? {};
  return selector;
}

/** The one revision that the Service is narrowed to, if any. */
export function pinOf(service: Service): string | undefined {
  return service.spec.selector?.[HASH_LABEL];
}

/** `note` tells whoever finds the Service like this what holds it. */
export function pin(service: Service, hash: string, note: string): Write[] {
  const selector = { ...service.spec.selector, [HASH_LABEL]: hash };
  return edit(service, ({ spec }) => Object.assign(spec, { selector }), { [HELD_ANNOTATION]: note });
}

export function unpin(service: Service): Write[] {
  return edit(service, ({ spec }) => delete spec.selector?.[HASH_LABEL], { [HELD_ANNOTATION]: undefined });
}

/** The uids of the pods that proxies send this Service's new connections to. */
export function endpointsOf(service: Service, slices: readonly EndpointSlice[]): Set<string | undefined> {
  const endpoints = slices
    .filter((slice) => slice.metadata.labels?.[SLICE_OWNER_LABEL] === service.metadata.name)
    .flatMap((slice) => slice.endpoints ?? [])
    // Under publishNotReadyAddresses this holds for pods that start or stop too, and they do get requests.
    .filter(({ conditions }) => conditions?.ready ?? true);
  return new Set(endpoints.map((endpoint) => endpoint.targetRef?.uid));
}

/** Whether the EndpointSlices have caught up with the Service's selector, as far as these pods go. */
export function endpointsAgree(service: Service, slices: readonly EndpointSlice[], pods: readonly Pod[]): boolean {
  const listed = endpointsOf(service, slices);
  return pods.every((pod) =>
    selects(service, pod.metadata.labels)
      ? !isReady(pod) || listed.has(pod.metadata.uid)
      : !listed.has(pod.metadata.uid),
  );
}

export function awaitEndpoints(
  services: Service[],
  { EndpointSlice = [] }: Snapshot,
  pods: Pod[],
  why: string,
): Waiting | undefined {
  const behind = services.find((service) => !endpointsAgree(service, EndpointSlice, pods));
  if (!behind) return undefined;
  const message = `the EndpointSlices of ${titleOf(behind)} do not follow its pods`;
  return waitFor('controller', why, { reason: 'EndpointsStale', message });
}

/** A Service is new if it is not among the `existing` ones. */
export function recordService(service: Service, existing: Service[]): RecordedService & { isNew: boolean } {
  const stored = existing.find((each) => nameOf(each) === nameOf(service));
  return { name: nameOf(service), isNew: !stored, managedFields: (stored ?? service).metadata.managedFields };
}

export function returnServiceFields(recorded: RecordedService[], services: Service[]): Write[] {
  return services.flatMap((each) =>
    returnFields(each, recorded.find(({ name }) => name === nameOf(each))?.managedFields),
  );
}
