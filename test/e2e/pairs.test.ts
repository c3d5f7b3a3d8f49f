import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import { SHORT_LOCK } from '../faults/scenarios.js';
import { modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { webDeployment, webService } from '../support/manifests.js';

const example = (path: string) => fileURLToPath(new URL(`../../examples/${path}`, import.meta.url));
const objectsIn = (...files: string[]) =>
  files.flatMap((file) => parseAllDocuments(readFileSync(file, 'utf8')).map((document) => document.toJS()));

const side = (version: string, options = {}) =>
  webDeployment({ name: `web-${version}`, replicas: 1, labels: { app: 'web', version }, ...options });
const serviceOn = (version: string, name = 'web') => webService(name, { app: 'web', version });

const selectorOf = async (app, name = 'web') => (await app.get(`service/${name}`)).spec.selector;
/** Each Deployment as `REPLICAS TAG`. */
const deployments = async (app) =>
  Object.fromEntries(
    (await app.get('deployments')).items.map(({ metadata, spec }) => [
      metadata.name,
      `${spec.replicas} ${spec.template.spec.containers[0].image.split(':')[1]}`,
    ]),
  );

modelTest(
  'the blue/green example goes to green and back to blue on one node port, and loses no request',
  async ({ app, expect }) => {
    const [service, blue, green] = ['service', 'blue', 'green'].map((name) => example(`blue-green-pair/${name}.yaml`));
    await app.apply(...objectsIn(service, blue));
    await app.rolledOut('app-blue');
    const before = await app.get('service/app');
    const traffic = await app.traffic({ service: 'app' });

    const toGreen = `blue-green app-blue -f ${green} --hold 0 ${QUICK}`;
    const { json } = await app.rollout(toGreen);
    expect(json.workloads).toMatchObject([{ name: 'app-green', actualWeight: 100, replicas: 2, readyPods: 2 }]);
    expect(await deployments(app)).toEqual({ 'app-blue': '0 v1', 'app-green': '2 v2' });
    const after = await app.get('service/app');
    expect(after.spec).toEqual({ ...before.spec, selector: { app: 'app', version: 'green' } });
    expect(after.metadata.managedFields).toEqual(before.metadata.managedFields);
    expect((await app.rollout(toGreen)).json.outcome).toBe('unchanged');
    expect((await app.rollout(`${toGreen} --image lab/web:v3`, 2)).json.reason).toBe('SecondIsLive');

    // The Service's manifest names blue, which must not get traffic before it is ready.
    await app.rollout(`blue-green app-green -f ${blue} -f ${service} --image lab/web:v3 --hold 0 ${QUICK}`);
    expect(await deployments(app)).toEqual({ 'app-blue': '2 v3', 'app-green': '0 v2' });
    expect((await app.get('service/app')).spec).toEqual(before.spec);
    expect((await app.footprint()).marks).toEqual([]);
    expect(Object.keys((await app.expectNoLoss(traffic)).versions).sort()).toEqual(['v1', 'v2', 'v3']);
  },
);

modelTest(
  'the canary example takes a share, is promoted into the first Deployment, and loses no request',
  async ({ app, expect }) => {
    await app.apply(
      ...objectsIn(
        ...readdirSync(example('canary-pair'))
          .filter((name) => name.endsWith('.yaml'))
          .map((name) => example(`canary-pair/${name}`)),
      ),
    );
    await app.rolledOut('app');
    const before = await app.footprint();
    const traffic = await app.traffic({ service: 'app' });

    const canary = `canary app --with deploy/app-canary --image lab/web:v2 --weight 30 ${QUICK}`;
    expect((await app.rollout(canary)).json).toMatchObject({ outcome: 'paused', workloads: [{ actualWeight: 33.3 }] });
    expect(await deployments(app)).toEqual({ app: '2 v1', 'app-canary': '1 v2' });
    const { workloads } = (await app.rollout('status app-canary')).json;
    expect(Object.fromEntries(workloads.map(({ name, revisions }) => [name, revisions[0].share]))).toEqual({
      app: 66.7,
      'app-canary': 33.3,
    });
    expect((await app.rollout('rolling app-canary --image lab/web:v3', 2)).json.reason).toBe('ReleaseUnderWay');

    await app.rollout('canary app --weight 70');
    expect(await app.versions('app=app')).toEqual({ v1: 1, v2: 2 });
    await app.rollout('promote app');
    expect(await deployments(app)).toEqual({ app: '2 v2', 'app-canary': '0 v1' });
    expect(await app.versions('app=app')).toEqual({ v2: 2 });
    expect(await app.footprint()).toEqual(before);
    expect((await app.rollout(canary)).json.outcome).toBe('unchanged');
    await app.expectNoLoss(traffic);
  },
);

modelTest(
  'a second that fails is removed with its configuration, and one that is staged can be replaced or aborted',
  async ({ app, expect }) => {
    const settings = (MESSAGE: string) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'settings' },
      data: { MESSAGE },
    });
    const container = { envFrom: [{ configMapRef: { name: 'settings' } }] };
    const green = (tag: string) => [settings('new'), side('green', { image: `lab/web:${tag}`, container })];
    await app.apply(settings('old'), side('blue', { container }), serviceOn('blue'), serviceOn('blue', 'web-blue'));
    await app.rolledOut('web-blue');
    const [before, pods] = [await app.footprint(), await app.pods()];

    const failed = await app.release(`blue-green web-blue ${NO_WAITS}`, green('missing'), 1);
    expect(failed.json).toMatchObject({ reason: 'ImagePullFailed', restored: true });
    expect(await app.footprint()).toEqual(before);

    const staged = await app.release(`blue-green web-blue --no-switch ${NO_WAITS}`, green('v2'));
    expect(staged.json.workloads).toMatchObject([{ actualWeight: 0, previewService: 'web-green-preview' }]);
    expect(await selectorOf(app)).toEqual({ app: 'web', version: 'blue' });
    expect((await app.get('configmap/settings')).data.MESSAGE).toBe('old');

    // A canary widens every Service to both sides for as long as it lasts.
    await app.release(`canary web-blue --weight 50 --replace --service web ${NO_WAITS}`, green('v3'));
    expect(await selectorOf(app)).toEqual({ app: 'web' });
    expect(await app.versions()).toEqual({ v1: 1, v3: 1 });
    await app.rollout('abort web-green');
    expect(await app.footprint()).toEqual(before);
    expect(await app.pods()).toEqual(pods);
  },
);

