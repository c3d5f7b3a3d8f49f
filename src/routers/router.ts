import type { Labels, OwnerReference, Pod, Service } from '../kube/objects.js';
import type { ReconcileContext } from '../model/reconcile-context.js';
import type { Observed, Obstacle, ReleaseFacts } from '../model/reconciler.js';
import type { Via } from '../model/steps.js';

/** Shares out a workload's requests between its old and its new pods. Like a reconciler, it decides and never acts. */
export interface Router {
  /** Whether a share holds at any ratio of pods. The workload's own Services then keep to the old pods until 100%. */
  readonly isExact: boolean;
  /** Sends this share to the new pods, which are ready for it, and waits until that has taken effect. */
  send(percent: number, newPods: Pod[]): Obstacle | undefined;
  /** Leaves the traffic to the workload's own Services for good, and removes all that it made. */
  withdraw(): Obstacle | undefined;
  /** Services of its own, through which requests may reach the new pods now. */
  entrances(): Service[];
  /** The new version's real share, given its share of the pods behind the workload's Service. */
  share(ofPods: number): number;
  /** What someone else has done that the release cannot live with. */
  interference(): string | undefined;
}

/** The default. The Services select both versions, so the share is the ratio of pods, and nothing is left to do. */
export const serviceSelectors: Router = {
  isExact: false,
  send: () => undefined,
  withdraw: () => undefined,
  entrances: () => [],
  share: (ofPods) => ofPods,
  interference: () => undefined,
};

/** A workload's routes, as a release found them. */
export interface Routing extends Via {
  /** For each of its Services that they point at, the name of a twin that selects only the new pods. */
  twins: Record<string, string>;
}

export interface RouterMemory extends Pick<Routing, 'routes' | 'twins'> {
  /** The share that was last asked of the routes. */
  percent?: number;
  /** The gateway has accepted that share, and the drain time has passed. */
  isSettled?: boolean;
  /** The routes that have been seen to carry our change. */
  changed?: string[];
  isWithdrawing?: boolean;
}

/** One workload at one moment, as a router reads it. */
export interface RouterView {
  /** Such as `deployment/web`. */
  workload: string;
  /** The workload owns what carries requests, which must not go with a record that someone deletes. */
  owner: OwnerReference;
  /** What only the new pods have. */
  newLabels: Labels;
  release: ReleaseFacts;
  observed: Observed;
  ctx: ReconcileContext;
}
