import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { INGRESS_PORT } from '../cluster/gateway.js';
import { needsShared } from '../cluster/third-party.js';
import { modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { helmUser } from '../support/charts.js';
import { further } from '../support/further.js';
import { guardHasGone, publishNode } from '../support/guard.js';
import { webDeployment, webService } from '../support/manifests.js';
import { fitToStandIns, objectsIn, PODINFO } from '../support/public-manifests.js';
import { temporaryFolder, withRole } from '../support/roles.js';
import {
  edgeOf,
  GRPC_IMAGE,
  hostIn,
  ingress,
  NGINX,
  pathTo,
  ROUTERS,
  routerIn,
  TRAEFIK_PLUGIN,
  traefikService,
} from '../support/routers.js';
import { routesIn } from '../support/routes.js';

const ALL = Object.keys(ROUTERS);
const CHOSEN = { headers: { 'X-Canary': '1' } };
const headerFor = (name: string) => (name === 'plugin' ? '' : '--route-header X-Canary:1');
const weightsOf = ({ json }) => json.workloads.map(({ actualWeight }) => actualWeight);
const formatOf = async (app) =>
  JSON.parse((await app.get('configmaps', '-l', 'kube-rollout/release')).items[0].data['release.json']).format;

async function expectRefusals(app, expect, refusals) {
  for (const [flags, reason, words, env] of refusals) {
    const { json } = await app.rollout(`canary web --image lab/web:v2 --weight 5 ${flags}`, 2, env);
    expect.soft(json, flags).toMatchObject({ reason, message: expect.stringContaining(words) });
  }
  expect(await app.writes()).toEqual([]);
}

test.for(ALL.filter((name) => name !== 'httproute'))(
  'the router %s shares out the requests of kept-alive clients, and loses none up to the abort',
  async (name, { app, expect }) => {
    const router = routerIn(app, expect, name);
    await router.deploy(1);
    const before = await router.footprint();
    const clients = await router.traffic({ rate: 20, keepAlive: true });

    expect(weightsOf(await app.rollout(`${router.canary} --weight 20 ${headerFor(name)} ${QUICK}`))).toEqual([20]);
    // Of 400 requests or more, 10% and 30% are five standard deviations away. By pods, the share would be 50%.
    const share = await app.shareOf('v2', 400, () => router.traffic({ rate: 130, keepAlive: true }));
    expect(share).toBeGreaterThan(0.1);
    expect(share).toBeLessThan(0.3);
    if (headerFor(name)) expect(await router.answers(CHOSEN)).toEqual(['v2']);

    await app.rollout('abort web');
    await app.expectNoLoss(clients);
    expect(await router.footprint()).toEqual(before);
  },
);

further(test).for(ALL)(
  'through the router %s, 5 percent of two replicas gets 4 to 6 percent of 5,000 requests, and none is lost',
  { timeout: 480_000 },
  async (name, { app, expect, annotate }) => {
    const router = routerIn(app, expect, name);
    await router.deploy();
    const before = await router.footprint();
    const clients = await router.everyClient({ rate: 10 });

    await app.rollout(`${router.canary} --weight 5 ${QUICK}`);
    const share = await app.shareOf('v2', 5000, () => router.traffic({ rate: 400, keepAlive: true }));
    await annotate(`${name}: ${(100 * share).toFixed(2)}%`);
    expect(share).toBeGreaterThan(0.04);
    expect(share).toBeLessThan(0.06);

    await app.rollout(`promote web ${router.plugin}`);
    await app.eventually(async () => (await app.get('pods')).items.length).toBe(2);
    await app.expectNoLoss(clients);
    expect(await router.answers()).toEqual(['v2']);
    expect(await router.footprint()).toEqual(before);
  },
);

modelTest.for(ALL)(
  'the router %s moves both ways, and is as it was after a promotion',
  async (name, { app, expect }) => {
    const router = routerIn(app, expect, name);
    await router.deploy();
    const before = await router.footprint();
    const clients = await router.everyClient({ rate: 10 });

    await app.rollout(`${router.canary} --weight 60 ${headerFor(name)} ${QUICK}`);
    expect(await formatOf(app)).toBe(name === 'httproute' ? 1 : 2);
    expect(weightsOf(await app.rollout('status web'))).toEqual([60]);
    expect(weightsOf(await app.rollout(`canary web --weight 0 ${router.plugin}`))).toEqual([0]);
    expect(await router.answers()).toEqual(['v1']);

    expect(weightsOf(await app.rollout(`promote web ${router.plugin}`))).toEqual([100]);
    await app.expectNoLoss(clients);
    expect(await app.versions()).toEqual({ v2: 2 });
    expect(await router.footprint()).toEqual(before);
  },
);

modelTest.for(ALL)('abort frees the router %s when the record is gone', async (name, { app, expect }) => {
  const router = routerIn(app, expect, name);
  await router.deploy(1);
  const before = await router.footprint();
  const clients = await router.everyClient({ rate: 10 });
  await app.rollout(`${router.canary} --weight 50 ${QUICK}`);

  await app.kubectl('delete', 'configmaps', '-l', 'kube-rollout/release');
  expect((await app.rollout('abort web')).json).toMatchObject({ reason: 'Freed', restored: true });
  await app.expectNoLoss(clients);
  await app.eventually(async () => (await router.footprint()).routes).toEqual(before.routes);
  expect((await router.footprint()).marks).toEqual([]);
});

modelTest.for(['grpcroute', 'ingress', 'plugin'])(
  'a release may change the manifest of a route of %s too',
  async (name, { app, expect }) => {
    const router = routerIn(app, expect, name);
    await router.deploy(1);
    const [route] = ROUTERS[name].objects(app.namespace);
    const [backend] = route.spec.weighted?.services ?? route.spec.rules[0].backendRefs ?? [];
    if (backend) backend.weight = 3;
    else route.spec.rules[0].http.paths.push(pathTo('web', '/more'));
    const deployment = await app.get('deployment/web');
    const [{ image, readinessProbe }] = deployment.spec.template.spec.containers;
    const next = webDeployment({ replicas: 1, image: image.replace('v1', 'v2'), container: { readinessProbe } });
    const line = `canary --weight 50 ${ROUTERS[name].flags()} ${router.plugin} ${NO_WAITS}`;

    const before = await router.footprint();
    await app.release(line, [next, route]);
    await app.rollout('abort web');
    expect((await router.footprint()).routes.map(({ spec }) => spec)).toEqual(before.routes.map(({ spec }) => spec));

    await app.release(line, [next, route]);
    await app.rollout(`promote web ${router.plugin}`);
    expect((await router.list(route.kind)).map(({ spec }) => spec)).toMatchObject([route.spec]);
  },
);

modelTest(
  'workloads behind one Ingress each get a canary Ingress with only their own paths',
  async ({ app, expect }) => {
    const router = routerIn(app, expect, 'ingress');
    const annotations = { [`${NGINX}load-balance`]: 'ewma', 'cert-manager.io/issuer': 'ca' };
    const paths = [pathTo('web'), pathTo('api', '/api'), pathTo('legacy', '/old')];
    const tls = [{ hosts: [hostIn(app.namespace)] }];
    await router.deploy(1, [
      ingress(app.namespace, { paths, annotations, tls }),
      ingress(app.namespace, { name: 'www' }),
    ]);
    await app.deploy({ name: 'api', replicas: 1 });
    const before = await router.footprint();

    const { stderr } = await app.rollout(`${router.canary} --weight 5 --route-header X-Canary:yes ${QUICK}`);
    expect(stderr).toContain('ingress/www points at the same Service as ingress/web');
    expect(stderr).toContain('to follow 5%, which no status confirms');
    await app.rollout(`canary api --image lab/web:v2 --route ingress/web --weight 30 ${NO_WAITS}`);
    const canaries = (await router.list('Ingress')).filter(({ metadata }) => metadata.name.includes('-new-'));
    const [ofWeb, ofApi] = ['/', '/api'].map((path) =>
      canaries.find(({ spec }) => spec.rules[0].http.paths[0].path === path),
    );
    expect(ofWeb.spec).toEqual(ingress(app.namespace, { paths: [pathTo(expect.stringMatching(/^web-new-/))] }).spec);
    expect(ofWeb.metadata.annotations).toEqual({
      [`${NGINX}canary`]: 'true',
      [`${NGINX}canary-weight`]: '5',
      [`${NGINX}canary-by-header`]: 'X-Canary',
      [`${NGINX}canary-by-header-value`]: 'yes',
      [`${NGINX}load-balance`]: 'ewma',
      'kube-rollout/held': expect.any(String),
    });

    await app.kubectl('annotate', `ingress/${ofApi.metadata.name}`, `${NGINX}canary-weight=90`, '--overwrite');
    expect((await app.rollout('promote api', 1)).json).toMatchObject({ reason: 'ChangedByOthers', restored: true });
    await app.rollout('promote web');
    expect(await router.footprint()).toEqual(before);
  },
);

modelTest('an Ingress whose canary might be ignored is refused, unless the user insists', async ({ app, expect }) => {
  const router = routerIn(app, expect, 'ingress');
  const { namespace } = app;
  const classes = '/apis/networking.k8s.io/v1/ingressclasses';
  const { uid } = (await app.cluster.api('GET', `/api/v1/namespaces/${namespace}`)).metadata;
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: namespace, uid }];
  await app.post(classes, {
    metadata: { name: namespace, ownerReferences },
    spec: { controller: 'nginx.org/ingress-controller' },
  });
  await router.deploy(1, [
    ingress(namespace),
    ingress(namespace, { name: 'f5', ingressClassName: namespace }),
    ingress(namespace, { name: 'classless', ingressClassName: undefined }),
    ingress(namespace, { name: 'tls', annotations: { [`${NGINX}ssl-passthrough`]: 'true' } }),
    { ...ingress(namespace), metadata: { name: 'theirs', annotations: { [`${NGINX}canary`]: 'true' } } },
  ]);

  await expectRefusals(app, expect, [
    ['--route ingress/f5', 'UnknownIngressClass', 'belongs to nginx.org/ingress-controller'],
    ['--route ingress/classless', 'UnknownIngressClass', 'it has no class'],
    ['--route ingress/tls', 'RouteMismatch', 'passes TLS through'],
    ['--route ingress/web', 'RouteMismatch', 'already has a canary, ingress/theirs'],
    ['--route ingress/web --route-header X-Canary:$host;', 'InvalidOption', 'may hold only letters'],
    ['--route ingress/wed', 'RouteNotFound', 'Did you mean "ingress/web"'],
    ['--route shop/web', 'InvalidOption', 'there is no router "shop"'],
    ['--trust-route', 'InvalidOption', 'goes with --route'],
  ]);
  await app.kubectl('delete', 'ingress/theirs');
  const insisting = `canary web --image lab/web:v2 --weight 5 --route ingress/f5 --trust-route ${NO_WAITS}`;
  expect(weightsOf(await app.rollout(insisting))).toEqual([5]);
  expect(weightsOf(await app.rollout('canary web --weight 10'))).toEqual([10]);
});

