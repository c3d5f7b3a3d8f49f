import { z } from 'zod';
import type { ClusterReader } from '../apply/cluster-reader.js';
import type { Snapshot } from '../kube/cache.js';
import type { AnyObject, Resource, Service } from '../kube/kinds.js';
import type { Need } from '../kube/permissions.js';
import type { WatchSpec } from '../kube/watch.js';
import type { Write } from '../kube/writes.js';
import { type Via, viaSchema } from '../model/steps.js';
import { stringMap } from '../model/stored.js';

/** A workload's routes, as a release found them. */
export const routingSchema = viaSchema.extend({
  /** For each of its Services that they point at, the name of a canary Service that selects only the new pods. */
  twins: stringMap,
  needsFormat2: z.literal(true).optional(),
});
export type Routing = z.infer<typeof routingSchema>;

/** Enough to find routes and to free them, with or without their plugins. */
export type RouteNames = Partial<Pick<Via, 'routes' | 'routers'>>;

export function routeNamesOf({ routes, routers }: RouteNames = {}): RouteNames {
  return { routes, routers };
}

export const routerMemorySchema = routingSchema.pick({ routes: true, routers: true, twins: true }).extend({
  /** The share that was last asked of the routes. */
  percent: z.number().optional(),
  /** The gateway has accepted that share, and the drain time has passed. */
  isSettled: z.boolean().optional(),
  /** The routes that have been seen to carry our change. */
  changed: z.array(z.string()).optional(),
  isWithdrawing: z.boolean().optional(),
});
export type RouterMemory = z.infer<typeof routerMemorySchema>;

/** What one workload asks of a route. Several may share a route. Its keys are stored on the route. */
export const diversionSchema = routingSchema.pick({ header: true, twins: true }).extend({ percent: z.number() });
export type Diversion = z.infer<typeof diversionSchema>;

/** The name of each canary Service, by that of the workload's own Service which it stands beside. */
export type CanaryServices = Routing['twins'];

/** Why a route is not in force. */
export interface Objection {
  /** A gateway has seen the route as it is now, and turned it down. Otherwise one has not answered yet. */
  isRejected: boolean;
  text: string;
}

/** One route at one moment. It decides and never acts: its writes are data. `workload` is such as `deployment/web`. */
export interface Route {
  /** As plans store it. */
  readonly name: string;
  readonly object: AnyObject;
  /** The Services of the workload's namespace that it would send requests to without any release. */
  readonly served: string[];
  /** Version 0.1.0 would read its weights rightly. */
  readonly fitsFormat1?: boolean;
  /** Its controller may send requests to endpoints that are terminating. */
  readonly usesStoppingPods?: boolean;
  /** Its controller says in its status whether it has accepted a change. If not, only time is waited for. */
  readonly isConfirmed?: boolean;
  /** Nothing once its last change is in force, as far as the cluster can tell. */
  readonly objection?: Objection | undefined;
  /** A gateway may still be serving an earlier state of it. */
  readonly isAwaited?: boolean;
  /** Someone else has changed it while a release holds it. */
  readonly isChangedByOthers: boolean;
  /** The diversions whose backends and weights nobody else has touched, by workload. */
  readonly diversions: Record<string, Diversion>;
  mentions(canaries: CanaryServices): boolean;
  /** The percentage of the Services' requests that go to their canary Services. */
  shareOf(canaries: CanaryServices): number;
  /** The next writes towards this diversion, and none once it stands. */
  divert(workload: string, diversion: Diversion): Write[];
  /** The next writes that rid it of the workload's diversion. If the record is lost, none is `known`. */
  free(workload: string, known?: Diversion): Write[];
  /** The next writes that allow it to point at a canary Service, and those that take that back. */
  grant?(canary: Service): Write[];
  revoke?(canary: Service): Write[];
  /** Refuses it if it is not in force, or could not take the change. Resolves to warnings. */
  check(reader: ClusterReader, workload: string, routing: Routing): Promise<string[]>;
}

/** Where some routes of one router are, as a workload sees them. */
export interface Scope {
  /** The workload's, and so that of its Services. */
  namespace: string;
  routeNamespace: string;
  /** What stands before an object's name in the name of its route, such as `grpcroute/edge/`. */
  prefix: string;
}

/** One kind of object that shares out requests by weight. */
export interface Router {
  /** The `KIND` of `--route KIND/NAME`. The resource's plural is taken too. */
  name: string;
  kind: string;
  resource: Resource;
  /** Its routes may point at the Services of another namespace. */
  crossesNamespaces?: boolean;
  /** Whether a release sets this field of the `spec` for a while, which a manifest in the same release must allow for. */
  borrows?(field: string): boolean;
  /** `routeNamespace` is given if `--route` names one. */
  needs(routeNamespace?: string): Need[];
  /** All that its routes are made of. `name` is given if only one route is of interest. */
  watchSpecs(scope: Scope, name?: string): WatchSpec[];
  /** Its routes among what was watched. */
  routesIn(snapshot: Snapshot, scope: Scope): Route[];
}
