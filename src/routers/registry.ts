import type { ClusterReader } from '../apply/cluster-reader.js';
import { groupBy } from '../group-by.js';
import type { Snapshot } from '../kube/cache.js';
import type { Address } from '../kube/kinds.js';
import type { Need } from '../kube/permissions.js';
import type { WatchSpec } from '../kube/watch.js';
import { httpRoutes } from './http-route/router.js';
import type { Route, Router } from './router.js';

export const routers: [Router, ...Router[]] = [httpRoutes];

/** A plugin's plan may hold any name. The first router then says that it has no such route. */
export function routerOf(name: string): Router {
  return routers.find((router) => router.parse(name) !== undefined) ?? routers[0];
}

/** The router whose kind of object this is. */
export function routerFor({ kind, apiVersion }: Address): Router | undefined {
  return routers.find((router) => router.kind === kind && router.resource.apiVersion === apiVersion);
}

export function routesIn(snapshot: Snapshot): Route[] {
  return routers.flatMap((router) => router.routesIn(snapshot));
}

export function routeNeeds(names: string[] = []): Need[] {
  return [...new Set(names.map(routerOf))].flatMap(({ needs }) => needs);
}

export function routeWatchSpecs(names: string[], namespace: string): WatchSpec[] {
  return groupBy([...new Set(names)], routerOf).flatMap((own) => routerOf(own[0]).watchSpecs(own, namespace));
}

/** All the routes of the routers that these names belong to. */
export async function listRoutes(reader: ClusterReader, names: string[], namespace: string): Promise<Route[]> {
  return (await Promise.all([...new Set(names.map(routerOf))].map((router) => router.list(reader, namespace)))).flat();
}
