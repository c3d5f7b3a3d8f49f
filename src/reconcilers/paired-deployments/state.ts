import type { Borrowed } from '../../apply/borrowed.js';
import type { Deployment, Labels, ManagedFields } from '../../kube/objects.js';
import type { Memory } from '../../model/reconciler.js';
import type { Saved, Seen, Spec } from '../deployment/state.js';

/** The pod label that tells the two Deployments apart, and its value on each. The first may lack it. */
export interface PairLabel {
  key: string;
  first?: string;
  second: string;
}

/** Two Deployments of the user's own in a release. It is stored, and never changes. */
export interface PairSpec {
  /** The one that serves. Its `template` is its own with the second's containers. */
  first: Spec;
  second: Spec;
  /** The second, with no replicas, if the release creates it. */
  draft?: Deployment;
  label: PairLabel;
  /** The Services whose selectors the release may change. */
  switched: { name: string; selector: Labels; isNew: boolean; managedFields?: ManagedFields[] }[];
  /** The names of all Services that select either. */
  services: string[];
  /** The one that serves when the release has succeeded. */
  endsOn: 'first' | 'second';
  /** The replicas that the second has, or that its manifest asks for. */
  secondReplicas: number;
  isSecondAutoscaled: boolean;
}

export type PairMilestone = 'promoted' | 'complete' | 'parked' | 'restored';

export interface PairSaved {
  passed: PairMilestone[];
  first: Saved;
  /** Absent while the release has yet to create it. */
  second?: Saved;
  /** By the Service's name. */
  selectors: Record<string, Borrowed<Labels>>;
  /** The last write that was meant to create or remove the second. It may or may not have landed. */
  sent?: 'create' | 'delete';
  /** Someone else has sized the second, such as its autoscaler. */
  isSecondScaled?: boolean;
  /** The replicas that the two had as their own before a switch became final. */
  formerReplicas?: { first: number; second: number };
  /** What someone else changed, apart from the fields of the two Deployments. */
  disturbance?: string;
}

export interface PairSeen {
  first?: Seen;
  second?: Seen;
}

export type PairMemory = Memory<PairSaved, PairSeen>;
