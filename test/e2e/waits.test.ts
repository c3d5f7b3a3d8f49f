import { describe } from 'vitest';
import { cluster, deleteAfter, modelTest, test } from '../support/app.js';
import { annotated, claim, job, reading, SHOP, titlesIn } from '../support/apps.js';
import { further } from '../support/further.js';
import { asList, webService } from '../support/manifests.js';
import { configMap, idle, single } from '../support/objects.js';
import { volumeFor } from '../support/public-manifests.js';

const WAIT = 'rolling --wait --settle 0';
const web = (tag, options = {}) => single({ image: `lab/web:${tag}`, ...options });
const uidOf = async (app, name) => (await app.get(`job/${name}`)).metadata.uid;

describe('a Job', () => {
  test('is waited for, replaced when it changes, and shows its log when it fails', async ({ app, expect }) => {
    const saying = (script) => [job('seed', { command: ['sh', '-c', script] })];
    await app.release(WAIT, saying('sleep 1'));
    const { metadata, status } = await app.get('job/seed');
    expect(status.succeeded).toBe(1);
    expect((await app.release(WAIT, saying('sleep 1'))).json.outcome).toBe('unchanged');
    expect(await uidOf(app, 'seed')).toBe(metadata.uid);

    const { json } = await app.release(WAIT, [configMap('added', {}), ...saying('echo no such table; exit 4')], 1);

    expect(json).toMatchObject({ reason: 'JobFailed', restored: true, failure: { logs: ['no such table'] } });
    expect(await titlesIn(app)).toEqual([]);
  });

  modelTest.for([{}, { 'argocd.argoproj.io/hook': 'PreSync' }, { 'argocd.argoproj.io/hook': 'PostSync' }])(
    'marked %j reads the new configuration under a canary, and does not run again when that is repeated',
    async (marks, { app, expect }) => {
      const at = (tag) => [web('v1', { container: reading('settings') }), webService(), configMap('settings', { tag })];
      const items = [...at('new'), annotated(job('seed', reading('settings')), marks)];
      const canary = 'canary --steps 50 --interval 0 --settle 0 --drain 0';
      await app.release(WAIT, at('old'));

      await app.release(`${canary} --wait`, items);

      const { name } = (await app.get('job/seed')).spec.template.spec.containers[0].envFrom[0].configMapRef;
      expect(name).toMatch(/^settings-rollout-/);
      expect((await app.get('configmap', name)).data.tag).toBe('new');
      expect((await app.release(`${canary} --wait`, items)).json.outcome).toBe('unchanged');
    },
  );

  modelTest('of an app runs once, though it is gone or the app has no workloads', async ({ app, expect }) => {
    const jobs = [job('seed'), annotated(job('init'), { 'helm.sh/hook': 'pre-install' })];
    await app.release(`rolling ${SHOP}`, jobs);
    await app.kubectl('delete', 'job/seed');
    await app.kubectl('delete', 'job/init');

    await app.release(`rolling ${SHOP}`, [...jobs, configMap('added', {})]);

    expect(await titlesIn(app)).toEqual(['configmap/added']);
  });

  modelTest.for([
    ['an image that is missing', { image: 'lab/web:missing' }, 'ImagePullFailed'],
    ['configuration that is missing', reading('absent'), 'ContainerConfigInvalid'],
  ])('with %s fails the release as a pod would', async ([, container, reason], { app, expect }) => {
    await app.release(WAIT, [web('v1')]);

    const { json } = await app.release(WAIT, [web('v2'), job('seed', container)], 1);

    expect(json.failure).toMatchObject({ reason, workload: 'job/seed' });
    expect(await app.versions()).toEqual({ v1: 1 });
  });

  further(test)('that is a hook runs before any pod changes, with the new configuration', async ({ app, expect }) => {
    const migrate = annotated(job('migrate', { command: ['sh', '-c', 'test $tag != bad'], ...reading('settings') }), {
      'helm.sh/hook': 'pre-upgrade',
    });
    const at = (tag) => [web('v1', { container: reading('settings') }), webService(), configMap('settings', { tag })];
    await app.release(`rolling ${SHOP}`, at('good'));

    const states = await app.statesDuring('replicasets', async () => {
      const { json } = await app.release(`canary --weight 50 ${SHOP}`, [...at('bad'), migrate], 1);
      expect(json.failure).toMatchObject({ reason: 'JobFailed', workload: 'job/migrate' });
    });

    expect(Math.max(...states.map(({ length }) => length))).toBe(1);
    expect(await titlesIn(app)).toEqual(['configmap/settings', 'deployment/web', 'service/web']);
  });

  modelTest.for([
    [{ 'helm.sh/hook': 'pre-install,pre-upgrade' }, 'helm.sh/hook-weight'],
    [{ 'argocd.argoproj.io/hook': 'PreSync' }, 'argocd.argoproj.io/sync-wave'],
  ])(
    'marked %j runs in its order with every release that changes something',
    async ([marks, weight], { app, expect }) => {
      const hooks = [
        annotated(job('a'), { ...marks, [weight]: '10' }),
        annotated(job('b'), { ...marks, [weight]: '9' }),
      ];
      await app.release(`rolling ${SHOP}`, [web('v1'), ...hooks]);
      const first = await uidOf(app, 'a');
      expect((await app.release(`rolling ${SHOP}`, [web('v1'), ...hooks])).json.outcome).toBe('unchanged');
      expect((await app.release(WAIT, [web('v1'), ...hooks])).json.outcome).toBe('unchanged');
      expect(await uidOf(app, 'a')).toBe(first);

      const states = await app.statesDuring('pods', () => app.rollout(`rolling web ${SHOP} --image lab/web:v2`));

      const known = new Set(states[0].map(({ metadata }) => metadata.uid));
      const running = states.map((pods) =>
        pods
          .filter(({ metadata, status }) => !known.has(metadata.uid) && status.phase !== 'Succeeded')
          .map(({ metadata }) => metadata.name.split('-')[0]),
      );
      expect([...new Set(running.map((names) => [...new Set(names)].join('+')).filter(Boolean))]).toEqual([
        'b',
        'a',
        'web',
      ]);
      const second = await uidOf(app, 'a');
      await app.rollout(`undo ${SHOP}`);
      expect(await uidOf(app, 'a')).toBe(second);
    },
  );

  modelTest.for([
    { 'argocd.argoproj.io/hook': 'SyncFail' },
    { 'helm.sh/hook': 'pre-install' },
    { 'helm.sh/hook': 'test' },
  ])('marked %j does not run in an upgrade', async (marks, { app, expect }) => {
    await app.release(WAIT, [web('v1')]);
    await app.release(WAIT, [web('v2'), annotated(job('other'), marks)]);
    expect(await titlesIn(app, 'jobs')).toEqual([]);
  });
});

