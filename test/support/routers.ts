import { fileURLToPath } from 'node:url';
import { GATEWAY, INGRESS_PORT } from '../cluster/gateway.js';
import { webDeployment, webService } from './manifests.js';
import { backend, routesIn } from './routes.js';

export const TRAEFIK_PLUGIN = fileURLToPath(new URL('../../examples/plugins/traefik-service.js', import.meta.url));
export const NGINX = 'nginx.ingress.kubernetes.io/';
export const GRPC_IMAGE = 'lab/grpc-web';

const GATEWAY_API = 'gateway.networking.k8s.io';
const COLLECTIONS = {
  HTTPRoute: [`${GATEWAY_API}/v1`, 'httproutes'],
  GRPCRoute: [`${GATEWAY_API}/v1`, 'grpcroutes'],
  ReferenceGrant: [`${GATEWAY_API}/v1beta1`, 'referencegrants'],
  Ingress: ['networking.k8s.io/v1', 'ingresses'],
  IngressRoute: ['traefik.io/v1alpha1', 'ingressroutes'],
  TraefikService: ['traefik.io/v1alpha1', 'traefikservices'],
};
const objectOf = (kind: string, spec: object, metadata = {}) => ({
  ...{ apiVersion: COLLECTIONS[kind][0], kind },
  ...{ metadata: { name: 'web', ...metadata }, spec },
});

export const hostIn = (namespace: string, name = 'web') => `${name}.${namespace}.test`;
export const edgeOf = (namespace: string) => `${namespace}-edge`;
export const pathTo = (name: string, path = '/') => ({
  ...{ path, pathType: 'Prefix' },
  backend: { service: { name, port: { number: 80 } } },
});

export function ingress(namespace: string, { name = 'web', paths = [pathTo('web')], annotations, ...spec } = {}) {
  const rules = [{ host: hostIn(namespace, name), http: { paths } }];
  return objectOf('Ingress', { ingressClassName: 'nginx', rules, ...spec }, { name, annotations });
}

export const traefikService = (...services: object[]) => objectOf('TraefikService', { weighted: { services } });

const gatewayRoute = (kind: string, namespace: string, to = {}, metadata = {}) => {
  const rules = [{ backendRefs: [{ ...backend('web'), ...to }] }];
  return objectOf(kind, { parentRefs: [GATEWAY], hostnames: [hostIn(namespace)], rules }, metadata);
};

/** For each router: its flags, the objects that lead to the Service `web`, and how its clients differ. */
export const ROUTERS = {
  httproute: { flags: () => '--route web', objects: (namespace) => [gatewayRoute('HTTPRoute', namespace)] },
  grpcroute: {
    flags: () => '--route grpcroute/web',
    objects: (namespace) => [gatewayRoute('GRPCRoute', namespace)],
    clients: { grpc: true },
  },
  'other-namespace': {
    flags: (namespace) => `--route httproute/${edgeOf(namespace)}/web`,
    objects: (namespace) => [
      // It names the Service, and so does not cover that of the new pods.
      objectOf('ReferenceGrant', {
        from: [{ group: GATEWAY_API, kind: 'HTTPRoute', namespace: edgeOf(namespace) }],
        to: [{ group: '', kind: 'Service', name: 'web' }],
      }),
      gatewayRoute('HTTPRoute', namespace, { namespace }, { namespace: edgeOf(namespace) }),
    ],
  },
  ingress: {
    flags: () => '--route ingress/web',
    objects: (namespace) => [ingress(namespace)],
    gateway: { port: INGRESS_PORT },
  },
  plugin: {
    flags: () => '--route traefikservice/web',
    plugin: `--plugin ${TRAEFIK_PLUGIN}`,
    objects: (namespace) => [
      traefikService({ name: 'web', port: 80 }),
      objectOf('IngressRoute', {
        routes: [{ match: `Host(\`${hostIn(namespace)}\`)`, services: [{ kind: 'TraefikService', name: 'web' }] }],
      }),
    ],
    gateway: { port: INGRESS_PORT },
  },
};
export type RouterName = keyof typeof ROUTERS;

