import { updateHistories } from '../../health/pod-history.js';
import type { Verdict } from '../../health/verdict.js';
import type { Deployment, Pod, ReplicaSet, Service } from '../../kube/kinds.js';
import { HASH_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import { controllerOf, isDeleted, isObserved } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isLive, isReady, isStopping } from '../../kube/pods.js';
import { type ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import type { Observed, ReleaseFacts, Waiting } from '../../model/reconciler.js';
import { type Room, roomForShift } from '../../model/weights.js';
import { RouteSet } from '../../routers/route-set.js';
import { type Exposure, updateExposure } from '../../services/drain.js';
import { isPreview } from '../../services/services.js';
import { controllerBehind, hasPassed, judgePods, type WorkloadView } from '../workload/view.js';
import { isScaledUp, mostReady, podsOf, refusalOf, revisionsOf, revisionWith } from './revisions.js';
import type { DeploymentMemory, Saved, Seen, Spec } from './state.js';

export const CONTROLLER_BEHIND = controllerBehind('the Deployment');

/** One Deployment and what belongs to it at one moment, as the moves want to read it. */
export class View implements WorkloadView {
  readonly saved: Saved;
  readonly seen: Seen;
  readonly revisions: ReplicaSet[];
  readonly candidate?: ReplicaSet;
  /** The ReplicaSet of the new version: the candidate, or else the one that the controller made. */
  readonly newSet?: ReplicaSet;
  /** Every other revision, those without pods included. */
  readonly oldSets: ReplicaSet[];
  readonly pods: Pod[];
  /** Pods of this release that no ReplicaSet keeps: those that drain, and the pull check. */
  readonly orphans: Pod[];
  /** The same with those that are stopping. */
  readonly detached: Pod[];
  /** All Services that may send the pods traffic, and those among them that we pin. */
  readonly services: Service[];
  readonly switched: Service[];
  /** Without routes, the Services select both versions, and the share is the ratio of pods. */
  readonly routes?: RouteSet;

  constructor(
    readonly spec: Spec,
    readonly release: ReleaseFacts,
    readonly deployment: Deployment,
    readonly observed: Observed,
    memory: DeploymentMemory,
    readonly ctx: ReconcileContext,
  ) {
    this.saved = memory.saved;
    const replicaSets = observed.ReplicaSet ?? [];
    this.revisions = revisionsOf(deployment, replicaSets);
    this.candidate =
      spec.candidate && replicaSets.find((each) => each.metadata.name === spec.candidate?.name && !isDeleted(each));
    this.newSet = spec.candidate
      ? this.candidate
      : (revisionWith(spec.template, this.revisions) ?? this.alteredRevision());
    this.oldSets = this.revisions.filter((each) => each !== this.newSet);

    const owners = new Set([...this.revisions, this.candidate].map((each) => each?.metadata.uid ?? ''));
    const isOrphan = (pod: Pod): boolean => pod.metadata.labels?.[WORKLOAD_LABEL] === deployment.metadata.uid;
    // The pods of a candidate that was deleted outlive it for a moment, and still count.
    const isOurs = (pod: Pod): boolean => {
      const owner = controllerOf(pod);
      return owner !== undefined && (owners.has(owner.uid) || owner.name === spec.candidate?.name);
    };
    this.detached = (observed.Pod ?? []).filter(isOrphan);
    this.orphans = this.detached.filter((pod) => !isDeleted(pod));
    this.pods = (observed.Pod ?? []).filter((pod) => !isOrphan(pod) && isOurs(pod));

    this.routes = routesOf(spec, this.saved, { release, observed, ctx });
    this.services = [
      ...(observed.Service ?? []).filter((service) => !isPreview(service)),
      ...(this.routes?.servicesInUse ?? []),
    ];
    this.switched = switchedServices(spec, observed);
    const world = {
      pods: [...this.pods, ...this.orphans],
      services: this.services,
      slices: observed.EndpointSlice ?? [],
    };
    this.seen = {
      ...memory.seen,
      histories: updateHistories(memory.seen?.histories ?? this.saved.vetted ?? {}, world.pods),
      exposure: updateExposure(memory.seen?.exposure ?? this.assumedExposure(), world, ctx.now),
    };
  }

  /** The size that the user or their autoscaler wants, whatever we have set meanwhile. */
  get replicas(): number {
    return this.saved.replicas.own;
  }

  /** What the latest shift allows. */
  get room(): Room {
    return roomForShift(this.saved.strategy.own, this.saved.limits, this.replicas);
  }

  /** The ReplicaSet of the template that the Deployment has now. */
  get current(): ReplicaSet | undefined {
    return revisionWith(this.deployment.spec.template, this.revisions);
  }

  /** The old ReplicaSet with most ready pods. */
  get mainOldSet(): ReplicaSet | undefined {
    return mostReady(this.oldSets, this.pods);
  }

  get oldPods(): Pod[] {
    return this.oldSets.flatMap((each) => this.podsOf(each));
  }

  get candidatePods(): Pod[] {
    return this.pods.filter((pod) => controllerOf(pod)?.name === this.spec.candidate?.name);
  }

  /** Whether the template in the Deployment is one that we wrote. */
  get holdsTemplate(): boolean {
    return fingerprint(this.deployment.spec.template) !== this.saved.template.own;
  }

  get workload(): Deployment {
    return this.deployment;
  }

  get newPods(): Pod[] {
    return this.podsOf(this.newSet);
  }

  podsOf(replicaSet: ReplicaSet | undefined): Pod[] {
    return podsOf(replicaSet, this.pods);
  }

  awaitController(): Waiting | undefined {
    const isCurrent = isObserved(this.deployment) && this.revisions.every(isObserved);
    return isCurrent ? undefined : CONTROLLER_BEHIND;
  }

  judge(side: 'new' | 'old', replicaSet: ReplicaSet | undefined, wanted: number, mustStayReady = false): Verdict {
    const others = this.pods.filter((pod) => controllerOf(pod)?.uid !== replicaSet?.metadata.uid);
    return judgePods(this, {
      side,
      wanted,
      tally: replicaSet,
      refusal: this.spec.candidate ? undefined : refusalOf(this.deployment),
      pods: this.podsOf(replicaSet),
      others: {
        serving: others.filter(isReady).length,
        stopping: others.filter(isStopping).length + this.detached.length,
      },
      mustStayReady,
    });
  }

  /** Waits until these revisions want no pods, and every one they had is on its way out. */
  awaitRetired(replicaSets: ReplicaSet[], why = 'stopping the last old pods'): Waiting | undefined {
    const areRetired = replicaSets.every(
      (each) => !isScaledUp(each) && isObserved(each) && !this.podsOf(each).some(isLive),
    );
    return areRetired ? undefined : waitFor('controller', why);
  }

  /** A webhook may store another template than its dry run showed. */
  private alteredRevision(): ReplicaSet | undefined {
    const isOurs = this.holdsTemplate && this.saved.templateGeneration !== undefined && !hasPassed(this, 'taken-back');
    return isOurs ? this.current : undefined;
  }

  /** A process that has just started cannot know when a pod left its Services, and takes it to be now. */
  private assumedExposure(): Exposure {
    const unexposed = new Set(this.saved.staged ? this.candidatePods : []);
    const suspects = [...this.pods, ...this.orphans].filter((pod) => isReady(pod) && !unexposed.has(pod));
    return Object.fromEntries(suspects.map((pod) => [pod.metadata.uid, 'serving']));
  }
}

export function switchedServices(spec: Spec, observed: Observed): Service[] {
  const names = spec.services.filter(({ switched }) => switched).map(({ name }) => name);
  return (observed.Service ?? []).filter((service) => names.includes(service.metadata.name));
}

export function routesOf(
  { routing, candidate, before }: Spec,
  saved: Saved,
  moment: Pick<View, 'release' | 'observed' | 'ctx'>,
): RouteSet | undefined {
  if (!routing || !candidate || !saved.routing) return undefined;
  const newLabels = { [HASH_LABEL]: candidate.hash };
  return new RouteSet(routing, saved.routing, { ...moment, workload: before, newLabels });
}