test('a claim and a load balancer are waited for, and one that stays pending says why', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const { namespace } = app;
  const items = [claim('data'), webService('web', { app: 'web' }, { type: 'LoadBalancer' })];
  const { json } = await app.release(`${WAIT} --timeout 3s`, [claim('stuck')], 1);
  expect(json.failure).toMatchObject({
    reason: 'ObjectNotReady',
    detail: expect.stringContaining('no persistent volumes'),
  });

  const command = app.start(`${WAIT} -f -`, {}, asList(items));
  await command.said(/waiting for its load balancer/);
  const ingress = JSON.stringify({ status: { loadBalancer: { ingress: [{ hostname: 'shop.example' }] } } });
  await app.kubectl('patch', 'service/web', '--subresource=status', '-p', ingress);
  await command.said(/waiting for its volume/);
  deleteAfter(onTestFinished, `/api/v1/persistentvolumes/${namespace}`);
  await app.post('/api/v1/persistentvolumes', volumeFor(namespace, 'data'));

  expect((await command.ended).code).toBe(0);
  expect((await app.get('persistentvolumeclaim/data')).status.phase).toBe('Bound');
});

further(test)('a claim that waits for its first pod holds nothing up', async ({ app, expect, onTestFinished }) => {
  const { namespace: name } = app;
  const classes = '/apis/storage.k8s.io/v1/storageclasses';
  deleteAfter(onTestFinished, `${classes}/${name}`);
  await app.post(classes, {
    metadata: { name },
    provisioner: 'example.com/disks',
    volumeBindingMode: 'WaitForFirstConsumer',
  });

  await app.release(WAIT, [claim('data', { storageClassName: name })]);

  expect((await app.get('persistentvolumeclaim/data')).status.phase).toBe('Pending');
});

test("a custom object is waited for by its controller's conditions", async ({ app, expect, onTestFinished }) => {
  const group = `${app.namespace}.example.com`;
  const path = `/apis/${group}/v1/namespaces/${app.namespace}/databases/main`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const definition = {
    ...{
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `databases.${group}` },
    },
    spec: {
      ...{ group, scope: 'Namespaced', names: { kind: 'Database', plural: 'databases' } },
      versions: [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }],
    },
  };
  deleteAfter(onTestFinished, `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/databases.${group}`);
  const start = (size, annotations = {}) => {
    const database = {
      apiVersion: `${group}/v1`,
      kind: 'Database',
      metadata: { name: 'main', annotations },
      spec: { size },
    };
    return app.start(`rolling ${SHOP} -f -`, {}, asList([definition, database]));
  };
  /** The test is the controller. */
  const report = async (...conditions) => {
    const live = await cluster.api('GET', path);
    await cluster.api('PUT', `${path}/status`, {
      ...live,
      status: { observedGeneration: live.metadata.generation, conditions },
    });
  };

  expect((await start(1).ended).code, 'without a status it is ready').toBe(0);
  await report({ type: 'Ready', status: 'True' });

  const late = start(2);
  await late.said(/waiting for its controller to see the change/);
  await report({ type: 'Ready', status: 'False' });
  await late.said(/waiting for its condition Ready to be True/);
  await report({ type: 'Ready', status: 'True' });
  expect((await late.ended).code).toBe(0);

  const stalling = start(3);
  await stalling.said(/to see the change/);
  await report({ type: 'Stalled', status: 'True', reason: 'Quota', message: 'no room for 3' });
  expect((await stalling.ended).json).toMatchObject({
    reason: 'ObjectStalled',
    restored: true,
    failure: { detail: 'Quota: no room for 3' },
  });
  expect((await cluster.api('GET', path)).spec.size).toBe(2);

  const named = start(4, { 'kube-rollout/wait-for': 'Synced' });
  await named.said(/to see the change/);
  await report({ type: 'Ready', status: 'False' }, { type: 'Synced', status: 'True' });
  expect((await named.ended).code).toBe(0);
  expect((await start(5, { 'kube-rollout/wait-for': 'none' }).ended).code).toBe(0);
});

modelTest('an annotation that names no condition, or is on a workload, is refused', async ({ app, expect }) => {
  const items = [
    annotated(claim('data'), { 'kube-rollout/wait-for': 'Ready = yes' }),
    annotated(idle(), { 'kube-rollout/wait-for': 'none' }),
  ];
  const { json } = await app.release(WAIT, items, 2);
  expect(json.message).toContain('must be none, or a condition');
  expect(json.message).toContain('is not for workloads');
});
