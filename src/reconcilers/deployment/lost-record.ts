import { klona } from 'klona/json';
import type { Snapshot } from '../../kube/cache.js';
import type { AnyObject, Deployment, Pod, ReplicaSet, Service } from '../../kube/kinds.js';
import { HASH_LABEL, RELEASE_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import { annotate, isDeleted, isObserved, nameOf, referenceTo, titleOf } from '../../kube/objects.js';
import { CHANGE_CAUSE, fingerprint, withoutHash } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import { remove, returnFields, type Write } from '../../kube/writes.js';
import { ReconcileContext } from '../../model/reconcile-context.js';
import type { ReleaseFacts } from '../../model/reconciler.js';
import type { Settings } from '../../model/settings.js';
import { Refusal } from '../../refusal.js';
import { routesIn, routeWatchSpecs } from '../../routers/registry.js';
import { isPreview, pinOf, servicesFor, unpin } from '../../services/services.js';
import { describeEnding, type Hold, holdOn, lastReleaseOf, releasing, removeHold } from '../workload/annotations.js';
import type { Rescue } from '../workload/driver.js';
import { firstDue } from '../workload/restore.js';
import { completeFinalTemplate } from './commit.js';
import { noteOthersChanges } from './patch.js';
import { restore } from './restore.js';
import { candidateOf, hashOf, mostReady, podsOf, revisionsOf } from './revisions.js';
import { awaitDetachedGone, reapDetached } from './shrinking.js';
import { endStalls } from './stalls.js';
import { type DeploymentMemory, initialMemory, type Spec } from './state.js';
import { View } from './view.js';

export const rescue: Rescue<Deployment> = {
  hold: lostHold,
  watchSpecs: ({ metadata: { name, namespace, uid }, spec }, hold) => [
    { kind: 'Deployment', namespace, name },
    { kind: 'ReplicaSet', namespace, labels: spec.selector },
    { kind: 'Pod', namespace, labels: spec.selector },
    { kind: 'Pod', namespace, labels: { matchLabels: { [WORKLOAD_LABEL]: uid } } },
    { kind: 'Service', namespace },
    { kind: 'EndpointSlice', namespace },
    ...routeWatchSpecs([hold], namespace),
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
  const last = describeEnding({ id }, 'aborted', { before: deployment });
  const giveBack = ({ spec }: Deployment): void => {
    spec.paused = undefined;
    spec.replicas = Math.max(spec.replicas, hold?.replicas ?? 0);
    spec.strategy = hold?.strategy ?? spec.strategy;
  };
  const held = heldServices(deployment, services);
  // Where the Services still have the old pods to themselves, the candidate's must be stopping before they are unpinned.
  const hashes = new Set(revisions.map(hashOf));
  const isCandidatePod = ({ metadata: { labels, generateName } }: Pod): boolean =>
    !hashes.has(labels?.[HASH_LABEL]) && generateName === `${nameOf(deployment)}-${labels?.[HASH_LABEL]}-`;
  if (snapshot.Pod?.filter(isLive).some(isCandidatePod) && held.some((each) => hashes.has(pinOf(each)))) return [];

  const first = firstDue(held.flatMap(unpin), hold ? releasing(deployment, last, giveBack) : []);
  if (first) return first;
  if (!isObserved(deployment)) return [];
  const touched = [
    deployment,
    ...revisions,
    ...servicesFor(services, deployment.spec.template.metadata.labels).filter((each) => !holdOn(each)),
  ];
  const returning = touched.flatMap((object) => returnFields(object));
  return firstDue(revisions.flatMap(removeHold), returning);
}

/**
 * Takes the new pods of a release that has lost its record out of service. The cluster shows enough to rebuild what
 * the record said of them, and then they go as in any rollback, with their drain.
 */
class StrandedRelease {
  private rollback?: { spec: Spec; release: ReleaseFacts; memory: DeploymentMemory };
  private unroutedAt?: number;

  constructor(
    private readonly hold: Hold,
    private readonly settings: Settings,
  ) {}

  /** The next writes: none while it waits, and `undefined` when done. */
  reconcile(deployment: Deployment, snapshot: Snapshot, now: number): Write[] | undefined {
    const routes = routesIn(snapshot, this.hold, deployment.metadata.namespace);
    const unrouting = routes.flatMap((route) => route.free(titleOf(deployment)));
    if (unrouting.length > 0 || routes.some(({ isAwaited }) => isAwaited)) return unrouting;
    this.unroutedAt ??= now;
    const withdrawing = this.withdrawCandidate(deployment, snapshot, now);
    const leftovers = leftoversOf(deployment, snapshot);
    if (withdrawing || leftovers.length === 0) return withdrawing;
    return now - this.unroutedAt < this.settings.drain ? [] : leftovers.map(remove);
  }

  private withdrawCandidate(deployment: Deployment, snapshot: Snapshot, now: number): Write[] | undefined {
    const candidate = candidateOf(deployment, snapshot.ReplicaSet ?? []);
    this.rollback ??= candidate && this.rebuild(deployment, candidate, snapshot);
    if (!this.rollback) return undefined;
    const { spec, release, memory } = this.rollback;
    const ctx = new ReconcileContext(now, memory.stopwatches);
    const view = new View(spec, release, deployment, snapshot, memory, ctx);
    noteOthersChanges(view);
    reapDetached(view);
    const obstacle = restore(view) ?? awaitDetachedGone(view);
    if (obstacle?.state === 'failed') throw new Refusal(obstacle.failure.reason, obstacle.failure.message);
    if (obstacle && ctx.writes.length === 0) endStalls(view);
    this.rollback.memory = { saved: view.saved, seen: view.seen, stopwatches: ctx.stopwatches };
    return obstacle || ctx.writes.length > 0 ? ctx.writes : undefined;
  }

  private rebuild(deployment: Deployment, candidate: ReplicaSet, snapshot: Snapshot): StrandedRelease['rollback'] {
    const { ReplicaSet = [], Pod = [], Service = [] } = snapshot;
    const { spec: live } = deployment;
    const old = mostReady(revisionsOf(deployment, ReplicaSet), Pod);
    const own = holdOn(deployment);
    const before = klona(deployment);
    before.spec.replicas = Math.max(live.replicas, own?.replicas ?? 0);
    before.spec.strategy = own?.strategy ?? live.strategy;
    if (old && fingerprint(candidate.spec.template) === fingerprint(live.template)) {
      before.spec.template = withoutHash(old.spec.template);
      annotate(before, { [CHANGE_CAUSE]: old.metadata.annotations?.[CHANGE_CAUSE] });
    }
    const ready = podsOf(old, Pod).filter(isReady).length + before.spec.replicas - live.replicas;
    const services = servicesFor(Service, live.template.metadata.labels);
    const switched = holdOn(candidate)?.services ?? services.filter(holdOn).map(nameOf);
    const spec: Spec = {
      before,
      serving: old && { replicaSet: old, ready: Math.max(1, ready) },
      template: withoutHash(candidate.spec.template),
      cause: undefined,
      candidate: { name: nameOf(candidate), hash: hashOf(candidate) ?? '' },
      services: services.map((each) => ({ name: nameOf(each), switched: switched.includes(nameOf(each)) })),
      addOnly: false,
      policyKeys: [],
      ...(routesIn(snapshot, this.hold, deployment.metadata.namespace).some((each) => each.usesStoppingPods) && {
        usesStoppingPods: true,
      }),
    };
    const saved = initialMemory(spec);
    saved.replicas.expected = [live.replicas];
    saved.strategy.expected = [live.strategy];
    saved.template.expected = [fingerprint(live.template)];
    if (own) saved.paused.expected = [live.paused ?? false];
    saved.pins = [...new Set(['', ...services.map((each) => pinOf(each) ?? '')])];
    const { id, writesObjects } = this.hold;
    const key = candidate.metadata.labels?.[RELEASE_LABEL] ?? 'lost';
    const release = { id, key, writesObjects, startedAt: '', record: referenceTo(deployment), settings: this.settings };
    return { spec, release, memory: { saved, stopwatches: {} } };
  }
}

/** The pods that were draining, and the Services in front of the new pods. */
function leftoversOf({ metadata: { uid } }: Deployment, { Pod = [], Service = [] }: Snapshot): AnyObject[] {
  return [
    ...Pod.filter((pod) => pod.metadata.labels?.[WORKLOAD_LABEL] === uid && !isDeleted(pod)),
    ...Service.filter((each) => isPreview(each) && each.metadata.ownerReferences?.some((owner) => owner.uid === uid)),
  ];
}
