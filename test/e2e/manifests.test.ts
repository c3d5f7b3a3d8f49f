import { cluster, deleteAfter, modelTest, QUICK, rolloutAnywhere, test } from '../support/app.js';
import { further } from '../support/further.js';
import { readinessProbe, webDeployment, webService } from '../support/manifests.js';
import { configMap, idle, inNamespace, namespaceNamed, secret, single } from '../support/objects.js';
import { withRole } from '../support/roles.js';

const V2 = { image: 'lab/web:v2' };
const RBAC = 'rbac.authorization.k8s.io/v1';
const pod = (image) => ({ spec: { restartPolicy: 'Never', containers: [{ name: 'app', image }] } });
const job = (image) => ({
  ...{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'migrate' } },
  spec: { suspend: true, template: pod(image) },
});
const cronJob = (image, schedule = '0 0 1 1 *') => ({
  ...{ apiVersion: 'batch/v1', kind: 'CronJob', metadata: { name: 'report' } },
  spec: { schedule, jobTemplate: { spec: { template: pod(image) } } },
});
const cronImage = async (app) =>
  (await app.get('cronjob/report')).spec.jobTemplate.spec.template.spec.containers[0].image;
const names = async (app, kinds) =>
  (await app.get(kinds)).items.map(({ metadata }) => metadata.name).filter((name) => name !== 'kube-root-ca.crt');

