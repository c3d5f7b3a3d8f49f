import { z } from 'zod';
import type { ClusterReader } from '../apply/cluster-reader.js';
import type { Snapshot } from '../kube/cache.js';
import type { Client } from '../kube/client.js';
import type { AnyObject, Resource } from '../kube/kinds.js';
import type { Need } from '../kube/permissions.js';
import type { WatchSpec } from '../kube/watch.js';
import type { Write } from '../kube/writes.js';
import { viaSchema } from '../model/steps.js';
import { stringMap } from '../model/stored.js';

/** A workload's routes, as a release found them. */
export const routingSchema = viaSchema.extend({
  /** For each of its Services that they point at, the name of a canary Service that selects only the new pods. */
  twins: stringMap,
});
export type Routing = z.infer<typeof routingSchema>;

export const routerMemorySchema = routingSchema.omit({ header: true }).extend({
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
export const diversionSchema = routingSchema.omit({ routes: true }).extend({ percent: z.number() });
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
  /** As `parse` gives it. */
  readonly name: string;
  readonly object: AnyObject;
  /** The Services of the workload's namespace that it would send requests to without any release. */
  readonly served: string[];
  /** Nothing once its last change is in force, as far as the cluster can tell. */
  readonly objection: Objection | undefined;
  /** A gateway may still be serving an earlier state of it. */
  readonly isAwaited: boolean;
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
}

/** One kind of object that shares out requests by weight. */
export interface Router<R extends Route = Route> {
  kind: string;
  resource: Resource;
  /** For the help of `--route`: what it takes, and what a name is refused for not being. */
  help: { takes: string; expects: string };
  /** The field of the `spec` that a release sets for a while, which a manifest in the same release must allow for. */
  borrowedField?: string;
  needs: Need[];
  /** The name by which plans store a value of `--route`, if it is one of this router's. It must accept that name too. */
  parse(text: string): string | undefined;
  /** For at least one route. The number of watches must not grow with theirs. */
  watchSpecs(names: string[], namespace: string): WatchSpec[];
  /** Its routes among what was watched. */
  routesIn(snapshot: Snapshot): R[];
  /** Reads the routes that could serve the namespace. It refuses if the cluster does not have its kind. */
  list(reader: ClusterReader, namespace: string): Promise<R[]>;
  /** Refuses a route that is not in force, or that could not take the change. Resolves to warnings. */
  check(client: Client, route: R, workload: string, routing: Routing): Promise<string[]>;
}
