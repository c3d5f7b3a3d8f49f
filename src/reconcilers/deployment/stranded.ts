import type { Snapshot } from '../../kube/cache.js';
import { RELEASE_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import {
  type AnyObject,
  annotate,
  type Deployment,
  isDeleted,
  nameOf,
  type ReplicaSet,
  referenceTo,
  titleOf,
} from '../../kube/objects.js';
import { CHANGE_CAUSE, fingerprint, withoutHash } from '../../kube/pod-template.js';
import { isReady } from '../../kube/pods.js';
import { remove, type Write } from '../../kube/writes.js';
import { ReconcileContext } from '../../model/reconcile-context.js';
import type { ReleaseFacts } from '../../model/reconciler.js';
import type { Settings } from '../../model/settings.js';
import { Refusal } from '../../refusal.js';
import { routesIn } from '../../routers/registry.js';
import { isPreview, pinOf, servicesFor } from '../../services/services.js';
import { type Hold, holdOn } from '../workload/annotations.js';
import { noteOthersChanges } from './patch.js';
import { initialMemory } from './reconciler.js';
import { restore } from './restore.js';
import { candidateOf, hashOf, mostReady, podsOf, revisionsOf } from './revisions.js';
import { awaitDetachedGone, reapDetached } from './shrinking.js';
import { endStalls } from './stalls.js';
import type { DeploymentMemory, Spec } from './state.js';
import { View } from './view.js';

/**
 * Takes the new pods of a release that has lost its record out of service. The cluster shows enough to rebuild what
 * the record said of them, and then they go as in any rollback, with their drain.
 */
export class StrandedRelease {
  private rollback?: { spec: Spec; release: ReleaseFacts; memory: DeploymentMemory };
  private unroutedAt?: number;

  constructor(
    private readonly hold: Hold,
    private readonly settings: Settings,
  ) {}

  /** The next writes: none while it waits, and `undefined` when done. */
  reconcile(deployment: Deployment, snapshot: Snapshot, now: number): Write[] | undefined {
    const routes = routesIn(snapshot);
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
    const before = structuredClone(deployment);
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
