import { HASH_LABEL, HELD_ANNOTATION, LAST_RELEASE_ANNOTATION } from '../../kube/marks.js';
import type { Snapshot } from '../../kube/mirror.js';
import { annotate, type Deployment, isObserved, type Service, titleOf } from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { edit, returnFields, type Write } from '../../kube/writes.js';
import { isAwaited } from '../../traffic/gateway/acceptance.js';
import { HeldRoute } from '../../traffic/gateway/held-route.js';
import { pinOf, servicesFor, unpin } from '../../traffic/services.js';
import { describeEnding, type Hold, holdOn, lastReleaseOf } from '../annotations.js';
import type { Rescue } from '../driver.js';
import { removeCopiedHold } from './finish.js';
import { routeInterests } from './interests.js';
import { hashOf, revisionsOf } from './revisions.js';

export const rescue: Rescue<Deployment> = {
  hold: lostHold,
  interests: ({ metadata: { name, namespace }, spec }, { routes = [] }) => [
    { kind: 'Deployment', namespace, name },
    { kind: 'ReplicaSet', namespace, labels: spec.selector },
    { kind: 'Pod', namespace, labels: spec.selector },
    { kind: 'Service', namespace },
    ...routeInterests(routes, namespace),
  ],
  beforeRecordGoes: regrowingWrites,
  free: freeingWrites,
};

/** What a release whose record is gone still holds, going by the annotations that it left. */
export function lostHold(deployment: Deployment, services: readonly Service[]): Hold | undefined {
  const own = holdOn(deployment);
  const isStale = own?.id === lastReleaseOf(deployment)?.id && !deployment.spec.paused;
  return (isStale ? undefined : own) ?? heldServices(deployment, services).map(holdOn)[0];
}

function heldServices(deployment: Deployment, services: readonly Service[]): Service[] {
  return services.filter((service) => holdOn(service)?.workload === titleOf(deployment));
}

function freeRoutes(deployment: Deployment, { HTTPRoute = [] }: Snapshot): Write[] {
  return HTTPRoute.flatMap((route) => new HeldRoute(route).free(titleOf(deployment)));
}

/** The old pods must serve before the deletion of a record takes its candidate away. */
function regrowingWrites(deployment: Deployment, snapshot: Snapshot): Write[] | undefined {
  const hashes = revisionsOf(deployment, snapshot.ReplicaSet ?? []).map(hashOf);
  const replicas = Math.max(deployment.spec.replicas, holdOn(deployment)?.replicas ?? 0);
  const writes = [
    ...freeRoutes(deployment, snapshot),
    ...heldServices(deployment, snapshot.Service ?? [])
      .filter((service) => !hashes.includes(pinOf(service)))
      .flatMap(unpin),
    ...edit(deployment, (draft) => {
      draft.spec.replicas = replicas;
    }),
  ];
  const wasLowered = holdOn(deployment)?.replicas !== undefined;
  const isShort = wasLowered && (deployment.status?.readyReplicas ?? 0) < replicas;
  return writes.length > 0 || isShort || snapshot.HTTPRoute?.some(isAwaited) ? writes : undefined;
}

function freeingWrites(deployment: Deployment, snapshot: Snapshot, id: string): Write[] | undefined {
  const unrouting = freeRoutes(deployment, snapshot);
  if (unrouting.length > 0) return unrouting;
  const services = snapshot.Service ?? [];
  const revisions = revisionsOf(deployment, snapshot.ReplicaSet ?? []);
  const hold = holdOn(deployment);
  const letGo = edit(deployment, (draft) => {
    if (!hold) return;
    draft.spec.paused = undefined;
    draft.spec.replicas = Math.max(draft.spec.replicas, hold.replicas ?? 0);
    draft.spec.strategy = hold.strategy ?? draft.spec.strategy;
    annotate(draft, {
      [HELD_ANNOTATION]: undefined,
      [LAST_RELEASE_ANNOTATION]: describeEnding({ id }, 'aborted', { before: deployment }),
    });
  });
  const held = heldServices(deployment, services);
  // Where the Services still have the old pods to themselves, the candidate's must be stopping before they are unpinned.
  const hashes = new Set(revisions.map(hashOf));
  const isCandidateLive = (snapshot.Pod ?? []).some(
    (pod) => isLive(pod) && isOrphanOf(deployment, pod.metadata, hashes),
  );
  if (isCandidateLive && held.some((service) => hashes.has(pinOf(service)))) return [];

  const first = [held.flatMap(unpin), letGo].find((writes) => writes.length > 0);
  if (first) return first;
  if (!isObserved(deployment)) return [];
  const touched = [
    deployment,
    ...revisions,
    ...servicesFor(services, deployment.spec.template.metadata.labels).filter((each) => !holdOn(each)),
  ];
  return [revisions.flatMap(removeCopiedHold), touched.flatMap((object) => returnFields(object))].find(
    (writes) => writes.length > 0,
  );
}

function isOrphanOf(
  deployment: Deployment,
  { labels, generateName }: Deployment['metadata'],
  hashes: Set<string | undefined>,
): boolean {
  const hash = labels?.[HASH_LABEL];
  return !hashes.has(hash) && generateName === `${deployment.metadata.name}-${hash}-`;
}