function widgets(group, properties) {
  const spec = { type: 'object', properties };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  return {
    ...{ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' },
    metadata: { name: `widgets.${group}` },
    spec: {
      ...{ group, scope: 'Namespaced', names: { kind: 'Widget', plural: 'widgets' } },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
}

modelTest('a first install works under every strategy, and the same again changes nothing', async ({ app, expect }) => {
  const install = async (line) => {
    const [name] = line.split(' ');
    const items = [single({ name }), webService(name)];
    const { json } = await app.release(`${line} --settle 0`, items);

    const outcome = line.includes('--') ? 'paused' : 'succeeded';
    expect(json).toMatchObject({ outcome, workloads: [{ name, revision: 1, readyPods: 1 }] });
    expect(await app.versions(`app=${name}`)).toEqual({ v1: 1 });
    await app.rollout(`promote ${name}`);
    expect((await app.release(line, items)).json.outcome).toBe('unchanged');
  };

  await Promise.all(['rolling', 'recreate', 'canary --weight 20', 'blue-green --no-switch'].map(install));

  expect((await app.footprint()).marks).toEqual([]);
});

test('objects are written in a working order, whatever the order of the manifests', async ({ app, expect }) => {
  const metadata = { name: 'web' };
  const items = [
    cronJob('lab/web:v1'),
    idle(),
    webService(),
    configMap('settings', { a: '1' }),
    {
      ...{ apiVersion: RBAC, kind: 'RoleBinding', metadata },
      roleRef: { kind: 'Role', name: 'web', apiGroup: 'rbac.authorization.k8s.io' },
      subjects: [{ kind: 'ServiceAccount', name: 'web' }],
    },
    { apiVersion: RBAC, kind: 'Role', metadata, rules: [] },
  ];
  const order = ['role', 'rolebinding', 'configmap', 'service', 'deployment', 'cronjob'];

  const { json } = await app.release('rolling --dry-run', items);
  expect(json.diff.map((line) => /^\+\+\+ (\w+)/.exec(line)[1])).toEqual(order);
  expect(await app.writes()).toEqual([]);

  await app.release('rolling --settle 0', items);
  const created = (await app.writes()).filter(
    ({ verb, objectRef }) => verb === 'create' && !objectRef.name.startsWith('rollout-'),
  );
  expect(created.map(({ objectRef }) => objectRef.resource)).toEqual(order.map((kind) => `${kind}s`));
});

test('a namespace and a definition come with their objects, and stay after a failure', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const [shop, group] = [`${app.namespace}-shop`, `${app.namespace}.example.com`];
  deleteAfter(onTestFinished, `/api/v1/namespaces/${shop}`);
  deleteAfter(onTestFinished, `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.${group}`);
  const size = { size: { type: 'integer' } };
  const widget = (spec) => ({ apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name: 'one' }, spec });
  const all = (properties, ...items) => [
    ...items.map((item) => inNamespace(shop, item)),
    widgets(group, properties),
    namespaceNamed(shop),
  ];
  const list = async (api, plural) => (await cluster.api('GET', `${api}/namespaces/${shop}/${plural}`)).items;
  const claim = {
    ...{ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' } },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  };
  const release = (items, code) => rolloutAnywhere(expect, 'rolling --settle 0', items, code);

  const misspelt = await release(all(size, idle({ spec: { replcas: 1 } })), 2);
  expect(misspelt.json.message).toContain('unknown field "spec.replcas"');
  await expect(cluster.api('GET', `/api/v1/namespaces/${shop}`)).rejects.toThrow('not found');

  const failed = await release(all(size, widget({ size: 1 }), claim, webService(), single({ image: 'lab/web:no' })), 1);
  expect(failed.json).toMatchObject({ reason: 'ImagePullFailed', restored: true });
  const left = [`customresourcedefinition/widgets.${group}`, `namespace/${shop}`, 'persistentvolumeclaim/data'];
  expect(failed.json.left).toEqual(left);
  expect(failed.stderr).toContain(`left in place, since deleting could lose data: ${left.join(', ')}`);
  expect(await list('/api/v1', 'persistentvolumeclaims')).toHaveLength(1);
  expect(await list(`/apis/${group}/v1`, 'widgets')).toEqual([]);
  expect(await list('/api/v1', 'services')).toEqual([]);
  expect(await list('/apis/apps/v1', 'deployments')).toEqual([]);

  await release(all(size, widget({ size: 1 })));
  const specs = async () => (await list(`/apis/${group}/v1`, 'widgets')).map(({ spec }) => spec);
  const recoloured = all({ colour: { type: 'string' } }, widget({ colour: 'red' }));
  await release([...recoloured, inNamespace(shop, single({ image: 'lab/web:no' }))], 1);
  expect(await specs()).toEqual([{ size: 1 }]);
  await release(recoloured);
  expect(await specs()).toEqual([{ colour: 'red' }]);
});

further(test)('a custom object is checked once its definition exists', async ({ app, expect, onTestFinished }) => {
  const group = `${app.namespace}.example.com`;
  deleteAfter(onTestFinished, `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.${group}`);
  const widget = { apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name: 'one' }, spec: { sise: 1 } };

  const { json } = await app.release('rolling', [widget, widgets(group, { size: { type: 'integer' } }), idle()], 1);

  expect(json).toMatchObject({
    reason: 'InvalidManifest',
    message: expect.stringContaining('unknown field "spec.sise"'),
    left: [`customresourcedefinition/widgets.${group}`],
  });
  expect(await app.writes()).toEqual([]);
});

modelTest(
  'a release over two namespaces is aborted or promoted from either',
  async ({ app, expect, onTestFinished }) => {
    const other = `${app.namespace}-other`;
    if (cluster) deleteAfter(onTestFinished, `/api/v1/namespaces/${other}`);
    const both = (options) => [
      namespaceNamed(other),
      ...[app.namespace, other].flatMap((name) =>
        [single(options), webService()].map((item) => inNamespace(name, item)),
      ),
    ];
    const state = async (namespace) => {
      const list = async (plural) => (await app.cluster.api('GET', `/api/v1/namespaces/${namespace}/${plural}`)).items;
      const pods = (await list('pods')).filter(({ metadata }) => !metadata.deletionTimestamp);
      const others = [...(await list('configmaps')), ...(await list('secrets')), ...(await list('services'))];
      return [
        ...pods.map(({ spec }) => spec.containers[0].image),
        ...others.map(({ metadata }) => metadata.name),
      ].filter((name) => name !== 'kube-root-ca.crt');
    };
    const expectBoth = async (image) => {
      for (const name of [app.namespace, other]) expect(await state(name)).toEqual([image, 'web']);
    };
    const line = 'blue-green --no-switch --hold 0 --settle 0 --drain 0';
    await app.releaseAnywhere('blue-green --settle 0', both({}));

    // The first namespace keeps the record, and the test's own is first here and last below.
    const paused = await app.releaseAnywhere(line, both(V2));
    expect(paused.json.message).toContain(`deployment/web in ${other} is paused`);
    await app.rollout('abort');
    await expectBoth('lab/web:v1');

    await app.releaseAnywhere(line, both(V2).toReversed());
    expect((await app.rollout('status')).json.workloads).toHaveLength(2);
    await app.rollout('promote web');
    await expectBoth('lab/web:v2');
  },
);

modelTest('workloads move together: none switches before all are ready, and all come back', async ({ app, expect }) => {
  const shop = (web, api, ...more) => [
    ...[single(web), webService(), single({ name: 'api', ...api }), webService('api')],
    ...more,
  ];
  await app.release('rolling --settle 0', shop({}, {}, configMap('kept', { a: '1' })));
  const [before, pods] = [await app.footprint(), await app.pods('app')];
  const traffic = await app.traffic({ rate: 20 });
  const additions = [configMap('added', {}), webService('added'), idle({ name: 'added' })];
  const next = shop(V2, { image: 'lab/web:unready' }, ...additions);

  const release = app.start(`blue-green --hold 0 ${QUICK} -f -`, {}, JSON.stringify({ kind: 'List', items: next }));
  await app.eventually(() => app.versions()).toEqual({ v1: 1, v2: 1 });
  await app.eventually(() => app.versions('app=api')).toEqual({ v1: 1, 'unready (not ready)': 1 });
  release.child.kill('SIGINT');
  const { json, stderr } = await release.ended;

  expect(json.restored, stderr).toBe(true);
  expect(stderr).not.toContain('move all traffic');
  expect(Object.keys((await app.expectNoLoss(traffic)).versions)).toEqual(['v1']);
  expect(await app.pods('app')).toEqual(pods);
  expect(await app.footprint()).toEqual(before);
  expect(stderr).toContain('as before: configmap/added, service/added\n');
});

modelTest(
  'a paused canary holds back what cannot take part, and leaves alone what is unchanged',
  async ({ app, expect }) => {
    const shop = (image) => [
      ...[single({ image }), webService(), idle({ name: 'worker', image })],
      ...[idle({ name: 'same' }), cronJob(image)],
    ];
    await app.release('rolling --settle 0', shop('lab/web:v1'));
    const same = await app.get('deployment/same');
    const workerImage = async () => (await app.get('deployment/worker')).spec.template.spec.containers[0].image;
    const line = 'canary --weight 50 --settle 0 --drain 0';

    const { json } = await app.release(`${line} --dry-run`, shop('lab/web:v2'));
    expect(json.warnings).toContain('deployment/worker: it has no pods, so it gets a rolling update');
    expect(json.plan.map(({ step }) => step.kind).join(' ')).toBe(
      'apply shift verify pause shift verify replace verify commit',
    );

    const paused = await app.release(line, shop('lab/web:v2'));
    expect(await app.versions()).toEqual({ v1: 1, v2: 1 });
    expect(await workerImage()).toBe('lab/web:v1');
    expect(await cronImage(app)).toBe('lab/web:v1');
    expect((await app.release(line, shop('lab/web:v2').toReversed())).json).toMatchObject({
      outcome: 'unchanged',
      id: paused.json.id,
    });
    expect((await app.release(line, shop('lab/web:v3'), 2)).json.reason).toBe('ReleaseUnderWay');

    const promoted = await app.rollout('promote');
    expect(await app.versions()).toEqual({ v2: 1 });
    expect(await workerImage()).toBe('lab/web:v2');
    expect(await cronImage(app)).toBe('lab/web:v2');
    expect(promoted.json.objects.map(({ name }) => name)).toEqual(['report']);
    expect(await app.get('deployment/same')).toEqual(same);
  },
);

modelTest(
  'an object that someone changes during the pause fails the promotion before traffic moves',
  async ({ app, expect }) => {
    await app.release('rolling --settle 0', [single(), webService(), cronJob('lab/web:v1')]);
    await app.release('blue-green --no-switch --settle 0', [single(V2), webService(), cronJob('lab/web:v2')]);
    await app.kubectl('set', 'image', 'cronjob/report', 'app=lab/web:v3');

    const { json, stderr } = await app.rollout('promote', 1);

    expect(json).toMatchObject({ reason: 'ChangedByOthers', failure: { workload: 'cronjob/report' } });
    expect(stderr).not.toContain('make the new version permanent');
    expect(json.message).not.toContain('as before: cronjob/report');
    expect(await cronImage(app)).toBe('lab/web:v3');
    expect(await app.versions()).toEqual({ v1: 1 });
  },
);

modelTest('a write that is rejected at the very end still takes the whole release back', async ({ app, expect }) => {
  const container = { envFrom: [{ configMapRef: { name: 'settings' } }] };
  const shop = (value, options) => [single({ container, ...options }), webService(), configMap('settings', { value })];
  const line = 'blue-green --no-switch --hold 0 --settle 0 --drain 0';
  await app.release('rolling --settle 0', shop('1'));
  const before = await app.footprint();
  await app.release(line, shop('2'));
  await app.release(`${line} --replace`, [...shop('3', { ...V2, replicas: 2 }), cronJob('lab/web:v2')]);
  expect(await app.versions()).toEqual({ v1: 1, v2: 2 });
  await app.deny({ 'no more of them': "request.resource.resource == 'cronjobs'" });

  const { json } = await app.rollout('promote', 1);

  expect(json).toMatchObject({ restored: true, message: expect.stringMatching(/no more of them/) });
  expect(await app.versions()).toEqual({ v1: 1 });
  expect((await app.get('configmap/settings')).data).toEqual(configMap('settings', { value: '1' }).data);
  expect(await app.footprint()).toEqual(before);
});

modelTest(
  'plain objects alone are a release; nothing is pruned, and a changed Job is refused',
  async ({ app, expect }) => {
    const items = [job('lab/web:v1'), cronJob('lab/web:v1'), configMap('one', { a: '1' })];
    await app.release('canary --steps 20', [...items, configMap('two', {})]);

    expect((await app.release('rolling', items)).json.outcome).toBe('unchanged');
    const { json } = await app.release('rolling --image lab/web:v2', items.slice(1));
    expect(json).toMatchObject({ workloads: [], objects: [{ kind: 'CronJob', name: 'report', action: 'update' }] });
    expect(await cronImage(app)).toBe('lab/web:v2');
    expect((await app.release('rolling', [job('lab/web:v2')], 2)).json.message).toMatch(
      /job\/migrate: a Job is immutable.* give it a new name/,
    );
    expect(await names(app, 'configmaps,secrets,leases')).toEqual(['one', 'two']);
  },
);

further(test)('a rollback gives a Service its type and its node port back', async ({ app, expect }) => {
  await app.apply(idle(), webService('web', undefined, { type: 'NodePort' }));
  const before = await app.footprint();

  await app.release('rolling', [single({ image: 'lab/web:no' }), webService()], 1);

  expect(await app.footprint()).toEqual(before);
});

modelTest("an autoscaler's count outlasts the manifest's, forwards and backwards", async ({ app, expect }) => {
  const autoscaler = {
    ...{ apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler', metadata: { name: 'web' } },
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
      minReplicas: 2,
      maxReplicas: 2,
    },
  };
  await app.deploy({ replicas: 2 }, autoscaler);

  const states = await app.statesDuring('deployments', async () => {
    await app.release('rolling', [single({ image: 'lab/web:no' }), autoscaler], 1);
    expect(await app.versions()).toEqual({ v1: 2 });
    const { stderr } = await app.release('blue-green --no-switch --hold 0 --settle 0 --drain 0', [
      single(V2),
      autoscaler,
    ]);
    expect(stderr).toContain("it keeps 2 and not the manifest's 1");
    expect(await app.versions()).toEqual({ v1: 2, v2: 2 });
    await app.rollout('promote');
  });

  expect(await app.versions()).toEqual({ v2: 2 });
  expect((await app.get('deployment/web')).spec.replicas).toBe(2);
  // The autoscaler would put a lower count right at once, so only a watch could tell.
  expect(new Set(states.map(([{ spec }]) => spec.replicas))).toEqual(new Set([2]));
});

modelTest("a workload at zero gets the manifest's count, unless its autoscaler means zero", async ({ app, expect }) => {
  const autoscaler = (name, labels) => ({
    ...{ apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler', metadata: { name, labels } },
    spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, maxReplicas: 2 },
  });
  const kedas = autoscaler('asleep', { 'scaledobject.keda.sh/name': 'asleep' });
  await app.apply(idle(), autoscaler('web'), idle({ name: 'asleep' }), kedas);

  await app.release('rolling --settle 0', [single(V2), single({ name: 'asleep', ...V2 })]);

  expect(await app.versions()).toEqual({ v2: 1 });
  expect((await app.get('deployment/asleep')).spec.replicas).toBe(0);
});

test('a Job that fails while the release runs fails it, with its log', async ({ app, expect }) => {
  await app.apply(idle());
  const before = await app.footprint();
  const migration = { ...job(), spec: { backoffLimit: 0, template: pod('lab/web:crash') } };

  const { json } = await app.release('rolling --settle 3m', [single(V2), migration], 1);

  expect(json).toMatchObject({ reason: 'JobFailed', restored: true, failure: { workload: 'job/migrate' } });
  expect(json.message).toContain('container "app" exited with code 3');
  expect(json.failure.logs).toHaveLength(1);
  expect(await app.footprint()).toEqual(before);
});

further(test)('kinds of one name in two API groups are told apart', async ({ app, expect, onTestFinished }) => {
  const groups = ['a', 'b'].map((name) => `${name}.${app.namespace}.example.com`);
  for (const group of groups)
    deleteAfter(onTestFinished, `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.${group}`);
  const items = groups.flatMap((group, size) => [
    widgets(group, { size: { type: 'integer' } }),
    { apiVersion: `${group}/v1`, kind: 'Widget', metadata: { name: 'one' }, spec: { size } },
  ]);

  const { json } = await app.release('rolling', items);

  expect(json.objects.filter(({ kind }) => kind === 'Widget')).toHaveLength(2);
  for (const [size, group] of groups.entries())
    expect((await cluster.api('GET', `/apis/${group}/v1/namespaces/${app.namespace}/widgets/one`)).spec).toEqual({
      size,
    });
});

test('the stock edit role releases workloads, Services and configuration, and is told what else it lacks', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const edit = await withRole(app, 'edit', onTestFinished);
  const shop = (value) => [
    single({ container: { envFrom: [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'keys' } }] } }),
    ...[webService(), configMap('settings', { A: value }), secret('keys', { B: value })],
  ];
  const release = (line, items, code = 0) =>
    app.rollout(`${line} --settle 0 --drain 0 -f -`, code, edit, JSON.stringify({ kind: 'List', items }));

  await release('rolling', shop('1'));
  await release('blue-green --hold 0', shop('2'));
  const role = { apiVersion: RBAC, kind: 'Role', metadata: { name: 'more' }, rules: [] };
  const { json } = await release('rolling', [...shop('3'), role], 2);

  expect(json).toMatchObject({ reason: 'Forbidden', message: expect.stringContaining('create roles.rbac') });
  expect((await app.get('configmap/settings')).data).toEqual(configMap('settings', { A: '2' }).data);
});

