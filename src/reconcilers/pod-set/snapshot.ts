import { klona } from 'klona/json';
import type { Tally } from '../../health/verdict.js';
import type { Snapshot } from '../../kube/cache.js';
import type { ControllerRevision, Pod, PodTemplate, UpdateStrategy } from '../../kube/kinds.js';
import { controllerOf, isDeleted, isObserved, nameOf } from '../../kube/objects.js';
import { CHANGE_CAUSE, fingerprint } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import type { Revision } from '../workload/driver.js';
import { type PodSet, partitionOf, REVISION_LABEL, type SetKind, type Slot } from './kind.js';

/** The revisions and the pods of a StatefulSet or DaemonSet at one moment. A version is a template's fingerprint. */
export class SetSnapshot {
  /** The oldest first. */
  readonly revisions: ControllerRevision[];
  /** That of the workload's template, once the controller has made it. */
  readonly current?: ControllerRevision;
  readonly pods: Pod[];
  readonly slots: Slot[];
  /** Pods that are being scaled away. */
  readonly surplus: Pod[];
  private readonly byHash: Map<string | undefined, ControllerRevision>;

  constructor(
    readonly kind: SetKind,
    readonly workload: PodSet,
    private readonly snapshot: Snapshot,
  ) {
    this.revisions = revisionsOf(workload, snapshot.ControllerRevision);
    this.byHash = new Map(this.revisions.map((each) => [kind.hashOf(each), each]));
    this.current = this.revisionWith(fingerprint(workload.spec.template)) ?? this.updateRevision;
    this.pods = (snapshot.Pod ?? []).filter((pod) => controllerOf(pod)?.uid === workload.metadata.uid);
    this.slots = kind.slotsOf(workload, this.pods);
    const placed = new Set(this.slots.flatMap(({ pods }) => pods));
    this.surplus = this.pods.filter((pod) => !placed.has(pod));
  }

  /** Until this holds, a pod that is deleted may come back from an earlier template, and a new one look old. */
  get isCaughtUp(): boolean {
    const { workload, current } = this;
    const isNamed = !this.kind.hasOrdinals || this.updateRevision !== undefined;
    return (
      isObserved(workload) && isNamed && current !== undefined && current.revision === this.revisions.at(-1)?.revision
    );
  }

  /** How many pods are ready, and not yet for `minReadySeconds`. Only the controller's clock can tell. */
  get notYetAvailable(): number {
    if (!this.workload.spec.minReadySeconds) return 0;
    const { ready, available, uncounted } = this.kind.countsOf(this.workload);
    return Math.max(0, Math.max(ready, this.slots.filter(isUp).length - uncounted) - available);
  }

  /** The slots in which pods get the workload's template under this strategy, and those that its partition holds. */
  slotsUnder(strategy: UpdateStrategy): { open: Slot[]; held: Slot[] } {
    const count = Math.max(0, this.slots.length - partitionOf(strategy));
    return { open: this.slots.slice(0, count), held: this.slots.slice(count) };
  }

  /** How many pods of these slots run another template than the workload's, if any do. */
  heldBack(held: Slot[]): number | undefined {
    return livePodsOf(held).filter((pod) => this.revisionOf(pod) !== this.current).length || undefined;
  }

  /** The pods that a deletion can change. One that a partition holds comes back on the "current" revision. */
  replaceable(strategy: UpdateStrategy): Pod[] {
    const { open, held } = this.slotsUnder(strategy);
    const kept = this.workload.status?.currentRevision;
    return [...livePodsOf(open), ...livePodsOf(held).filter((pod) => pod.metadata.labels?.[REVISION_LABEL] !== kept)];
  }

  revisionWith(version: string): ControllerRevision | undefined {
    return this.revisions.findLast((each) => versionOf(each) === version);
  }

  revisionOf(pod: Pod): ControllerRevision | undefined {
    return this.byHash.get(pod.metadata.labels?.[REVISION_LABEL]);
  }

  runs(pod: Pod, version: string): boolean {
    const revision = this.revisionOf(pod);
    if (revision && revision === this.current) return fingerprint(this.workload.spec.template) === version;
    return revision !== undefined && versionOf(revision) === version;
  }

  /** The counts of these pods, as a ReplicaSet would keep them. */
  tally(pods: Pod[], wanted: number): Tally {
    const readyReplicas = pods.filter(isReady).length;
    const message = this.refusal();
    const conditions = message ? [{ type: 'ReplicaFailure', status: 'True', reason: 'FailedCreate', message }] : [];
    const availableReplicas = Math.max(0, readyReplicas - this.notYetAvailable);
    return {
      spec: { replicas: wanted },
      status: { replicas: pods.filter(isLive).length, readyReplicas, availableReplicas, conditions },
    };
  }

  /** A StatefulSet's controller may keep a revision that an older server stored without today's defaults. */
  private get updateRevision(): ControllerRevision | undefined {
    const { workload } = this;
    const name = isObserved(workload) && workload.status?.updateRevision;
    return this.revisions.find((each) => nameOf(each) === name);
  }

  /** Why a pod is missing. These controllers say so only in events, which outlast the problem. */
  private refusal(): string | undefined {
    const down = this.slots.filter((slot) => !isUp(slot));
    const due = this.kind.isOrdered(this.workload) ? down.slice(-1) : down;
    if (!due.some(({ pods }) => pods.length === 0)) return undefined;
    const events = (this.snapshot.Event ?? []).filter(
      ({ involvedObject, message = '' }) =>
        involvedObject.uid === this.workload.metadata.uid && /forbidden|denied|invalid/i.test(message),
    );
    const [last] = events.sort((a, b) => Number(b.metadata.resourceVersion) - Number(a.metadata.resourceVersion));
    return last?.message?.replace(/^(Error creating|create .*? failed error): /i, '');
  }
}

export function isUp({ pods }: Slot): boolean {
  return pods.some(isReady);
}

export function livePodsOf(slots: Slot[]): Pod[] {
  return slots.flatMap(({ pods }) => pods.filter(isLive));
}

/** The oldest first. */
export function revisionsOf(workload: PodSet, all: readonly ControllerRevision[] = []): ControllerRevision[] {
  return all
    .filter((each) => controllerOf(each)?.uid === workload.metadata.uid && !isDeleted(each))
    .sort((a, b) => a.revision - b.revision);
}

/** The fingerprint of its template. */
export function versionOf(revision: ControllerRevision): string {
  return fingerprint(patchOf(revision));
}

export function describeRevision(revision: ControllerRevision): Revision {
  const { metadata, spec } = klona(patchOf(revision));
  delete metadata.creationTimestamp;
  return {
    number: revision.revision,
    createdAt: revision.metadata.creationTimestamp ?? '',
    cause: revision.metadata.annotations?.[CHANGE_CAUSE] ?? null,
    template: { metadata, spec },
  };
}

/** A revision keeps its template as a patch that replaces the workload's. */
function patchOf({ data }: ControllerRevision): PodTemplate {
  return (data as { spec: { template: PodTemplate } }).spec.template;
}
