import { modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { further } from '../support/further.js';
import { MORTAL, webDeployment, webService } from '../support/manifests.js';
import { withRole } from '../support/roles.js';
import { backend, routesIn, underPath } from '../support/routes.js';

const HEADER = '--route-header X-Canary:1';
const CHOSEN = { headers: { 'X-Canary': '1' } };
const weightsOf = ({ json }) => json.workloads.map(({ actualWeight }) => actualWeight);

test('5% of two replicas gets its share of the requests, and no client loses one up to the promotion', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const routes = routesIn(app, expect);
  await app.deploy();
  await routes.apply(routes.manifest());
  const before = await routes.footprint();
  const clients = await routes.everyClient({ rate: 10 });

  const paused = await app.rollout(`canary web --image lab/web:v2 --weight 5 --route web ${HEADER} ${QUICK}`);
  expect(weightsOf(paused)).toEqual([5]);
  expect(await app.versions()).toEqual({ v1: 2, v2: 1 });
  const [tested] = (await app.pods()).filter(({ image }) => image.endsWith('v2'));

  expect(await routes.weights()).toEqual(['web 95, web-new 5', 'web-new 1']);
  const status = await app.rollout('status web', 0, await withRole(app, 'view', onTestFinished));
  expect(weightsOf(status)).toEqual([5]);
  expect(status.json.workloads[0].revisions.map(({ share }) => share)).toEqual([5, 95]);
  expect(await routes.answers(CHOSEN)).toEqual(['v2']);

  const direct = await app.traffic();
  // Of 1,000 requests or more, 1% and 10% are over five standard deviations away. By pods, the share would be 33%.
  const share = await app.shareOf('v2', 1000, () => routes.traffic({ rate: 300, keepAlive: true }));
  expect(share).toBeGreaterThan(0.01);
  expect(share).toBeLessThan(0.1);
  expect(Object.keys((await app.expectNoLoss(direct)).versions)).toEqual(['v1']);

  expect(weightsOf(await app.rollout('promote web'))).toEqual([100]);
  await app.eventually(async () => (await app.get('pods')).items.length).toBe(2);
  await app.expectNoLoss(clients);
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.pods()).toContainEqual(tested);
  expect(await routes.footprint()).toEqual(before);
});

modelTest('the weight moves both ways, and the new pods follow it', async ({ app, expect }) => {
  const routes = routesIn(app, expect);
  await app.deploy();
  await routes.apply(routes.manifest());
  const before = await routes.footprint();
  const clients = await routes.everyClient();
  const paused = await app.rollout(`canary web --image lab/web:v2 --weight 0 --route web ${HEADER} ${QUICK}`);
  expect(weightsOf(paused)).toEqual([0]);
  expect(await routes.answers()).toEqual(['v1']);

  expect(weightsOf(await app.rollout('canary web --weight 60'))).toEqual([60]);
  expect(await app.versions()).toEqual({ v1: 2, v2: 2 });
  expect(weightsOf(await app.rollout('canary web --weight 1'))).toEqual([1]);
  expect(await app.versions()).toEqual({ v1: 2, v2: 1 });
  expect(await routes.weights()).toEqual(['web 99, web-new 1', 'web-new 1']);
  expect((await app.rollout('canary web --weight 1 --route other', 2)).json.reason).toBe('ReleaseUnderWay');

  await app.rollout('abort web');
  await app.expectNoLoss(clients);
  expect(await routes.footprint()).toEqual(before);
});

test('under blue/green only the header reaches green, and abort frees the route when the record is gone', async ({
  app,
  expect,
}) => {
  const routes = routesIn(app, expect);
  await app.deploy({ replicas: 1 });
  await routes.apply(routes.manifest());
  const before = await routes.footprint();

  await app.rollout(`blue-green web --image lab/web:v2 --no-switch --route web ${HEADER} ${NO_WAITS}`);
  await app.eventually(() => routes.answers(CHOSEN).catch(String)).toEqual(['v2']);
  expect(await routes.answers({ headers: { 'X-Canary': '10' } })).toEqual(['v1']);

  await app.kubectl('delete', 'configmaps', '-l', 'kube-rollout/release');
  expect((await app.rollout('abort web')).json).toMatchObject({ reason: 'Freed', restored: true });
  // Only the record knew who had owned the selector.
  const withoutOwners = (footprint) => JSON.stringify(footprint, (key, value) => (key === 'fieldsV1' ? 0 : value));
  await app.eventually(async () => withoutOwners(await routes.footprint())).toEqual(withoutOwners(before));
});

modelTest(
  'workloads share routes, and filters, other backends and a change made meanwhile are kept',
  async ({ app, expect }) => {
    const routes = routesIn(app, expect);
    const metadata = { labels: { tier: 'front' } };
    const autoscaler = {
      apiVersion: 'autoscaling/v2',
      kind: 'HorizontalPodAutoscaler',
      metadata: { name: 'api' },
      spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'api' }, maxReplicas: 3 },
    };
    await Promise.all([
      app.deploy({ replicas: 1, metadata }),
      app.deploy({ name: 'api', replicas: 1, metadata }, autoscaler, webService('legacy', { app: 'api' })),
    ]);
    const filters = [{ type: 'RequestHeaderModifier', requestHeaderModifier: { set: [{ name: 'A', value: 'b' }] } }];
    await routes.apply(
      routes.manifest('site', [
        { filters, backendRefs: [backend('web', 9), backend('api', 1)] },
        { matches: underPath('/old'), backendRefs: [backend('web', 0), backend('legacy', 7)] },
      ]),
      routes.manifest('api'),
    );
    const before = await routes.footprint();

    const line = `canary -l tier=front --image lab/web:v2 --weight 80 --route site --route api ${NO_WAITS}`;
    expect(weightsOf(await app.rollout(line))).toEqual([80, 80]);
    expect(await routes.weights('site')).toEqual([
      'web 180, web-new 720, api 20, api-new 80',
      'web 0, legacy 20, legacy-new 80',
    ]);
    expect(await routes.weights('api')).toEqual(['api 20, api-new 80']);
    expect((await routes.get('site')).spec.rules[0].filters).toEqual(filters);
    const status = await app.rollout('status web');
    expect(weightsOf(status)).toEqual([80, 80]);
    expect(status.json.workloads[0].revisions.map(({ share }) => share)).toEqual([80, 20]);

    const timeouts = { request: '9s' };
    const change = [{ op: 'add', path: '/spec/rules/0/timeouts', value: timeouts }];
    await app.kubectl('patch', 'httproute/site', '--type=json', '-p', JSON.stringify(change));
    expect((await app.rollout('promote web')).stderr).toContain('someone else changed httproute/site');
    const [api, site] = before.routes;
    site.spec.rules[0].timeouts = timeouts;
    expect(await routes.footprint()).toMatchObject({
      ...before,
      routes: [api, { ...site, owners: expect.anything() }],
    });
  },
);

