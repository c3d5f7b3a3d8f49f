import type { ClusterReader } from '../../apply/cluster-reader.js';
import type { Evidence } from '../../health/verdict.js';
import type { Snapshot } from '../../kube/cache.js';
import type { Client } from '../../kube/client.js';
import type { PodTemplate, ReplicaSet, Service, UpdateStrategy, Workload } from '../../kube/kinds.js';
import type { Need } from '../../kube/permissions.js';
import type { WatchSpec } from '../../kube/watch.js';
import type { Write } from '../../kube/writes.js';
import type { Observed, ReconcilerType, RecordEntry, Summary, Waiting } from '../../model/reconciler.js';
import type { RouterPlugin } from '../../model/router-plugin.js';
import type { Settings } from '../../model/settings.js';
import type { Plan } from '../../model/steps.js';
import type { Hold, LastRelease } from './annotations.js';
import type { WorkloadStatus } from './status.js';
import type { WorkloadView } from './view.js';

/**
 * What a release wants of one workload. Whatever else a manifest changes in it is written before its reconciler's
 * first move, and put back after its last.
 */
export interface Intent {
  key: string;
  plan: Plan;
  routers: RouterPlugin[];
  /** With the server's defaults and its webhooks' changes. */
  template: PodTemplate;
  /** The template after the commit, if until then it names copies of configuration. */
  finalTemplate?: PodTemplate;
  /** Set only if a manifest changes them. */
  replicas?: number;
  /** A StatefulSet's or DaemonSet's, as the manifest has it. */
  updateStrategy?: UpdateStrategy;
  cause: string | undefined;
  /** The Services that the user named. */
  services: string[];
  /** One of several workloads, which gets a rolling update if the strategy cannot serve it. */
  isAmongOthers: boolean;
  /** A release that is to be aborted first still holds the workload. */
  isReplacing: boolean;
}

/** A workload's part in a release that has been checked, and not begun. */
export interface Prepared<Spec = unknown> {
  spec: Spec;
  entry: Pick<RecordEntry, 'memory' | 'candidate' | 'previousRevision' | 'role' | 'second'>;
  /** Whether it is as wanted already, and if so whether its pods are all there. */
  state: 'changed' | 'unchanged' | 'unsettled';
  /** Why a strategy that runs two versions falls back to a rolling update. */
  fallback?: string;
  /** The workload as it is now. */
  summary: Pick<Summary, 'revision' | 'replicas' | 'readyPods'> & Partial<Summary>;
  /** Those of its revisions. */
  templates: PodTemplate[];
  /** What may go wrong under the plan that is finally chosen. */
  warnings(plan: Plan): Promise<string[]>;
}

/** One entry of `kubectl rollout history`. */
export interface Revision {
  number: number;
  createdAt: string;
  cause: string | null;
  /** As the workload had it. */
  template: PodTemplate;
  /** The copy that its controller made of the workload's annotation. */
  lastRelease?: LastRelease;
}

/** How to free a workload whose release has lost its record, from the annotations that were left. */
export interface Rescue<W extends Workload = Workload> {
  /** `candidates` are the ReplicaSets that carry a release's label. */
  hold(workload: W, services: readonly Service[], candidates: readonly ReplicaSet[]): Hold | undefined;
  watchSpecs(workload: W, hold: Hold): WatchSpec[];
  /** Takes the release's own pods out of service first, while what is left of its record is still there. */
  withdrawal?(
    hold: Hold,
    settings: Settings,
  ): { reconcile(workload: W, snapshot: Snapshot, now: number): Write[] | undefined };
  /** Both give the next writes: none while they wait, and `undefined` when done. */
  free(workload: W, snapshot: Snapshot, id: string): Write[] | undefined;
}

/** The pods of a workload's current revision, and what its controller says of them. */
export type CurrentPods = Pick<Evidence, 'wanted' | 'tally' | 'refusal' | 'pods'> & {
  revision?: number;
  /** The volume claims that were made for those pods. */
  claims?: string[];
};

export type InstallView = Pick<WorkloadView, 'observed' | 'ctx' | 'release'>;

/** All that is particular to one kind of workload. */
export interface Driver<W extends Workload = Workload, Spec = unknown> extends ReconcilerType<Spec> {
  needs(plan: Plan): Need[];
  /** Reads all that its release depends on, and refuses what cannot work. It writes nothing. */
  prepare(reader: ClusterReader, before: W, intent: Intent): Promise<Prepared<Spec>>;
  /** For workloads of one namespace. `entryOf` gives a workload's entry in the release under way. */
  status(
    reader: ClusterReader,
    workloads: W[],
    entryOf: (workload: W) => RecordEntry | undefined,
  ): Promise<WorkloadStatus[]>;
  /** The same for one, from what a release watches. */
  describe(workload: W, snapshot: Snapshot, entry: RecordEntry | undefined): WorkloadStatus;
  /** The oldest first. */
  revisions(client: Client, workload: W): Promise<Revision[]>;
  rescue: Rescue<W>;
  /** For workloads that the release creates. */
  install: {
    watchSpecs(workloads: W[], namespace: string): WatchSpec[];
    currentPods(workload: W, observed: Observed): CurrentPods;
    /** For a kind whose template can change while its pods stay. */
    writeFinalTemplate?(workload: W, template: PodTemplate, view: InstallView): Waiting | undefined;
  };
}
