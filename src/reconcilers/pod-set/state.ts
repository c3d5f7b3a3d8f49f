import type { Borrowed } from '../../apply/borrowed.js';
import type { PodHistories } from '../../health/pod-history.js';
import type { PodTemplate } from '../../kube/objects.js';
import type { Failure, Memory } from '../../model/reconciler.js';
import type { Limits } from '../../model/steps.js';
import type { PodSet, UpdateStrategy } from './kind.js';

export interface Version {
  template: PodTemplate;
  cause: string | undefined;
}

/** A StatefulSet's or DaemonSet's part in a release, as it was found and as it is wanted. It is stored, and never changes. */
export interface Spec extends Version {
  before: PodSet;
  /** Its template and change cause as they were. */
  earlier: Version;
  revision?: number;
  /** Set only if a manifest changes them. */
  replicas?: number;
  /** Set only if a manifest changes it. */
  strategy?: UpdateStrategy;
  /** The update strategies that the cluster does not let it have. */
  avoids?: { onDelete: boolean; partition: boolean };
  movesBy: 'shift' | 'replace';
  /** The number of its slots. */
  size: number;
  /** The slots that had no ready pod. A rollback does not wait for them. */
  wereDown: string[];
  /** The slots that ran the wanted version already. A rollback leaves them so. */
  wereFresh: string[];
  /** The revision that had most ready pods above the partition, and their slots, if it was not that of the workload's template. */
  serving?: Version & { revision: number; slots: string[] };
}

/** Points that later moves undo the signs of, so the cluster alone cannot tell that they were passed. */
export type Milestone = 'pulled' | 'tried' | 'complete' | 'recovered';

/** What the last step that moves pods has asked for. The steps after it keep to that. */
export interface Course {
  percent: number;
  method: 'rolling' | 'recreate';
  limits: Limits;
}

export interface Saved {
  passed: Milestone[];
  course?: Course;
  /** Absent for a DaemonSet. */
  replicas?: Borrowed<number>;
  strategy: Borrowed<UpdateStrategy>;
  /** By fingerprint. */
  template: Borrowed<string>;
  /** The generation that our first write of the template was to make. */
  templateGeneration?: number;
  /** The fingerprint of what that write stored, which a webhook may have altered. */
  stored?: string;
  /** A write to the workload was decided on, and may have landed. */
  hasSteered?: boolean;
  /** Its policy of deleting claims when it shrinks is suspended. */
  retainsClaims?: boolean;
  /** The pods that the canary's last shift left on the old version. */
  kept?: number;
  /** The old template is back for a while, so that pods which leave the canary start from it. */
  isLowering?: boolean;
  /** What someone else changed under the release. */
  disturbance?: string;
  /** The rollback goes to the revision that served, because the workload's own had not rolled out. */
  backToServing?: boolean;
  /** The volume claims of the pods that the release added. */
  claims?: string[];
  vetted?: PodHistories;
  stillBroken?: Failure;
}

export type SetMemory = Memory<Saved, { histories: PodHistories }>;