modelTest('a failed version is rolled back, and its route with it', async ({ app, expect }) => {
  const routes = routesIn(app, expect);
  await app.deploy({ replicas: 1, container: MORTAL });
  await routes.apply(routes.manifest());
  const before = await routes.footprint();

  const failing = app.start(`canary web --image lab/web:v2 --steps 10 --interval 10m --route web ${NO_WAITS}`);
  await failing.said(/watching the new pods/);
  expect(await routes.weights()).toEqual(['web 90, web-new 10']);
  const [pod] = (await app.pods()).filter(({ image }) => image.endsWith('v2'));
  await app.crash(pod.name);
  expect(await failing.ended).toMatchObject({ code: 1, json: { restored: true } });
  expect(await routes.footprint()).toEqual(before);
});

further(test)('a release whose weights someone has overwritten is rolled back', async ({ app, expect }) => {
  const routes = routesIn(app, expect);
  await app.deploy({ replicas: 1 });
  await routes.apply(routes.manifest());
  const before = await routes.footprint();

  await app.rollout(`canary web --image lab/web:v2 --weight 10 --route web ${NO_WAITS}`);
  await routes.apply(routes.manifest('web', [{ backendRefs: [backend('web', 3)] }]));
  const { json } = await app.rollout('promote web', 1);
  expect(json).toMatchObject({ reason: 'ChangedByOthers', restored: true });
  expect(json.message).toContain('httproute/web');
  const after = await routes.footprint();
  expect(await routes.weights()).toEqual(['web 3']);
  expect(after).toMatchObject({ marks: [], objects: before.objects, routes: [{ annotations: undefined }] });
  expect(after.routes[0].owners.map(({ manager }) => manager)).toEqual(['kubectl']);
});

async function expectRefusals(app, expect, refusals) {
  for (const [line, reason, words, env] of refusals) {
    const { json } = await app.rollout(`canary ${line} --image lab/web:v2`, 2, env);
    expect.soft(json, line).toMatchObject({ reason, message: expect.stringContaining(words) });
  }
}

test('a route that the gateway or the API server will not take is refused before any write', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const routes = routesIn(app, expect);
  await app.deploy({ replicas: 1 });
  const rules = Array.from({ length: 9 }, (_, index) => ({
    matches: underPath(`/${index}`),
    backendRefs: [backend('web')],
  }));
  await routes.apply(routes.manifest(), routes.manifest('long', rules));
  const toWeb = [{ backendRefs: [backend('web')] }];
  await app.apply(
    routes.manifest('unheard', toWeb, { name: 'no-such-gateway' }),
    routes.manifest('broken', [{ backendRefs: [backend('web'), backend('gone')] }]),
  );
  const edit = await withRole(app, 'edit', onTestFinished);

  const refusals = [
    ['web --weight 5 --route unheard', 'RouteNotAccepted', 'gateway/no-such-gateway has not answered'],
    ['web --weight 5 --route broken', 'RouteNotAccepted', 'BackendNotFound'],
    [`web --weight 5 --route long ${HEADER}`, 'Rejected', 'at most 16'],
    ['web --weight 5 --route web', 'Forbidden', 'patch httproutes.gateway.networking.k8s.io', edit],
  ];
  await expectRefusals(app, expect, refusals);
  expect(await app.writes()).toEqual([]);
});

modelTest(
  'a route that does not fit is refused, a dry run shows one that does, and neither writes',
  async ({ app, expect }) => {
    const routes = routesIn(app, expect);
    const db = { ...webDeployment({ name: 'db', replicas: 0 }), kind: 'StatefulSet' };
    await app.deploy({ replicas: 1 }, db, webService('elsewhere', { app: 'web', never: 'there' }));
    await routes.apply(routes.manifest(), routes.manifest('elsewhere'));

    await expectRefusals(app, expect, [
      ['web --weight 5 --route wed', 'RouteNotFound', 'Did you mean "web"?'],
      ['web --weight 5 --route elsewhere', 'RouteMismatch', 'sends nothing to a Service of deployment/web'],
      ['web --weight 0', 'InvalidOption', 'needs a --route'],
      ['sts/db --weight 5 --route web', 'NotRoutable', 'statefulset/db'],
    ]);

    const { json } = await app.rollout('canary web --image lab/web:v2 --weight 1 --route web --dry-run');
    expect(json.plan[0]).toMatchObject({
      description: 'send 1% to the new version by httproute/web',
      pods: { 'deployment/web': { old: 1, new: 1 } },
    });
    expect(await app.writes()).toEqual([]);
  },
);
