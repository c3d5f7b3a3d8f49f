import type { Snapshot } from '../../kube/cache.js';
import { HASH_LABEL, HELD_ANNOTATION, LAST_RELEASE_ANNOTATION, WORKLOAD_LABEL } from '../../kube/marks.js';
import { annotate, type Deployment, isObserved, type ReplicaSet, type Service, titleOf } from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { edit, returnFields, type Write } from '../../kube/writes.js';
import { routeWatchSpecs } from '../../routers/registry.js';
import { pinOf, servicesFor, unpin } from '../../services/services.js';
import { describeEnding, type Hold, holdOn, lastReleaseOf, removeHold } from '../workload/annotations.js';
import type { Rescue } from '../workload/driver.js';
import { completeFinalTemplate } from './originals.js';
import { candidateOf, hashOf, revisionsOf } from './revisions.js';
import { StrandedRelease } from './stranded.js';

export const rescue: Rescue<Deployment> = {
  hold: lostHold,
  watchSpecs: ({ metadata: { name, namespace, uid }, spec }, { routes = [] }) => [
    { kind: 'Deployment', namespace, name },
    { kind: 'ReplicaSet', namespace, labels: spec.selector },
    { kind: 'Pod', namespace, labels: spec.selector },
    { kind: 'Pod', namespace, labels: { matchLabels: { [WORKLOAD_LABEL]: uid } } },
    { kind: 'Service', namespace },
    { kind: 'EndpointSlice', namespace },
    ...routeWatchSpecs(routes, namespace),
  ],
  withdrawal: (hold, settings) => new StrandedRelease(hold, settings),
  free: freeingWrites,
};

/** What a release whose record is gone still holds, going by the annotations that it left. */
export function lostHold(
  deployment: Deployment,
  services: readonly Service[],
  replicaSets: readonly ReplicaSet[] = [],
): Hold | undefined {
  const own = holdOn(deployment);
  const isStale = own?.id === lastReleaseOf(deployment)?.id && !deployment.spec.paused;
  const candidate = candidateOf(deployment, replicaSets);
  return (
    (isStale ? undefined : own) ?? heldServices(deployment, services).map(holdOn)[0] ?? (candidate && holdOn(candidate))
  );
}

function heldServices(deployment: Deployment, services: readonly Service[]): Service[] {
  return services.filter((service) => holdOn(service)?.workload === titleOf(deployment));
}

function freeingWrites(deployment: Deployment, snapshot: Snapshot, id: string): Write[] | undefined {
  const services = snapshot.Service ?? [];
  const revisions = revisionsOf(deployment, snapshot.ReplicaSet ?? []);
  const completing = completeFinalTemplate(deployment, revisions);
  if (completing) return completing;
  const hold = holdOn(deployment);
  const releasing = edit(deployment, (draft) => {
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

  const first = [held.flatMap(unpin), releasing].find((writes) => writes.length > 0);
  if (first) return first;
  if (!isObserved(deployment)) return [];
  const touched = [
    deployment,
    ...revisions,
    ...servicesFor(services, deployment.spec.template.metadata.labels).filter((each) => !holdOn(each)),
  ];
  return [revisions.flatMap(removeHold), touched.flatMap((object) => returnFields(object))].find(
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
