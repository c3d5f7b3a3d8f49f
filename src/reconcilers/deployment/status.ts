import { klona } from 'klona/json';
import { observe } from '../../apply/borrowed.js';
import type { Snapshot } from '../../kube/cache.js';
import type { Deployment, Pod, ReplicaSet } from '../../kube/kinds.js';
import { isDeleted, nameOf } from '../../kube/objects.js';
import { CHANGE_CAUSE, imagesOf } from '../../kube/pod-template.js';
import { isReady } from '../../kube/pods.js';
import type { RecordEntry } from '../../model/reconciler.js';
import { combinedShare, divertedBy } from '../../routers/route-set.js';
import type { Route, RouterMemory } from '../../routers/router.js';
import { previewOf } from '../../services/preview.js';
import { pinOf, servicesFor } from '../../services/services.js';
import { lastReleaseOf } from '../workload/annotations.js';
import {
  describePod,
  isBroughtBy,
  type RevisionStatus,
  serviceStatus,
  servingAmong,
  shareAmong,
  summaryOf,
  type WorkloadStatus,
} from '../workload/status.js';
import { candidateOf, isScaledUp, podsOf, revisionOf, revisionsOf, revisionWith } from './revisions.js';
import type { Saved } from './state.js';

export function routingOf(release: RecordEntry | undefined): RouterMemory | undefined {
  return release?.role ? undefined : (release?.memory as Saved | undefined)?.routing;
}

/** The stock `view` role may not read routes. The record then says what they were last set to. */
function divertedShare(routes: Route[] | undefined, routing: RouterMemory | undefined): number {
  if (!routing) return 0;
  return routes ? divertedBy(routes, routing) : (!routing.isWithdrawing && routing.percent) || 0;
}

/** The record has the size that the last run saw, and someone may have scaled the Deployment since. */
function wantedReplicas({ spec }: Deployment, saved: Saved): number {
  const replicas = klona(saved.replicas);
  observe(replicas, spec.replicas);
  return replicas.own;
}

/** `release` is what a release under way knows of the Deployment. */
export function statusOf(
  deployment: Deployment,
  snapshot: Snapshot,
  release?: RecordEntry,
  routes?: Route[],
): WorkloadStatus {
  const podsIn = (replicaSet: ReplicaSet): Pod[] => podsOf(replicaSet, snapshot.Pod ?? []);
  const owned = revisionsOf(deployment, snapshot.ReplicaSet ?? []);
  const current = revisionWith(deployment.spec.template, owned);
  const candidate = candidateOf(deployment, snapshot.ReplicaSet ?? []);
  const shown = [
    ...(candidate ? [candidate] : []),
    ...owned.filter((each) => each === current || isScaledUp(each) || podsIn(each).length > 0),
  ];

  const own = servicesFor(snapshot.Service ?? [], deployment.spec.template.metadata.labels);
  const preview = previewOf(deployment, snapshot.Service);
  const pods = shown.flatMap(podsIn);
  const serving = servingAmong(pods, own.find(pinOf) ?? own[0]);
  const diverted = candidate ? divertedShare(routes, routingOf(release)) : 0;
  const share = (replicaSet: ReplicaSet): number => {
    const ofPods = shareAmong(serving, podsIn(replicaSet));
    return replicaSet === candidate
      ? combinedShare(diverted, ofPods)
      : Math.round(((100 - diverted) * ofPods) / 10) / 10;
  };

  const revisions = shown.map(
    (each): RevisionStatus => ({
      name: nameOf(each),
      revision: each === candidate ? null : (revisionOf(each) ?? null),
      role: each === candidate ? 'candidate' : each === current ? 'current' : 'old',
      isNew: isBroughtBy(release, nameOf(deployment), each.spec.template),
      cause: each.metadata.annotations?.[CHANGE_CAUSE] ?? null,
      images: imagesOf(each.spec.template),
      replicas: each.spec.replicas,
      readyPods: podsIn(each).filter(isReady).length,
      share: share(each),
      pods: podsIn(each).map(describePod),
    }),
  );
  return {
    ...summaryOf(deployment, pods, {
      revision: revisionOf(current),
      previousRevision: release?.previousRevision ?? revisionOf(owned.find((each) => each !== current)),
      actualWeight: release ? (revisions.find(({ isNew }) => isNew)?.share ?? 0) : null,
      preview,
      replicas:
        release && !release.role ? wantedReplicas(deployment, release.memory as Saved) : deployment.spec.replicas,
    }),
    // As in the list of its pods, one that has ended counts until it is gone.
    stoppingPods: pods.filter(isDeleted).map(nameOf),
    paused: deployment.spec.paused ?? false,
    lastRelease: lastReleaseOf(deployment) ?? null,
    revisions,
    services: [...own, ...(preview ? [preview] : [])].map((service) =>
      serviceStatus(service, shown, podsIn, service !== preview && pinOf(service) !== undefined),
    ),
  };
}