further(test)(
  'missing rights are named in the namespace where they are missing',
  async ({ app, expect, onTestFinished }) => {
    const router = routerIn(app, expect, 'other-namespace');
    await router.deploy(1, [...ROUTERS['other-namespace'].objects(app.namespace), ingress(app.namespace)]);
    const edit = await withRole(app, 'edit', onTestFinished);
    const edge = edgeOf(app.namespace);
    await expectRefusals(app, expect, [
      [`--route httproute/${edge}/web`, 'Forbidden', `"${edge}": get httproutes`, edit],
      [`--route httproute/${edge}/web`, 'Forbidden', 'create referencegrants', edit],
      ['--route ingress/web', 'UnknownIngressClass', 'may not list ingressclasses', edit],
    ]);
    await app.rollout(
      `canary web --image lab/web:v2 --steps 100 --interval 0 --route ingress/web --trust-route ${NO_WAITS}`,
      0,
      edit,
    );
  },
);

further(test)(
  'the new pods get node ports if their Service has them, unless a quota forbids it',
  async ({ app, expect }) => {
    const router = routerIn(app, expect, 'httproute');
    await router.deploy(1);
    await app.apply(webService('web', { app: 'web' }, { type: 'LoadBalancer' }));
    const canaryService = async () => (await app.get('services', '-l', 'kube-rollout/release')).items[0].spec;

    await app.rollout(`${router.canary} --weight 5 ${NO_WAITS}`);
    expect(await canaryService()).toMatchObject({ type: 'NodePort', ports: [{ nodePort: expect.any(Number) }] });
    await app.rollout('abort web');

    await app.kubectl('create', 'quota', 'ports', '--hard=services.nodeports=1');
    await app
      .eventually(async () => (await app.get('resourcequota/ports')).status.used)
      .toEqual({ 'services.nodeports': '1' });
    expect((await app.rollout(`${router.canary} --weight 5 ${NO_WAITS}`)).stderr).toContain('gets no node ports');
    expect(await canaryService()).toMatchObject({ type: 'ClusterIP' });
  },
);

