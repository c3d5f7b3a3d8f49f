import { modelTest, test } from '../support/app.js';
import { deploySet, podUids, tagsOf, webStatefulSet } from '../support/sets.js';

const WEB = 'statefulset/web';

const heldAt = (partition: number, image = 'lab/web:v1', replicas = 3) =>
  webStatefulSet({
    replicas,
    image,
    spec: { podManagementPolicy: 'Parallel', updateStrategy: { type: 'RollingUpdate', rollingUpdate: { partition } } },
  });

const partitionOf = async (app) => (await app.get(WEB)).spec.updateStrategy.rollingUpdate.partition;

test('a release leaves the pods below the partition alone', async ({ app, expect }) => {
  await deploySet(app, heldAt(1, 'lab/web:v1', 2));
  const [before, [held]] = await Promise.all([app.footprint(), podUids(app)]);

  const { json } = await app.rollout(`rolling ${WEB} --image lab/web:v2 --settle 0`);

  expect(json.workloads).toMatchObject([{ heldPods: 1, actualWeight: 50 }]);
  expect(await tagsOf(app)).toEqual(['v1', 'v2']);
  expect(await podUids(app)).toContain(held);
  expect(await app.footprint()).toEqual(before);
});

modelTest("a partition of the user's own holds its pods under every strategy", async ({ app, expect }) => {
  await deploySet(app, heldAt(2));
  const [before, uids] = await Promise.all([app.footprint(), podUids(app)]);

  const { json, stderr } = await app.rollout(`rolling ${WEB} --image lab/web:v2 --settle 0`);
  expect(await tagsOf(app)).toEqual(['v1', 'v1', 'v2']);
  expect(stderr).toContain('its partition of 2 is a hold, so 1 of its 3 pods get the new version');
  expect(json.message).toContain('its partition holds 2 pods');
  expect((await app.rollout(`rolling ${WEB} --image lab/web:v2`)).json).toMatchObject({
    outcome: 'unchanged',
    message: expect.stringContaining('its partition holds 2 pods'),
    workloads: [{ heldPods: 2, actualWeight: 33.3 }],
  });

  await app.rollout(`rolling ${WEB} --image lab/web:crash --crash-limit 1`, 1);
  expect(await app.versions()).toEqual({ v1: 2, v2: 1 });

  await app.rollout(`recreate ${WEB} --image lab/web:v3 --settle 0`);
  expect(await tagsOf(app)).toEqual(['v1', 'v1', 'v3']);

  await app.rollout(`canary ${WEB} --image lab/web:v2 --weight 66 --settle 0`);
  await app.rollout(`promote ${WEB}`);
  expect(await tagsOf(app)).toEqual(['v1', 'v1', 'v2']);
  expect((await podUids(app)).slice(0, 2)).toEqual(uids.slice(0, 2));
  expect(await app.footprint()).toEqual(before);
  expect((await app.rollout(`status ${WEB}`)).json.workloads).toMatchObject([{ replicas: 3, heldPods: 2 }]);
});

modelTest(
  'a partition in the manifests holds, and lowering it is a release that can be undone',
  async ({ app, expect }) => {
    await deploySet(app, heldAt(0));

    await app.release('rolling --settle 0', [heldAt(2, 'lab/web:v2')]);
    expect(await tagsOf(app)).toEqual(['v1', 'v1', 'v2']);

    await app.release('canary --weight 66 --settle 0', [heldAt(0, 'lab/web:v3')]);
    expect(await tagsOf(app)).toEqual(['v1', 'v3', 'v3']);
    await app.rollout(`abort ${WEB}`);
    expect(await tagsOf(app)).toEqual(['v1', 'v1', 'v2']);
    expect(await partitionOf(app)).toBe(2);

    await app.release('rolling --settle 0', [heldAt(1, 'lab/web:v2')]);
    expect(await app.versions()).toEqual({ v1: 1, v2: 2 });
    expect(await partitionOf(app)).toBe(1);

    const { stderr } = await app.release('rolling --settle 0', [heldAt(5, 'lab/web:v3')]);
    expect(stderr).toContain('its partition holds every pod, so nothing was verified');
    expect(await app.versions()).toEqual({ v1: 1, v2: 2 });
  },
);
