import { GATEWAY } from '../cluster/gateway.js';
import type { TrafficReport } from '../cluster/index.js';
import type { userIn } from './user.js';

type App = ReturnType<typeof userIn>;

export const backend = (name: string, weight?: number) => ({ name, port: 80, weight });
export const underPath = (value: string) => [{ path: { type: 'PathPrefix', value } }];

/** The routes of a test's namespace. Each has a host name of its own. `gateway` and `clients` are options for their traffic. */
export function routesIn(app: App, expect, { gateway = {}, clients = {} } = {}) {
  const { cluster } = app;
  const path = `/apis/gateway.networking.k8s.io/v1/namespaces/${app.namespace}/httproutes`;
  const hostOf = (name: string) => `${name}.${app.namespace}.test`;

  const routes = {
    manifest: (name = 'web', rules: object[] = [{ backendRefs: [backend(name)] }], parent: object = GATEWAY) => ({
      apiVersion: 'gateway.networking.k8s.io/v1',
      kind: 'HTTPRoute',
      metadata: { name },
      spec: { parentRefs: [parent], hostnames: [hostOf(name)], rules },
    }),

    get: (name = 'web') => cluster.api('GET', `${path}/${name}`),

    /** Applies routes on the server, as Helm does, and waits for the gateway to accept them. */
    async apply(...manifests) {
      await cluster.gateway();
      await app.send('apply --server-side --force-conflicts --validate=false', ...manifests);
      for (const { metadata } of manifests) {
        const conditions = async () => {
          const { status, metadata: stored } = await routes.get(metadata.name);
          const current = status?.parents[0]?.conditions.filter(
            (each) => each.observedGeneration === stored.generation,
          );
          return Object.fromEntries(current?.map(({ type, status }) => [type, status]) ?? []);
        };
        await app.eventually(conditions).toMatchObject({ Accepted: 'True', ResolvedRefs: 'True' });
      }
    },

    /** For each rule, its backends as `NAME WEIGHT`. A Service of the new pods is `NAME-new`. */
    async weights(name = 'web') {
      const { spec } = await routes.get(name);
      return spec.rules.map(({ backendRefs }) =>
        backendRefs.map(({ name, weight }) => `${name.replace(/-new-\w+$/, '-new')} ${weight}`).join(', '),
      );
    },

    /** That of the app, and all that a release must leave of the routes as it found it. */
    async footprint() {
      const { items } = await cluster.api('GET', path);
      const kept = items.map(({ metadata: { uid, labels, annotations, managedFields }, spec }) => {
        const owners = managedFields.filter(({ subresource }) => subresource !== 'status');
        return { uid, labels, annotations, owners, spec };
      });
      return { ...(await app.footprint()), routes: kept };
    },

    traffic: ({ route = 'web', ...options } = {}) =>
      app.traffic({ host: hostOf(route), ...gateway, ...clients, ...options }),

    /** New connections and kept-alive ones through the gateway, and clients of the Service itself, as one. */
    async everyClient({ rate = 20 } = {}) {
      const all = await Promise.all([
        routes.traffic({ rate }),
        routes.traffic({ rate, keepAlive: true }),
        // A gRPC client of the Service itself keeps its one connection, which no release can move.
        ...(clients.grpc ? [] : [app.traffic({ rate })]),
      ]);
      return { stop: async () => sumOf(await Promise.all(all.map((traffic) => traffic.stop()))) };
    },

    /** The versions that answer a moment's requests. */
    async answers(options = {}) {
      const traffic = await routes.traffic({ rate: 100, ...options });
      await app.sleep(300);
      const { errors, versions } = await traffic.stop();
      expect(errors).toEqual({});
      return Object.keys(versions).sort();
    },
  };
  return routes;
}

function sumOf(reports: TrafficReport[]) {
  const clients = ['gateway', 'gateway, kept alive', 'Service'];
  const errors = reports.flatMap((report, index) =>
    Object.entries(report.errors).map(([kind, count]) => [`${clients[index]}: ${kind}`, count]),
  );
  return { sent: Math.min(...reports.map(({ sent }) => sent)), errors: Object.fromEntries(errors) };
}