modelTest(
  "promote names a router's missing plugin, and abort keeps what others have changed",
  async ({ app, expect }) => {
    const router = routerIn(app, expect, 'plugin');
    await router.deploy(1, [traefikService({ name: 'web', port: 80, weight: 3 }, { name: 'api', port: 80 })]);
    await app.deploy({ name: 'api', replicas: 1 });
    const weighted = async () => (await router.list('TraefikService'))[0].spec.weighted;
    const weights = async () => (await weighted()).services.map(({ name, weight }) => `${name.slice(0, 7)} ${weight}`);
    const patch = (path, value) =>
      app.kubectl('patch', 'traefikservice/web', '--type=json', '-p', JSON.stringify([{ op: 'add', path, value }]));
    const own = await weighted();

    await app.rollout(`${router.canary} --weight 10 ${NO_WAITS}`);
    expect(await weights()).toEqual(['web 270', 'web-new 30', 'api 100']);
    for (const line of ['promote web', 'resume web', 'canary web --weight 20']) {
      const { json } = await app.rollout(line, 2);
      expect(json).toMatchObject({ reason: 'RouterMissing', message: expect.stringContaining('"traefikservice"') });
    }
    await app.rollout(`${router.canary.replace('web', 'api')} --weight 50 ${NO_WAITS}`);
    await patch('/spec/weighted/sticky', { cookie: {} });
    await app.rollout('abort web');
    expect(JSON.stringify(await weighted())).not.toContain('web-new');
    expect(weightsOf(await app.rollout('status api'))).toEqual([50]);
    await app.rollout('abort api');
    expect(await weighted()).toEqual({ ...own, sticky: { cookie: {} } });

    await app.rollout(`${router.canary} --weight 10 ${NO_WAITS}`);
    await patch('/spec/weighted/services/2/weight', 7);
    const { json } = await app.rollout(`promote web ${router.plugin}`, 1);
    expect(json).toMatchObject({ reason: 'ChangedByOthers', restored: true });
    expect(await weights()).toEqual(['web 270', 'web 30', 'api 7']);
  },
);

