import { run } from '../cluster/run.js';
import { cluster, modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { further } from '../support/further.js';
import { MORTAL, webDeployment, webService } from '../support/manifests.js';
import { configMap, single } from '../support/objects.js';

// With no metrics to go by, an autoscaler still holds its minimum.
const autoscaler = (minReplicas) => ({
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name: 'web' },
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, minReplicas, maxReplicas: 20 },
});
const deployment = (app) => app.get('deployment/web');
const imageOf = ({ spec }) => spec.template.spec.containers[0].image;

modelTest(
  "an autoscaler's replicas are never touched, and the candidate is sized from them",
  async ({ app, expect }) => {
    await app.deploy({ replicas: 1 }, autoscaler(3));
    await app.eventually(app.versions).toEqual({ v1: 3 });
    const before = await app.footprint();

    const { stderr } = await app.rollout(`canary web --image lab/web:v2 --weight 80 ${QUICK}`);
    expect(stderr).toContain('3 old + 3 new pods send 50% to the new version, not 80%');
    expect((await deployment(app)).spec.replicas).toBe(3);
    await app.rollout('abort');
    await app.rollout('rolling web --image lab/web:typo', 1);

    expect(await app.versions()).toEqual({ v1: 3 });
    expect(await app.footprint()).toEqual(before);
  },
);

modelTest.for(['canary web --weight 30', 'blue-green web --no-switch --hold 0'])(
  'when the autoscaler grows during `%s`, the candidate has the new size before it takes all traffic',
  async (command, { app, expect }) => {
    await app.deploy({}, autoscaler(2));
    await app.rollout(`${command} --image lab/web:v2 --settle 0`);
    await app.apply(autoscaler(3));
    await app.eventually(async () => (await app.versions()).v1).toBe(3);
    const traffic = await app.traffic();

    const { stderr } = await app.rollout('promote');

    await app.expectNoLoss(traffic);
    expect(stderr).toMatch(/raising the new version to 3 pods[\s\S]*switching service\/web to the new pods/);
    expect((await deployment(app)).spec.replicas).toBe(3);
    expect(await app.versions()).toEqual({ v2: 3 });
  },
);

modelTest('a size that someone sets during a canary is kept', async ({ app, expect }) => {
  await app.deploy();
  await app.rollout(`canary web --image lab/web:v2 --weight 50 ${QUICK}`);
  await app.kubectl('scale', 'deployment/web', '--replicas=3');
  expect((await app.rollout('status web')).json.workloads[0].replicas).toBe(3);

  const { stderr } = await app.rollout('abort');

  expect(stderr).toContain('it was scaled to 3 meanwhile');
  await app.eventually(app.versions).toEqual({ v1: 3 });
});

test('the very size to which a canary has lowered the old side is kept if someone has claimed it', async ({
  app,
  expect,
}) => {
  await app.deploy();
  await app.rollout(`canary web --image lab/web:v2 --weight 50 ${NO_WAITS}`);
  const claim = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec: { replicas: 1 } };
  await app.send('apply --validate=false --server-side --field-manager=scaler', claim);

  expect((await app.rollout('abort')).stderr).toContain('it was scaled to 1 meanwhile');
  expect(await app.versions()).toEqual({ v1: 1 });
});

modelTest(
  'when new pods fail during the promotion, no healthy pod stops before others serve',
  async ({ app, expect }) => {
    const flag = (value) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'flag' },
      data: { BROKEN: value },
    });
    const container = {
      envFrom: [{ configMapRef: { name: 'flag' } }],
      command: ['sh', '-c', '[ $VERSION != $BROKEN ] && exec web'],
    };
    await app.deploy({ replicas: 3, container }, flag('none'));
    await app.rollout('canary web --image lab/web:v2 --weight 33 --settle 0');
    const old = (await app.pods()).filter(({ image }) => image === 'lab/web:v1');
    await app.apply(flag('v2'));
    const traffic = await app.traffic();

    const { json } = await app.rollout('promote --crash-limit 2', 1);

    await app.expectNoLoss(traffic);
    expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
    expect(await app.pods()).toEqual(expect.arrayContaining(old));
    expect(await app.versions()).toEqual({ v1: 3 });
  },
);

modelTest(
  'a template that was changed by hand during a canary is kept, and nothing is promoted',
  async ({ app, expect }) => {
    await app.deploy();
    await app.rollout(`canary web --image lab/web:v2 --weight 50 ${QUICK}`);
    await app.kubectl('set', 'image', 'deployment/web', 'app=lab/web:v3');
    await app.rolledOut();
    const traffic = await app.traffic();

    const { json } = await app.rollout('promote', 1);
    await app.rolledOut();

    await app.expectNoLoss(traffic);
    expect(json).toMatchObject({
      reason: 'ChangedByOthers',
      message: expect.stringContaining('changed its pod template'),
    });
    expect(await app.versions()).toEqual({ v3: 2 });
    expect((await app.footprint()).marks).toEqual([]);
  },
);

