import type {
  ControllerRevision,
  Deployment,
  Pod,
  PodTemplate,
  StatefulSet,
  UpdateStrategy,
  Workload,
} from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import type { Amount, Limits, Plan } from '../../model/steps.js';

/** A workload whose pods each have a place of their own, so that a new pod takes the place of an old one. */
export type PodSet = Exclude<Workload, Deployment> & Ordinals;

/** The fields that only a kind with ordinals has. */
interface Ordinals {
  spec: Partial<
    Pick<
      StatefulSet['spec'],
      'replicas' | 'serviceName' | 'volumeClaimTemplates' | 'persistentVolumeClaimRetentionPolicy'
    >
  >;
  status?: { currentRevision?: string; updateRevision?: string };
}

/** Kubernetes' own label that tells the revisions of a StatefulSet or DaemonSet apart. */
export const REVISION_LABEL = 'controller-revision-hash';

/** The controller starts pods from the template, and replaces none by itself. */
export const ON_DELETE: UpdateStrategy = { type: 'OnDelete' };

export function surging(maxSurge: Amount): UpdateStrategy {
  return { type: 'RollingUpdate', rollingUpdate: { maxSurge, maxUnavailable: 0 } };
}

export function limitsIn(plan: Plan): Limits {
  return plan.flatMap((step) => ('limits' in step && step.limits) || []).at(-1) ?? {};
}

/** How many of a StatefulSet's lowest ordinals stay on their revision, whatever its template says. */
export function partitionOf({ rollingUpdate }: UpdateStrategy): number {
  return rollingUpdate?.partition ?? 0;
}

/** Keeps this many of the lowest ordinals on the current revision. It counts from `ordinals.start`. */
export function partitionAt(partition: number): UpdateStrategy {
  return { type: 'RollingUpdate', rollingUpdate: { partition } };
}

/** Whether Kubernetes deletes the volume claims of the pods that are scaled away. */
export function deletesClaims(workload: PodSet): boolean {
  return workload.spec.persistentVolumeClaimRetentionPolicy?.whenScaled === 'Delete';
}

export function claimsOf(workload: PodSet, pod: Pod): string[] {
  return (workload.spec.volumeClaimTemplates ?? []).map(({ metadata }) => `${metadata?.name}-${nameOf(pod)}`);
}

/** The place of one pod: an ordinal or a node. */
export interface Slot {
  name: string;
  /** Those that are stopping too. */
  pods: Pod[];
}

/** How fast the pods are replaced. */
export interface Pace {
  /** The pods that may be missing at once. */
  unavailable: number;
  /** Set if new pods start beside the old ones, which only the controller can do. */
  surge?: Amount;
  /** Why the limits that were asked for cannot be kept. */
  objection?: string;
}

export interface PaceQuestion {
  own: UpdateStrategy;
  limits: Limits;
  slots: number;
  templates: PodTemplate[];
}

/** All that is particular to one kind, such as StatefulSet or DaemonSet. */
export interface SetKind<W extends PodSet = PodSet> {
  name: W['kind'];
  /** What a larger set has more of. */
  unit: 'replicas' | 'nodes';
  /** Its pods are numbered, so it has replicas, a partition and a "current" revision. */
  hasOrdinals: boolean;
  /** Why it cannot run a second set of pods. */
  whyInPlace: string;
  /** The value of `controller-revision-hash` on this revision's pods. */
  hashOf(revision: ControllerRevision): string | undefined;
  /** In the order in which they are replaced. A pod that is in none is about to be scaled away. */
  slotsOf(workload: W, pods: Pod[]): Slot[];
  /** In the order in which a canary takes them. */
  rank(slots: Slot[], isUpdated: (pod: Pod) => boolean): Slot[];
  /** The controller's counts, and how many pods it may have left out of them. */
  countsOf(workload: W): { ready: number; available: number; uncounted: number };
  /** Whether the controller starts no pod while one with a lower ordinal is not ready. */
  isOrdered(workload: W): boolean;
  /** In a form that the server's defaults do not change. */
  strategyOf(workload: W): UpdateStrategy;
  pace(question: PaceQuestion): Pace;
  warnings(
    workload: W,
    wanted: { template: PodTemplate; replicas?: number; strategy?: UpdateStrategy },
    plan: Plan,
  ): string[];
}

export function isZero(amount: Amount | undefined): boolean {
  return amount !== undefined && Number.parseInt(String(amount), 10) === 0;
}