further(test)('a faulty router is refused before any write', async ({ app, expect, onTestFinished }) => {
  const router = routerIn(app, expect, 'plugin');
  await router.deploy(1);
  const folder = await temporaryFolder(onTestFinished);
  const changed = async (name: string, members: string) => {
    const text = `import base from ${JSON.stringify(TRAEFIK_PLUGIN)}; export default { ...base, ${members} };`;
    await writeFile(join(folder, `${name}.mjs`), text);
    return `--route traefikservice/web --plugin ${join(folder, `${name}.mjs`)}`;
  };
  await expectRefusals(app, expect, [
    ['--route traefikservice/web', 'InvalidOption', 'Others need their --plugin'],
    [`--route traefikservice/web ${router.plugin} --route-header A:b`, 'InvalidOption', 'does not take --route-header'],
    [`--route traefikservice/web ${router.plugin} --detach`, 'InvalidOption', 'cannot go along with --detach'],
    [await changed('throws', 'divert() { throw new Error("oops"); }'), 'InvalidPlugin', 'oops'],
    [await changed('blind', 'services() { throw new Error("blind"); }'), 'InvalidPlugin', 'blind'],
    [await changed('idle', 'divert: ({ spec }) => spec'), 'InvalidPlugin', 'gives no share'],
    [await changed('silent', 'divert() {}'), 'InvalidPlugin', 'returns no spec'],
    [await changed('taken', 'name: "ingress"'), 'InvalidPlugin', 'is taken'],
    [await changed('nowhere', 'resource: {}'), 'InvalidPlugin', 'A router has'],
  ]);
});