modelTest.for(['no', 'replicasets'])(
  'a rolling update does not roll back over a template that someone else wrote, with %s watch silent',
  async (silent, { app, proxy, expect }) => {
    await app.deploy({ replicas: 1 });
    proxy.inject(({ isWatch, resource }) => (isWatch && resource === silent ? 'silence' : undefined));
    const release = app.start('rolling web --image lab/web:unready', proxy.env);
    await release.said(/0 of 1 new pods are ready/);

    await app.kubectl('set', 'image', 'deployment/web', 'app=lab/web:v3');

    expect((await release.ended).json.reason).toBe('ChangedByOthers');
    expect(imageOf(await deployment(app))).toBe('lab/web:v3');
    expect((await app.footprint()).marks).toEqual([]);
  },
);

test('a helm upgrade during a blue/green is noticed, and takes effect once the Service is safe', async ({
  app,
  expect,
}) => {
  const helm = (...args) =>
    run(
      ['helm', ...args, 'web', 'charts/demo', '-n', app.namespace, '--set=replicas=1', '--server-side=false'],
      cluster.env,
    );
  await helm('install');
  await app.rolledOut();
  const release = app.start('blue-green web --image lab/web:v2 --hold 3m --settle 0 --drain 0');
  await release.said(/watching the new pods for 3m/);

  await helm('upgrade', '--set=image.tag=v3');
  const { code, json } = await release.ended;
  await app.rolledOut();

  expect({ code, reason: json.reason }).toEqual({ code: 1, reason: 'ChangedByOthers' });
  expect((await app.get('service/web')).spec.selector).toEqual({ app: 'web' });
  expect(await app.versions()).toEqual({ v3: 1 });
});

modelTest.for([
  ['Service', webService(), 'changed the selector of service/web'],
  ['Deployment', webDeployment({ replicas: 1 }), 'unpaused it'],
])(
  'a `kubectl replace` of the %s during a blue/green is noticed, and no request is lost',
  async ([, object, cause], { app, expect }) => {
    await app.deploy({ replicas: 1 });
    const traffic = await app.traffic();
    const release = app.start('blue-green web --image lab/web:v2 --hold 3m --settle 0 --drain 3s');
    await release.said(/watching the new pods for 3m/);

    await app.send('replace', object);
    const { json } = await release.ended;

    await app.expectNoLoss(traffic);
    expect(json).toMatchObject({ reason: 'ChangedByOthers', restored: true, message: expect.stringContaining(cause) });
    expect(await app.versions()).toEqual({ v1: 1 });
    expect((await app.footprint()).marks).toEqual([]);
  },
);

modelTest('the rollback works with a history limit of 0, after the old revision is gone', async ({ app, expect }) => {
  await app.deploy({ replicas: 1, container: MORTAL, spec: { revisionHistoryLimit: 0 } });
  const release = app.start('rolling web --image lab/web:v2 --settle 3m');
  await release.said(/watching the new pods/);
  await app.eventually(async () => (await app.get('replicasets')).items.length).toBe(1);

  const [pod] = await app.pods();
  await app.crash(pod.name);

  expect((await release.ended).json).toMatchObject({ outcome: 'failed', restored: true });
  expect(await app.versions()).toEqual({ v1: 1 });
});

modelTest(
  'a rollback whose old pods cannot start says so, and does not block the next release',
  async ({ app, expect }) => {
    const flag = (value) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'flag' },
      data: { WORKS: value },
    });
    const container = {
      envFrom: [{ configMapRef: { name: 'flag' } }],
      command: ['sh', '-c', '[ $VERSION = $WORKS ] && exec web'],
    };
    await app.deploy({ replicas: 1, container }, flag('v1'));
    await app.apply(flag('v3'));

    const { json } = await app.rollout('recreate web --image lab/web:v2 --crash-limit 1', 3);

    expect(json).toMatchObject({ restored: false, message: expect.stringContaining('in the old version') });
    await app.rollout('rolling web --image lab/web:v3 --settle 0');
    expect(await app.versions()).toEqual({ v3: 1 });
  },
);

