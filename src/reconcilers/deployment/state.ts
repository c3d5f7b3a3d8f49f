import type { Borrowed } from '../../apply/borrowed.js';
import type { PodHistories } from '../../health/pod-history.js';
import type { Deployment, DeploymentStrategy, ManagedFields, PodTemplate, ReplicaSet } from '../../kube/objects.js';
import type { Failure, Memory, Split } from '../../model/reconciler.js';
import type { Limits } from '../../model/steps.js';
import type { RouterMemory, Routing } from '../../routers/router.js';
import type { Exposure } from '../../services/drain.js';

/** A Deployment's part in a release, as it was found and as it is wanted. It is stored, and never changes. */
export interface Spec {
  before: Deployment;
  /** The revision that had most ready pods, and how many. */
  serving?: { replicaSet: ReplicaSet; ready: number };
  /** The new template, with the server's defaults and its webhooks' changes. */
  template: PodTemplate;
  /** The template after the commit, if until then it names copies of configuration. */
  finalTemplate?: PodTemplate;
  /** Set only if a manifest changes them. */
  replicas?: number;
  cause: string | undefined;
  /** The ReplicaSet that runs the new version until the hand-over. Absent if the template is simply written. */
  candidate?: { name: string; hash: string };
  /** All Services that select its pods. Only those that are `switched` are ever changed. The release creates those that are new. */
  services: { name: string; switched: boolean; isNew?: boolean; managedFields?: ManagedFields[] }[];
  /** The replicas are not ours to lower, as when an autoscaler sets them or several revisions share them. */
  addOnly: boolean;
  /** The Services keep to one side whenever pods of the other start or stop. */
  resizesApart?: true;
  /** Label keys that NetworkPolicies select on, which a draining pod should keep. */
  policyKeys: string[];
  /** The routes that were asked for and point at its Services. */
  routing?: Routing;
}

/** Points that later moves undo the signs of, so the cluster alone cannot tell that they were passed. */
export type Milestone =
  'pulled' | 'drained' | 'adopted' | 'retired' | 'complete' | 'final' | 'taken-back' | 'undone' | 'recovered';

export interface Saved {
  passed: Milestone[];
  replicas: Borrowed<number>;
  strategy: Borrowed<DeploymentStrategy>;
  paused: Borrowed<boolean>;
  /** By fingerprint. */
  template: Borrowed<string>;
  /** The generation that our last write of the template was to make. */
  templateGeneration?: number;
  /** What our Services may be pinned to, the latest wish last. The empty string is no pin. */
  pins: string[];
  /** What someone else changed under the release. */
  disturbance?: string;
  candidateSeen?: boolean;
  /** The candidate has had no traffic, so it needs no drain. */
  staged?: boolean;
  /** The rollback goes to the revision that served, because the Deployment's own was stuck. */
  backToServing?: boolean;
  limits?: Limits;
  /** How the controller was told to replace the pods, which is also the way back. */
  method?: 'rolling' | 'recreate';
  routing?: RouterMemory;
  vetted?: PodHistories;
  stillBroken?: Failure;
}

export interface Seen {
  histories: PodHistories;
  exposure: Exposure;
  /** The counts chosen for a weight beside an autoscaler, which would otherwise chase each other. */
  sized?: { percent: number; split: Split };
  /** The number of drained pods that keep others off their nodes, and when to retry the pods that one has kept off. */
  repelling?: number;
  reschedulesAt?: number;
}

export type DeploymentMemory = Memory<Saved, Seen>;
