import { modelTest, test } from '../support/app.js';
import { webDeployment, webService } from '../support/manifests.js';
import { deploySet, fewestReady, podUids, webDaemonSet, webStatefulSet } from '../support/sets.js';

const WEB = 'daemonset/web';

test('a rolling update takes one node at a time, or surges, and undo follows it', async ({ app, expect }) => {
  await deploySet(app, webDaemonSet());
  const before = await app.footprint();

  const update = await app.statesDuring('pods', () => app.rollout('rolling web --image lab/web:v2 --settle 0'));
  expect(fewestReady(update)).toBe(1);
  expect(await app.versions()).toEqual({ v2: 2 });

  const surge = await app.statesDuring('pods', () => app.rollout(`undo ${WEB} --max-surge 1 --settle 0`));
  expect(fewestReady(surge)).toBe(2);
  expect(await app.versions()).toEqual({ v1: 2 });
  expect(await app.footprint()).toEqual(before);
  const { revisions } = (await app.rollout(`history ${WEB}`)).json.history[0];
  expect(revisions.map(({ revision }) => String(revision))).toEqual(['2', '3']);
  expect((await app.kubectl('rollout', 'history', WEB)).match(/^\d+/gm)).toEqual(['2', '3']);
});

modelTest('a missing tag costs no pod, a crash costs one, and recreate ends', async ({ app, expect }) => {
  await deploySet(app, webDaemonSet());
  const [before, uids] = await Promise.all([app.footprint(), podUids(app)]);

  expect((await app.rollout(`recreate ${WEB} --image lab/web:no`, 1)).json.reason).toBe('ImagePullFailed');
  expect(await podUids(app)).toEqual(uids);

  const { json } = await app.rollout(`rolling ${WEB} --image lab/web:crash`, 1);
  expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
  expect(await app.versions()).toEqual({ v1: 2 });
  expect((await podUids(app)).filter((uid) => uids.includes(uid))).toHaveLength(1);

  await app.rollout(`recreate ${WEB} --image lab/web:v2 --settle 0`);
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});

modelTest.for([
  ['promote', { v2: 2 }],
  ['abort', { v1: 2 }],
])('a canary takes a share of the nodes, and can %s', async ([ending, versions], { app, expect }) => {
  await deploySet(app, webDaemonSet());
  const before = await app.footprint();
  expect((await app.rollout(`blue-green ${WEB} --image lab/web:v2`, 2)).json.reason).toBe('StrategyUnsupported');

  const { json } = await app.rollout(`canary ${WEB} --image lab/web:v2 --weight 50 --settle 0`);
  expect(json).toMatchObject({ outcome: 'paused', workloads: [{ kind: 'DaemonSet', actualWeight: 50 }] });
  expect(await app.versions()).toEqual({ v1: 1, v2: 1 });
  await app.rollout(`${ending} ${WEB}`);

  expect(await app.versions()).toEqual(versions);
  expect(await app.footprint()).toEqual(before);
});

modelTest(
  'under blue/green, sets roll beside a Deployment, and their failure puts all back',
  async ({ app, expect }) => {
    const application = (image, agentImage = image) => [
      webDeployment({ replicas: 1, image }),
      webService(),
      webStatefulSet({ name: 'db', replicas: 1, image }),
      webDaemonSet({ name: 'agent', image: agentImage }),
    ];
    const line = 'blue-green --hold 0 --settle 0 --drain 0';
    await app.release(line, application('lab/web:v1'));
    const before = await app.footprint();

    const { json } = await app.release(line, application('lab/web:v2', 'lab/web:crash'), 1);
    expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
    expect(await app.versions('app')).toEqual({ v1: 4 });
    expect(await app.footprint()).toEqual(before);

    const { stderr } = await app.release(line, application('lab/web:v2'));
    expect(stderr).toMatch(/statefulset\/db.*rolling update/);
    expect(await app.versions('app')).toEqual({ v2: 4 });
  },
);
