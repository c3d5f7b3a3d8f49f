import { modelTest, test } from '../support/app.js';
import { webDeployment, webService } from '../support/manifests.js';

const side = (version, image, replicas = 1) =>
  webDeployment({ name: `web-${version}`, image, replicas, labels: { app: 'web', version } });

test('switch moves a Service between ready sides, and keeps its node port', async ({ app, expect }) => {
  const service = webService('web', { app: 'web', version: 'blue' }, { type: 'NodePort' });
  await app.send('apply --server-side', side('blue', 'lab/web:v1'), side('green', 'lab/web:v2'), service);
  await Promise.all([app.rolledOut('web-blue'), app.rolledOut('web-green')]);
  const before = await app.get('service/web');

  const traffic = await app.traffic({ rate: 20 });
  const { json } = await app.rollout('switch svc/web version=green');

  expect(json).toMatchObject({ outcome: 'succeeded', next: [`rollout switch web version=blue -n ${app.namespace}`] });
  expect(await app.kubectl('get', 'endpointslices', '-o', 'jsonpath={..targetRef.name}')).toMatch(/^web-green-\S+$/);
  const after = await app.get('service/web');
  expect(after.spec).toEqual({ ...before.spec, selector: { app: 'web', version: 'green' } });
  expect(after.metadata.managedFields).toEqual(before.metadata.managedFields);
  expect((await app.rollout('switch web version=green')).json.outcome).toBe('unchanged');
  await app.expectNoLoss(traffic);
});

modelTest('switch refuses a side with no ready pod, and its dry run writes nothing', async ({ app, expect }) => {
  const sides = [side('blue', 'lab/web:v1'), side('green', 'lab/web:v2'), side('sick', 'lab/web:unready')];
  await app.apply(...sides, webService('web', { app: 'web', version: 'blue' }));
  await Promise.all([app.rolledOut('web-blue'), app.rolledOut('web-green')]);

  for (const [line, reason, message] of [
    ['web version=sick', 'NoReadyPods', /Of 1 pod, none is ready/],
    ['web version=gren', 'NoReadyPods', /choices are: version=blue, version=green\./],
    ['wbe version=green', 'ServiceNotFound', /Did you mean "web"/],
    ['web green', 'InvalidOption', /not a label/],
  ] as const)
    expect((await app.rollout(`switch ${line}`, 2)).json).toMatchObject({
      reason,
      message: expect.stringMatching(message),
    });
  expect((await app.rollout('switch web version=green --dry-run')).json.reason).toBe('DryRun');
  expect(await app.writes()).toEqual([]);
});

test('an isolated pod runs on outside its Service and Deployment, outlives a release, and shows in status', async ({
  app,
  expect,
}) => {
  const policy = {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: 'guard' },
    spec: { podSelector: { matchLabels: { app: 'web' } } },
  };
  await app.deploy({ replicas: 1, labels: { app: 'web', tier: 'front' } }, policy);
  const [{ name }] = await app.pods();

  expect((await app.rollout(`isolate ${name}x`, 2)).json.message).toContain(`Did you mean "${name}"`);
  const { stderr } = await app.rollout(`isolate pod/${name}`);

  expect(stderr).toContain('the only ready pod of service/web');
  expect(await app.kubectl('get', 'endpointslices', '-o', 'jsonpath={..targetRef.name}')).not.toContain(name);
  expect((await app.rollout(`isolate ${name}`)).json.reason).toBe('AlreadyIsolated');
  await app.rolledOut();
  await app.rollout('recreate web --image lab/web:v2 --settle 0');
  const { metadata } = await app.get(`pod/${name}`);
  expect(metadata.labels, 'the label that the policy selects on is spared').toEqual({
    app: 'web',
    'kube-rollout/isolated': 'true',
  });
  expect(metadata.ownerReferences).toBeUndefined();
  expect((await app.rollout('status web')).json.isolated).toMatchObject([
    { name, workload: 'deployment/web', state: 'Ready' },
  ]);
});

modelTest('--keep-failed rolls back, and leaves the failed pod to look at', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });

  const { json } = await app.rollout('blue-green web --image lab/web:crash --crash-limit 1 --keep-failed', 1);

  expect(json).toMatchObject({
    restored: true,
    failure: { kept: json.failure.pod, logs: ['fatal: DATABASE_URL is not set'] },
  });
  expect(await app.versions()).toEqual({ v1: 1 });
  expect((await app.footprint()).marks).toEqual([`Pod/${json.failure.pod}`]);
  expect((await app.rollout('status web')).json.isolated).toMatchObject([{ name: json.failure.pod }]);
});