modelTest('-l takes the whole selector grammar, and releases every match together', async ({ app, expect }) => {
  const labelled = (name, labels) => idle({ name, metadata: { labels } });
  await app.apply(
    labelled('a', { tier: 'front', canary: 'yes' }),
    labelled('b', { tier: 'back' }),
    labelled('c', { team: 'x' }),
  );

  const matching = async ([selector, expected]) => {
    const { json } = await app.rollout(['rolling', '-l', selector, '--image', 'lab/web:v2', '--dry-run']);
    expect(json.workloads.map(({ name }) => name).join(''), selector).toBe(expected);
  };
  await Promise.all(
    Object.entries({
      'tier=front': 'a',
      'tier==back': 'b',
      'tier!=front': 'bc',
      'tier in (front, back)': 'ab',
      'tier notin (back)': 'ac',
      '!tier': 'c',
      'tier,!canary': 'b',
    }).map(matching),
  );

  const { json } = await app.rollout('rolling -l tier --image lab/web:v2 --settle 0');
  expect(json.workloads.map(({ name, revision }) => `${name}${revision}`)).toEqual(['a2', 'b2']);
  expect((await app.get('deployment/c')).metadata.generation).toBe(1);
});

modelTest("a selector of expressions works, and users' labels and annotations are kept", async ({ app, expect }) => {
  const matchExpressions = [
    { key: 'app', operator: 'In', values: ['web', 'www'] },
    { key: 'retired', operator: 'DoesNotExist' },
  ];
  const own = { labels: { app: 'web', team: 'shop' }, annotations: { 'example.com/owner': 'ann' } };
  const web = (image) => {
    const template = { metadata: own, spec: { containers: [{ name: 'app', image, readinessProbe }] } };
    return webDeployment({ replicas: 1, metadata: own, spec: { selector: { matchExpressions }, template } });
  };
  await app.release('rolling --settle 0', [web('lab/web:v1'), webService()]);
  for (const kind of ['deployment', 'service']) await app.kubectl('label', kind, 'web', 'cost=42');

  await app.release('canary --steps 50 --interval 0 --settle 0 --drain 0', [web('lab/web:v2'), webService()]);

  expect(await app.versions()).toEqual({ v2: 1 });
  const [{ name }] = await app.pods();
  expect((await app.get('pod', name)).metadata).toMatchObject(own);
  expect((await app.get('deployment/web')).metadata).toMatchObject({ ...own, labels: { ...own.labels, cost: '42' } });
  expect((await app.get('service/web')).metadata.labels).toEqual({ cost: '42' });
});