modelTest.for(['canary web --weight 30', 'canary web --weight 100', 'blue-green web --no-switch'])(
  'a record that is deleted during `%s` costs no request, and abort frees the workload',
  async (command, { app, expect }) => {
    await app.deploy();
    const { objects } = await app.footprint();
    await app.rollout(`${command} --image lab/web:v2 ${QUICK}`);
    const [traffic, pods] = await Promise.all([app.traffic(), app.pods()]);
    await app.kubectl('delete', 'configmap', '-l', 'kube-rollout/release');
    await app.eventually(async () => (await app.get('secrets')).items).toEqual([]);

    expect((await app.rollout('status web')).json.reason).toBe('RecordLost');
    expect((await app.rollout('promote web', 2)).json.reason).toBe('RecordLost');
    expect((await app.rollout('rolling web --image lab/web:v3', 2)).json.reason).toBe('RecordLost');
    expect(await app.pods()).toEqual(pods);
    expect((await app.rollout('abort --drain 3s')).json).toMatchObject({ outcome: 'aborted', reason: 'Freed' });

    await app.expectNoLoss(traffic);
    await app.eventually(app.versions).toEqual({ v1: 2 });
    await app.eventually(async () => (await app.footprint()).marks).toEqual([]);
    const after = (await app.footprint()).objects;
    for (const name of Object.keys(objects)) expect(after[name].spec).toEqual(objects[name].spec);
  },
);

modelTest('without its record, abort says that other objects stay as they were written', async ({ app, expect }) => {
  const shop = (image, flag) => [single({ image }), webService(), configMap('flags', { flag })];
  await app.release('rolling --settle 0', shop('lab/web:v1', 'old'));
  await app.release(`canary --weight 50 ${NO_WAITS}`, shop('lab/web:v2', 'new'));
  await app.kubectl('delete', 'configmap', '-l', 'kube-rollout/release');

  const { json } = await app.rollout('abort web --drain 0', 3);

  expect(json).toMatchObject({ reason: 'Freed', message: expect.stringContaining('The other objects stay') });
  expect(await app.versions()).toEqual({ v1: 1 });
});

further(test)('an old ReplicaSet that someone deletes during a canary is not made twice', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const [old] = (await app.get('replicasets')).items;
  await app.rollout(`canary web --image lab/web:v2 --weight 50 ${NO_WAITS}`);
  await app.kubectl('delete', 'replicaset', old.metadata.name, '--cascade=foreground');

  expect((await app.rollout('promote', 1)).json).toMatchObject({ reason: 'ChangedByOthers', restored: true });

  await app.eventually(app.versions).toEqual({ v1: 1 });
  expect((await app.get('replicasets')).items).toHaveLength(1);
  expect((await app.footprint()).marks).toEqual([]);
});

modelTest('a record that is deleted while the command runs ends in a rollback', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const release = app.start('canary web --image lab/web:v2 --weight 50 --settle 10s --drain 0');
  await release.said(/watching the new pods/);

  await app.kubectl('delete', 'configmap', '-l', 'kube-rollout/release,!kube-rollout/lock');

  expect((await release.ended).json).toMatchObject({ reason: 'ChangedByOthers', restored: true });
  expect(await app.versions()).toEqual({ v1: 1 });
});

modelTest('a Deployment that is deleted during a release leaves no Service pinned', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const release = app.start('blue-green web --image lab/web:v2 --settle 3m --drain 0');
  await release.said(/watching the new pods/);

  await app.kubectl('delete', 'deployment/web');

  const { code, json } = await release.ended;
  expect(code).toBe(3);
  // Its ReplicaSets go with it, and either watch may tell first.
  expect(['WorkloadDeleted', 'ChangedByOthers']).toContain(json.reason);
  expect(json.message).toContain('deployment/web: it was deleted during the release');
  expect((await app.get('service/web')).spec.selector).toEqual({ app: 'web' });
  await app.eventually(async () => (await app.footprint()).marks).toEqual([]);
});

modelTest(
  'when only the Secret of a release is gone, abort starts the old pods before the new ones go',
  async ({ app, expect }) => {
    await app.deploy();
    await app.rollout(`canary web --image lab/web:v2 --weight 100 ${QUICK}`);
    await app.kubectl('delete', 'secret', '-l', 'kube-rollout/release');

    await app.rollout('abort');

    expect((await app.versions()).v1).toBe(2);
    expect((await app.get('service/web')).spec.selector).toEqual({ app: 'web' });
    await app.eventually(async () => (await app.footprint()).marks).toEqual([]);
  },
);

modelTest('resume does not overwrite the `kubectl rollout undo` that followed a kill', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const release = app.start('rolling web --image lab/web:unready --lock-duration 2');
  await release.said(/is not ready: .*503/);
  release.child.kill('SIGKILL');
  await app.kubectl('rollout', 'undo', 'deployment/web');

  const { json } = await app.rollout('resume', 1);

  expect(json.reason).toBe('ChangedByOthers');
  expect(await app.versions()).toEqual({ v1: 1 });
});
