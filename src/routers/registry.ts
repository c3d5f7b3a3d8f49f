import type { ClusterReader } from '../apply/cluster-reader.js';
import { groupBy } from '../group-by.js';
import type { Snapshot } from '../kube/cache.js';
import { ignoring } from '../kube/errors.js';
import type { Address, AnyObject } from '../kube/kinds.js';
import { qualifiedKind } from '../kube/objects.js';
import type { Need } from '../kube/permissions.js';
import type { WatchSpec } from '../kube/watch.js';
import { type RouterPlugin, type StoredRouter, storedRouterSchema } from '../model/router-plugin.js';
import { routeTitle } from '../model/steps.js';
import { listChoices, Refusal } from '../refusal.js';
import { grpcRoutes, httpRoutes } from './gateway-api/router.js';
import { ingresses } from './ingress-nginx/router.js';
import { pluginRouter } from './plugin/router.js';
import type { Route, RouteNames, Router, Scope } from './router.js';

export const routers: Router[] = [httpRoutes, grpcRoutes, ingresses];

const NAME = /^(?:([a-z][a-z\d-]*)\/(?:([a-z\d][a-z\d-]{0,62})\/)?)?([a-z\d](?:[a-z\d.-]{0,251}[a-z\d])?)$/;

/** The name by which plans store a value of `--route`. A kind that is not ours may turn out to be a plugin's. */
export function storedName(text: string): string | undefined {
  const [, kind = httpRoutes.name, namespace, name] = NAME.exec(text) ?? [];
  const router = routers.find(goesBy(kind));
  if (!name || (namespace && !router?.crossesNamespaces)) return undefined;
  if (router === httpRoutes && !namespace) return name;
  return [router?.name ?? kind, namespace, name].filter(Boolean).join('/');
}

/** It is checked, since it may be written in plain JavaScript. */
export function withRouter(known: RouterPlugin[], plugin: RouterPlugin): RouterPlugin[] {
  const functions = [plugin.services, plugin.divert];
  if (!storedRouterSchema.safeParse(plugin).success || functions.some((each) => typeof each !== 'function')) {
    throw new Refusal(
      'InvalidPlugin',
      'A router has a lower-case name, a kind, a resource with its apiVersion and plural, and the functions services and divert.',
    );
  }
  if ([...routers, ...known].some(goesBy(plugin.name)))
    throw new Refusal('InvalidPlugin', `The name "${plugin.name}" is taken.`);
  return [...known, plugin];
}

/** The plugins that these routes need. It refuses a route that no router takes. */
export function pluginsFor(names: string[], plugins: RouterPlugin[]): StoredRouter[] {
  const needed = names.map((name) => routerOf(name, { routers: plugins }).name);
  return plugins.filter(({ name }) => needed.includes(name)).map((plugin) => storedRouterSchema.parse(plugin));
}

/** `plugins` are those that this run was given. Without its own, a plugin's router can only free routes. */
export function routerOf(name: string, names: RouteNames, plugins?: RouterPlugin[]): Router {
  const [kind] = routeTitle(name).split('/');
  const all = routersWith(names, plugins);
  const router = all.find((each) => each.name === kind);
  if (router) return router;
  const remedy = `${listChoices(all.map((each) => each.name))} Others need their --plugin, and a route of another namespace is httproute/NAMESPACE/NAME.`;
  throw new Refusal('InvalidOption', `--route ${JSON.stringify(name)}: there is no router "${kind}". ${remedy}`);
}

/** The router whose kind of object this is. */
export function routerFor({ kind, apiVersion }: Address, names: RouteNames = {}): Router | undefined {
  return routersWith(names).find((router) => router.kind === kind && router.resource.apiVersion === apiVersion);
}

export function routeNeeds(names: RouteNames = {}): Need[] {
  return scopesOf([names], '').flatMap(({ router, scope }) => router.needs(scope.routeNamespace || undefined));
}

/** The number of watches does not grow with that of the routes. */
export function routeWatchSpecs(names: RouteNames[], namespace: string): WatchSpec[] {
  return scopesOf(names, namespace).flatMap(({ router, scope, only }) => router.watchSpecs(scope, only));
}

/** The named routes, among what was watched for a workload of this namespace. */
export function routesIn(
  snapshot: Snapshot,
  names: RouteNames | undefined,
  namespace: string,
  plugins?: RouterPlugin[],
): Route[] {
  return scopesOf([names ?? {}], namespace, plugins)
    .flatMap(({ router, scope }) => router.routesIn(snapshot, scope))
    .filter(({ name }) => names?.routes?.includes(name));
}

/** The named routes, and all others of their kinds and namespaces. */
export async function listRoutes(
  reader: ClusterReader,
  names: RouteNames[],
  namespace: string,
  plugins?: RouterPlugin[],
): Promise<Route[]> {
  const list = async ({ kind, namespace, resource }: WatchSpec): Promise<[string, AnyObject[]]> => {
    const objects = await reader.list<string>(kind, namespace, resource).catch(ignoring(404));
    if (objects) return [qualifiedKind({ kind, ...resource }), objects];
    throw new Refusal('RouteNotFound', `This cluster has no ${kind} of ${resource?.apiVersion}, which --route needs.`);
  };
  const found = scopesOf(names, namespace, plugins).map(async ({ router, scope }) =>
    router.routesIn(Object.fromEntries(await Promise.all(router.watchSpecs(scope).map(list))), scope),
  );
  return (await Promise.all(found)).flat();
}

function routersWith({ routers: stored = [] }: RouteNames, plugins: RouterPlugin[] = []): Router[] {
  return [...routers, ...stored.map((each) => pluginRouter(each, plugins))];
}

function goesBy(kind: string): (router: StoredRouter) => boolean {
  return ({ name, resource }) => name === kind || resource.plural === kind;
}

/** The routes by router and namespace. `only` is the object's name, where there is just one. */
function scopesOf(
  all: RouteNames[],
  namespace: string,
  plugins?: RouterPlugin[],
): { router: Router; scope: Scope; only?: string }[] {
  const stored = { routers: all.flatMap(({ routers = [] }) => routers) };
  const prefixOf = (name: string): string => name.slice(0, name.lastIndexOf('/') + 1);
  return groupBy([...new Set(all.flatMap(({ routes = [] }) => routes))], prefixOf).map(([name, ...more]) => {
    const prefix = prefixOf(name);
    const scope = { namespace, routeNamespace: prefix.split('/')[1] || namespace, prefix };
    const only = more.length === 0 ? name.slice(prefix.length) : undefined;
    return { router: routerOf(name, stored, plugins), scope, only };
  });
}