export function grpcApp(version: string, replicas: number) {
  const container = { readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1, timeoutSeconds: 10 } };
  return [webDeployment({ replicas, image: `${GRPC_IMAGE}:${version}`, container }), webService()];
}

/** The app `web` of a test's namespace, behind one of the routers. */
export function routerIn(app, expect, name: RouterName) {
  const { cluster, namespace } = app;
  const { flags, objects, plugin = '', clients, gateway } = ROUTERS[name];
  const routes = routesIn(app, expect, { gateway, clients });
  const image = clients?.grpc ? GRPC_IMAGE : 'lab/web';
  const collectionOf = ({ kind, metadata }) =>
    `/apis/${COLLECTIONS[kind][0]}/namespaces/${metadata?.namespace ?? namespace}/${COLLECTIONS[kind][1]}`;
  const list = async (kind: string, metadata?) => (await cluster.api('GET', collectionOf({ kind, metadata }))).items;

  async function createEdge() {
    const { metadata } = await cluster.api('GET', `/api/v1/namespaces/${namespace}`);
    if ((await cluster.api('GET', `/api/v1/namespaces/${edgeOf(namespace)}`).catch(() => undefined))?.metadata) return;
    // It goes with the test's own namespace.
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: namespace, uid: metadata.uid }];
    await cluster.api('POST', '/api/v1/namespaces', { metadata: { name: edgeOf(namespace), ownerReferences } });
  }

  const router = {
    ...{ traffic: routes.traffic, everyClient: routes.everyClient, answers: routes.answers, list, plugin },
    /** The start of a command line that releases v2 through it. */
    canary: `canary web --image ${image}:v2 ${flags(namespace)} ${plugin}`,

    async prepare() {
      await cluster.gateway();
      for (const tag of clients?.grpc ? ['v1', 'v2'] : [])
        await cluster.publishImage(`${image}:${tag}`, { WITH: 'grpc' });
      if (name === 'other-namespace') await createEdge();
    },

    /** Makes the router's objects anew, and waits for the gateway to accept those that it has a status for. */
    async install(items = objects(namespace)) {
      for (const item of items) {
        const path = `${collectionOf(item)}/${item.metadata.name}`;
        const earlier = await list(item.kind, item.metadata);
        if (earlier.some(({ metadata }) => metadata.name === item.metadata.name)) await cluster.api('DELETE', path);
        await cluster.api('POST', collectionOf(item), item);
        const conditions = async () => (await cluster.api('GET', path)).status?.parents[0].conditions;
        if (item.spec.parentRefs)
          await app.eventually(async () => (await conditions())?.map(({ status }) => status)).toEqual(['True', 'True']);
      }
    },

    async deploy(replicas = 2, items?: object[]) {
      await router.prepare();
      await app.apply(...(clients?.grpc ? grpcApp('v1', replicas) : [webDeployment({ replicas }), webService()]));
      await app.rolledOut();
      await router.install(items);
    },

    /** That of the app, and all objects of the router's kinds, those that a release has made included. */
    async footprint() {
      const all = await Promise.all(objects(namespace).map(({ kind, metadata }) => list(kind, metadata)));
      const kept = all.flat().map(({ metadata: { uid, labels, annotations, managedFields }, spec }) => {
        const owners = managedFields?.filter(({ subresource }) => subresource !== 'status');
        return { uid, labels, annotations, owners, spec };
      });
      return { ...(await app.footprint()), routes: kept };
    },
  };
  return router;
}

/** A command line in which `ROUTE` stands for the router's flags. All but an abort get its plugin. */
export function throughRouter(line: string, namespace: string, name?: RouterName) {
  if (!name || line.startsWith('abort')) return line;
  const { flags, plugin = '' } = ROUTERS[name];
  return `${line.replace('ROUTE', flags(namespace))} ${plugin}`;
}

/** The app for a kill sweep's bench: asked by every kind of client, and with its routes in its footprint. */
export function behindRouter(app, expect, name: RouterName) {
  const router = routerIn(app, expect, name);
  return {
    ...app,
    async apply(...manifests) {
      await router.prepare();
      await app.apply(...manifests);
      await router.install();
    },
    traffic: router.everyClient,
    footprint: router.footprint,
  };
}