further(test).for([
  ['ingress', { gateway: { port: INGRESS_PORT } }],
  ['grpcroute', { clients: { grpc: true } }],
])(
  "podinfo's chart is released by its own %s",
  { timeout: 480_000 },
  async ([kind, options], { app, expect, task }) => {
    needsShared('podinfo')(task.context);
    const [parent, host] = [await app.cluster.gateway(), hostIn(app.namespace)];
    const router = routerIn(app, expect, kind);
    await router.prepare();
    const chart = join(PODINFO, 'chart');
    const helm = helmUser(app, 4, chart);
    const valuesAt = (tag: string) => ({
      ...{ replicaCount: 2, 'image.repository': kind === 'ingress' ? 'lab/web' : GRPC_IMAGE, 'image.tag': tag },
      extraEnvs: [{ name: 'PORT', value: '9898 9999' }],
      ingress: { enabled: true, className: 'nginx', hosts: [{ host, paths: [{ path: '/', pathType: 'Prefix' }] }] },
      grpcRoute: { enabled: true, parentRefs: [parent], hostnames: [host], rules: [{}] },
    });
    // The gRPC stand-in cannot answer the chart's HTTP probes, so it gets the rendered chart with others.
    async function releaseRendered(line: string, values: object) {
      const flags = Object.entries(values).map(([key, value]) => `--set-json=${key}=${JSON.stringify(value)}`);
      const items = objectsIn(await helm.helm('template shop --skip-tests', chart, ...flags));
      for (const { spec } of items) if (spec?.template) fitToStandIns(spec.template.spec);
      await app.release(`${line} --app shop`, items);
    }
    const release = kind === 'ingress' ? helm.release : releaseRendered;
    await release('rolling --settle 0', valuesAt('v1'));
    const routes = routesIn(app, expect, options);
    const clients = await routes.traffic({ rate: 20, keepAlive: true });
    const specs = async () => (await router.footprint()).routes.map(({ uid, spec }) => ({ uid, spec }));
    const before = await specs();

    await release(`canary --weight 20 --route ${kind}/shop-podinfo --route-header X-Canary:1 ${QUICK}`, valuesAt('v2'));
    const share = await app.shareOf('v2', 400, () => routes.traffic({ rate: 130, keepAlive: true }));
    expect(share).toBeGreaterThan(0.1);
    expect(share).toBeLessThan(0.3);
    expect(await routes.answers(CHOSEN)).toEqual(['v2']);
    await app.rollout('promote --app shop');
    await app.expectNoLoss(clients);
    expect(await routes.answers()).toEqual(['v2']);
    expect(await specs()).toEqual(before);
  },
);

further(test).for(['ingress', 'other-namespace'])(
  "a guard's Role covers the router %s",
  async (name, { app, expect }) => {
    const router = routerIn(app, expect, name);
    await Promise.all([router.deploy(1), publishNode(app.cluster)]);
    const before = await router.footprint();
    const { json } = await app.rollout(`${router.canary} --steps 10,50 --interval 1s --detach ${NO_WAITS}`);
    expect(json.outcome).toBe('detached');
    expect(await guardHasGone(app)).toMatchObject({ outcome: 'succeeded' });
    expect(await router.footprint()).toEqual(before);
  },
);
