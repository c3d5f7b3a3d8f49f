import { cluster, modelTest, test } from '../support/app.js';
import { further } from '../support/further.js';
import { webService } from '../support/manifests.js';
import { deploySet, fewestReady, podUids, setRolledOut, tagsOf, webStatefulSet } from '../support/sets.js';

const WEB = 'statefulset/web';
const PARALLEL = { podManagementPolicy: 'Parallel' };

/**
 * A set whose claims would go with its pods. They are bound beforehand: the scheduler of Kubernetes 1.34 can miss
 * that a waiting pod's claim has been bound, and then leaves the pod alone for five minutes.
 */
async function withClaims(app, onTestFinished, options) {
  const storage = { accessModes: ['ReadWriteOnce'], storageClassName: app.namespace };
  const claim = { metadata: { name: 'data' }, spec: { ...storage, resources: { requests: { storage: '1Mi' } } } };
  for (const index of [0, 1]) {
    const name = `${app.namespace}-${index}`;
    const spec = { ...storage, capacity: { storage: '1Mi' }, hostPath: { path: '/tmp' } };
    await app.post('/api/v1/persistentvolumes', { metadata: { name }, spec });
    onTestFinished(() => cluster.api('DELETE', `/api/v1/persistentvolumes/${name}`));
    await app.post(`/api/v1/namespaces/${app.namespace}/persistentvolumeclaims`, {
      metadata: { name: `data-web-${index}` },
      spec: { ...claim.spec, volumeName: name },
    });
  }
  const phases = async () => (await app.get('persistentvolumeclaims')).items.map(({ status }) => status.phase);
  await app.eventually(phases).toEqual(['Bound', 'Bound']);
  const spec = { volumeClaimTemplates: [claim], persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } };
  return webStatefulSet({ ...options, spec });
}

async function claims(app) {
  const { items } = await app.get('persistentvolumeclaims');
  return items.map(({ metadata: { name, uid, deletionTimestamp } }) => ({ name, uid, deletionTimestamp }));
}

test('a rolling update takes one pod at a time, and history and undo follow it', async ({ app, expect }) => {
  await deploySet(app, webStatefulSet());
  const before = await app.footprint();

  const states = await app.statesDuring('pods', () =>
    app.rollout('rolling web --image lab/web:v2 -m second --settle 0'),
  );
  expect(fewestReady(states)).toBe(1);
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
  await app.kubectl('rollout', 'status', WEB, '--timeout', '30s');

  await app.rollout(`undo ${WEB} --settle 0`);
  expect(await app.versions()).toEqual({ v1: 2 });
  const { revisions } = (await app.rollout(`history ${WEB}`)).json.history[0];
  expect(revisions).toMatchObject([
    { revision: 2, images: { app: 'lab/web:v2' }, cause: 'second', outcome: 'succeeded', current: false },
    { revision: 3, images: { app: 'lab/web:v1' }, current: true },
  ]);
  expect((await app.kubectl('rollout', 'history', WEB)).match(/^\d+/gm)).toEqual(['2', '3']);
});

modelTest('a missing tag costs no pod', async ({ app, expect }) => {
  await deploySet(app, webStatefulSet());
  const uids = await podUids(app);

  expect((await app.rollout(`rolling ${WEB} --image lab/web:no`, 1)).json.reason).toBe('ImagePullFailed');
  expect(await podUids(app)).toEqual(uids);
});

modelTest('a restart replaces every pod', async ({ app, expect }) => {
  await deploySet(app, webStatefulSet());

  const uids = await podUids(app);
  await app.rollout(`restart ${WEB} --settle 0`);
  expect((await podUids(app)).filter((uid) => uids.includes(uid))).toEqual([]);
});

further(test)(
  'a rollback replaces only the broken pod, recreate never runs both versions, and no claim is deleted',
  async ({ app, expect, onTestFinished }) => {
    await deploySet(app, await withClaims(app, onTestFinished, { replicas: 2 }));
    const [before, uids, claimsBefore] = await Promise.all([app.footprint(), podUids(app), claims(app)]);

    const { json } = await app.rollout(`rolling ${WEB} --image lab/web:crash --crash-limit 1`, 1);
    expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
    expect(await app.versions()).toEqual({ v1: 2 });
    expect((await podUids(app))[0]).toBe(uids[0]);
    expect(await claims(app)).toEqual(claimsBefore);
    expect(await app.footprint()).toEqual(before);
    await app.kubectl('rollout', 'status', WEB, '--timeout', '30s');

    const states = await app.statesDuring('pods', () => app.rollout(`recreate ${WEB} --image lab/web:v2 --settle 0`));

    const running = (pods) => pods.filter(({ status }) => status.phase === 'Running');
    const versions = states.map((pods) => new Set(running(pods).map(({ spec }) => spec.containers[0].image)).size);
    expect(Math.max(...versions)).toBe(1);
    expect(await app.versions()).toEqual({ v2: 2 });
    expect(claimsBefore).toHaveLength(2);
    expect(await claims(app)).toEqual(claimsBefore);
    expect(await app.footprint()).toEqual(before);
  },
);