test('a canary leaves the replicas of an autoscaled first alone, and removes the second that it made', async ({
  app,
  expect,
}) => {
  const autoscaler = {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, maxReplicas: 3 },
  };
  await app.deploy({ replicas: 1 }, autoscaler);
  const before = await app.footprint();
  const traffic = await app.traffic({ rate: 20 });
  const release = () =>
    app.release(`canary web --steps 50 --interval 0 ${QUICK}`, [side('canary', { image: 'lab/web:v2' })]);

  const { stderr } = await release();
  expect(stderr).not.toMatch(/(lowering|raising) deployment\/web to/);
  expect(await deployments(app)).toEqual({ web: '1 v2' });
  expect(await app.footprint()).toEqual(before);
  await app.expectNoLoss(traffic);
  expect((await release()).json.outcome).toBe('unchanged');
});

modelTest('a Service that someone else has pointed at the second keeps its pods', async ({ app, expect }) => {
  await app.apply(side('blue'), side('green', { replicas: 0, image: 'lab/web:v2' }), serviceOn('blue'));
  await app.rolledOut('web-blue');
  await app.rollout(`blue-green web-blue --with web-green --no-switch ${NO_WAITS}`);
  await app.apply(serviceOn('green'));

  expect((await app.rollout('promote web-blue', 1)).json.reason).toBe('ChangedByOthers');
  expect(await selectorOf(app)).toEqual({ app: 'web', version: 'green' });
  expect(await deployments(app)).toEqual({ 'web-blue': '1 v1', 'web-green': '1 v2' });
  expect((await app.footprint()).marks).toEqual([]);
});

modelTest.for([
  { strategy: 'blue-green --hold 0', ends: { 'web-blue': '0 v1', 'web-green': '1 v2' } },
  { strategy: 'canary --steps 100 --interval 0', ends: { 'web-blue': '1 v2' } },
])(
  '$strategy is aborted after its commit without losing a request',
  async ({ strategy, ends }, { app, proxy, expect }) => {
    await app.apply(side('blue'), serviceOn('blue'));
    await app.rolledOut('web-blue');
    const before = await app.footprint();
    const traffic = await app.traffic({ rate: 20 });

    const manifest = JSON.stringify(side('green', { image: 'lab/web:v2' }));
    const victim = app.start(`${strategy} web-blue -f - ${QUICK} ${SHORT_LOCK}`, proxy.env, manifest);
    proxy.inject(({ method, resource }) => {
      if (method !== 'DELETE' || resource !== 'configmaps') return undefined;
      victim.child.kill('SIGKILL');
      return 'reset';
    });
    expect((await victim.ended).signal).toBe('SIGKILL');
    expect(await deployments(app)).toEqual(ends);

    await app.rollout(`abort web-blue ${SHORT_LOCK}`);
    expect(await app.versions()).toEqual({ v1: 1 });
    expect(await app.footprint()).toEqual(before);
    await app.expectNoLoss(traffic);
  },
);

modelTest(
  'what is no pair is refused with the cause, and a dry run shows the plan, with nothing written',
  async ({ app, expect }) => {
    // No pod can be scheduled, so the replicas cost nothing.
    const idle = { pod: { nodeSelector: { no: 'node' } } };
    const other = (name: string, labels: object) => webDeployment({ name, labels, replicas: 0 });
    await app.apply(
      side('blue', { ...idle, replicas: 4 }),
      side('green', { ...idle, replicas: 0, image: 'lab/web:v2' }),
      other('worker', { app: 'worker', version: 'green' }),
      other('twin', { app: 'web', version: 'blue' }),
      serviceOn('blue'),
    );
    const refusals = [
      ['blue-green web-blue --with worker', 'NotAPair', 'service/web selects app=web,version=blue'],
      ['canary web-blue --with twin --weight 20', 'NotAPair', 'no label of their own'],
      ['blue-green web-blue --with nothing', 'WorkloadNotFound', 'give its manifest with -f'],
      ['rolling web-blue --with web-green', 'InvalidOption', 'Use `rollout blue-green` or `rollout canary`'],
      ['canary web-green --with web-blue --weight 20', 'SecondIsLive', 'Name web-blue as the target'],
    ];
    for (const [line, reason, words] of refusals)
      expect((await app.rollout(line, 2)).json, line).toMatchObject({
        reason,
        message: expect.stringContaining(words),
      });

    // It would share the Service.
    await app.kubectl('delete', 'deployment/twin');
    const { plan, diff } = (await app.rollout('canary web-blue --with web-green --weight 20 --dry-run')).json;
    expect(plan[0].pods).toEqual({ 'deployment/web-blue': { old: 4, new: 1 } });
    expect(diff.join('\n')).toMatch(/^\+.*lab\/web:v2/m);
    expect(await app.writes()).toEqual([]);
  },
);
