import { modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { further } from '../support/further.js';

// Kubernetes would end each of these stalls by itself, but only after --timeout.
const IMPATIENT = '--timeout 100s';

test('a recreate and its rollback go on beside a Failed pod', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const [{ name }] = await app.pods();
  await app.kubectl('patch', 'pod', name, '-p', '{"spec":{"activeDeadlineSeconds":1}}');
  await app.eventually(async () => (await app.get('pod', name)).status.phase).toBe('Failed');
  await app.eventually(async () => (await app.versions()).v1).toBe(1);

  await app.rollout(`recreate web --image lab/web:v2 --settle 0 ${IMPATIENT}`);
  const { json } = await app.rollout(`recreate web --image lab/web:crash --crash-limit 1 ${IMPATIENT}`, 1);

  expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
  expect((await app.versions()).v2).toBe(1);
  expect((await app.footprint()).marks).toEqual([]);
});

modelTest('a drained update with no surge takes the node that a drained pod has left', async ({ app, expect }) => {
  const term = { labelSelector: { matchLabels: { app: 'web' } }, topologyKey: 'kubernetes.io/hostname' };
  await app.deploy({
    pod: { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } } },
    spec: { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } },
  });
  const traffic = await app.traffic();

  await app.rollout(`rolling web --image lab/web:v2 ${QUICK} ${IMPATIENT}`);

  await app.expectNoLoss(traffic);
  expect(await app.versions()).toEqual({ v2: 2 });
});

further(test)('a rollback waits for room in the quota, and takes it when it comes', async ({ app, expect }) => {
  const quota = (pods) => ({
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'pods' },
    spec: { hard: { pods } },
  });
  await app.deploy({}, quota('3'));
  await app.rollout(`canary web --image lab/web:v2 --weight 50 ${NO_WAITS}`);
  await app.apply(quota('1'));
  await app.eventually(async () => (await app.get('resourcequota', 'pods')).status.hard.pods).toBe('1');

  const abort = app.start(`abort --blocked-timeout 1s ${IMPATIENT}`);
  await abort.said(/exceeded quota/);
  const retries = async () =>
    (await app.writes()).filter(({ requestURI }) => requestURI.includes('/replicasets/')).length;
  const earlier = await retries();
  await app.eventually(retries).toBeGreaterThan(earlier + 1);
  await app.apply(quota('3'));

  expect((await abort.ended).json).toMatchObject({ outcome: 'aborted', restored: true });
  expect(await app.versions()).toEqual({ v1: 2 });
  expect((await app.footprint()).marks).toEqual([]);
});