test('a canary holds by partition, even when an old pod is deleted, and is promoted', async ({ app, expect }) => {
  await deploySet(app, webStatefulSet({ spec: PARALLEL }), webService());
  const before = await app.footprint();

  await app.rollout(`canary ${WEB} --image lab/web:v2 --weight 50 --settle 0`);
  await app.kubectl('delete', 'pod', 'web-0');
  await app.eventually(app.versions).toEqual({ v1: 1, v2: 1 });
  await app.rollout(`promote ${WEB}`);

  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});

modelTest('a canary can go back to a smaller share, and is promoted', async ({ app, expect }) => {
  await deploySet(app, webStatefulSet({ replicas: 3, spec: PARALLEL }), webService());
  const before = await app.footprint();
  const canary = (weight) => app.rollout(`canary ${WEB} --image lab/web:v2 --weight ${weight} --settle 0`);

  expect((await canary(66)).json.outcome).toBe('paused');
  expect(await tagsOf(app)).toEqual(['v1', 'v2', 'v2']);
  await canary(33);
  expect(await tagsOf(app)).toEqual(['v1', 'v1', 'v2']);
  expect((await app.get(WEB)).spec.updateStrategy.rollingUpdate.partition).toBe(2);

  await app.kubectl('delete', 'pod', 'web-0');
  await app.eventually(app.versions).toEqual({ v1: 2, v2: 1 });

  await app.rollout(`promote ${WEB}`);
  expect(await app.versions()).toEqual({ v2: 3 });
  expect(await app.footprint()).toEqual(before);
});

modelTest('under OnDelete a canary is aborted and an update ends, and the strategy stays', async ({ app, expect }) => {
  await deploySet(app, webStatefulSet({ spec: { updateStrategy: { type: 'OnDelete' } } }));
  const before = await app.footprint();

  await app.rollout(`canary ${WEB} --image lab/web:v2 --weight 50 --settle 0`);
  expect(await tagsOf(app)).toEqual(['v1', 'v2']);
  expect((await app.rollout(`abort ${WEB}`)).json.outcome).toBe('aborted');
  expect(await app.versions()).toEqual({ v1: 2 });

  const states = await app.statesDuring('pods', () => app.rollout(`rolling ${WEB} --image lab/web:v3 --settle 0`));
  expect(fewestReady(states)).toBe(1);
  expect(await app.versions()).toEqual({ v3: 2 });
  expect(await app.footprint()).toEqual(before);
});

modelTest('what a StatefulSet cannot do is refused before any write', async ({ app, expect }) => {
  await deploySet(app, webStatefulSet({ replicas: 1 }), webService());

  const { json } = await app.rollout(`blue-green ${WEB} --image lab/web:v2`, 2);
  expect(json).toMatchObject({ reason: 'StrategyUnsupported', message: expect.stringContaining('name and volumes') });
  expect((await app.rollout(`rolling ${WEB} --image lab/web:v2 --max-surge 1`, 2)).json.reason).toBe('InvalidOption');
  expect((await app.rollout(`rolling ${WEB} --image lab/web:v1`)).json.outcome).toBe('unchanged');
  expect(await app.writes()).toEqual([]);
});

further(test)(
  'a manifest installs and grows it, and a failure keeps the added claim',
  async ({ app, expect, onTestFinished }) => {
    const set = await withClaims(app, onTestFinished, { replicas: 1 });
    await app.release('blue-green --settle 0', [set, webService()]);
    await setRolledOut(app, WEB);

    const grown = structuredClone(set);
    grown.spec.replicas = 2;
    grown.spec.template.spec.containers[0].image = 'lab/web:crash';
    const { json } = await app.release('rolling --settle 0 --crash-limit 1', [grown, webService()], 1);

    expect(json).toMatchObject({ restored: true, left: ['persistentvolumeclaim/data-web-1'] });
    expect(await app.versions()).toEqual({ v1: 1 });
    expect((await claims(app)).filter(({ deletionTimestamp }) => !deletionTimestamp)).toHaveLength(2);
  },
);
