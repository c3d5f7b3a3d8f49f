import type { Evidence } from '../gates/readiness/verdict.js';
import type { Client } from '../kube/client.js';
import type { Snapshot } from '../kube/mirror.js';
import type { PodTemplate, ReplicaSet, Service, Workload } from '../kube/objects.js';
import type { Rights } from '../kube/rights.js';
import type { Interest } from '../kube/watch.js';
import type { Write } from '../kube/writes.js';
import type { Entry, MemberType, Observed, Summary, Waiting } from '../member/member.js';
import type { Settings } from '../plan/settings.js';
import type { Plan } from '../plan/steps.js';
import type { Hold, LastRelease } from './annotations.js';
import type { WorkloadScene } from './scene.js';
import type { UpdateStrategy } from './sets/kind.js';
import type { WorkloadStatus } from './status.js';
import type { Surroundings } from './surroundings.js';

/**
 * What a release wants of one workload. Whatever else a manifest changes in it is written before its member's
 * first move, and put back after its last.
 */
export interface Intent {
  key: string;
  plan: Plan;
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
export interface Prepared<Subject = unknown> {
  subject: Subject;
  entry: Pick<Entry, 'memory' | 'candidate' | 'previousRevision' | 'role' | 'second'>;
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
  interests(workload: W, hold: Hold): Interest[];
  /** Takes the release's own pods out of service first, while what is left of its record is still there. */
  withdrawal?(
    hold: Hold,
    settings: Settings,
  ): { next(workload: W, snapshot: Snapshot, now: number): Write[] | undefined };
  /** Both give the next writes: none while they wait, and `undefined` when done. */
  free(workload: W, snapshot: Snapshot, id: string): Write[] | undefined;
}

/** The pods of a workload's current revision, and what its controller says of them. */
export type Census = Pick<Evidence, 'wanted' | 'tally' | 'refusal' | 'pods'> & { revision: number | null };

export type InstallScene = Pick<WorkloadScene, 'observed' | 'turn' | 'release'>;

/** All that is particular to one kind of workload. */
export interface Driver<W extends Workload = Workload, Subject = unknown> extends MemberType<Subject> {
  rights(plan: Plan): Rights;
  /** Reads all that its release depends on, and refuses what cannot work. It writes nothing. */
  prepare(around: Surroundings, before: W, intent: Intent): Promise<Prepared<Subject>>;
  /** For workloads of one namespace. `entryOf` gives a workload's entry in the release under way. */
  status(around: Surroundings, workloads: W[], entryOf: (workload: W) => Entry | undefined): Promise<WorkloadStatus[]>;
  /** The same for one, from what a release watches. */
  describe(workload: W, snapshot: Snapshot, entry: Entry | undefined): WorkloadStatus;
  /** The oldest first. */
  revisions(client: Client, workload: W): Promise<Revision[]>;
  rescue: Rescue<W>;
  /** For workloads that the release creates. */
  install: {
    interests(workloads: W[], namespace: string): Interest[];
    census(workload: W, observed: Observed): Census;
    /** For a kind whose template can change while its pods stay. */
    writeFinalTemplate?(workload: W, template: PodTemplate, scene: InstallScene): Waiting | undefined;
  };
}
