import { beforeAll, describe } from 'vitest';
import { cluster, QUICK, test } from '../support/app.js';
import { PATIENT } from '../support/manifests.js';

const COMMANDS = {
  recreate: 'recreate web',
  rolling: 'rolling web',
  canary: 'canary web --steps 50 --interval 0 --drain 3s',
  'blue-green': 'blue-green web --hold 0 --drain 3s',
};
// Left to itself, this Deployment's controller stops an old pod before a new one has been tried.
const eager = { spec: { strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } } };

beforeAll(() => cluster.publishImage('lab/web:dies-soon', { DIE_AFTER: 12 }));

describe.for(Object.entries(COMMANDS))('%s', ([strategy, command]) => {
  test('releases a good version, leaves no trace, and kubectl can undo it', async ({ app, expect }) => {
    await app.deploy(eager);
    const before = await app.footprint();

    const { json, stderr } = await app.rollout([
      ...command.split(' '),
      '--image=lab/web:v2',
      '--settle=1',
      '-m',
      'ship "v2" $(now)',
    ]);

    expect(json).toMatchObject({ outcome: 'succeeded', reason: 'Released', restored: false, next: [] });
    expect(json.workloads).toMatchObject([
      { name: 'web', revision: 2, previousRevision: 1, actualWeight: 100, previewService: null },
    ]);
    expect(stderr.split('\n')[0]).toMatch(new RegExp(`^context \\S+, namespace ${app.namespace}$`));
    expect(stderr).toContain(`${strategy} release ${json.id}`);
    expect(await app.versions()).toEqual({ v2: 2 });
    expect(await app.footprint()).toEqual(before);
    expect(await app.kubectl('rollout', 'history', 'deployment/web')).toMatch(/1 +<none>\n2 +ship "v2" \$\(now\)/);

    await app.kubectl('rollout', 'undo', 'deployment/web');
    await app.rolledOut();
    expect(await app.versions()).toEqual({ v1: 2 });
    expect((await app.footprint()).marks).toEqual([]);
  });

  test('names a missing tag and rolls back, without stopping an old pod', async ({ app, expect }) => {
    await app.deploy(eager);
    const [before, pods] = await Promise.all([app.footprint(), app.pods()]);

    const { json, stderr } = await app.rollout(`${command} --image lab/web:typo`, 1);

    expect(json).toMatchObject({ outcome: 'failed', reason: 'ImagePullFailed', restored: true });
    expect(json.workloads).toMatchObject([{ previousRevision: 1, actualWeight: 0, readyPods: 2 }]);
    expect(stderr).toMatch(
      /✖ deployment\/web: container "app" cannot pull lab\/web:typo\n.*not found.*\(pod web-\S+ on \S+\)/,
    );
    expect(stderr).toContain('rolled back to revision 1');
    expect(stderr).toContain('Check the tag');
    expect(await app.pods()).toEqual(pods);
    expect(await app.footprint()).toEqual(before);
  });

  test.for([
    ['crashes', 'crash', 'ContainerCrashed', /exited with code 3, \d times[\s\S]*│ fatal: DATABASE_URL is not set/],
    ['never gets ready', 'unready --timeout 20s', 'NotReady', /"app" is not ready \(no progress for 20s\)\n.*503/],
    [
      'dies after it was ready',
      'dies-soon --settle 2m',
      'ContainerCrashed',
      /code 4 after it had been ready[\s\S]*│ fatal: out of connections/,
    ],
  ])('rolls back a version that %s', async ([, tag, reason, evidence], { app, expect }) => {
    await app.deploy({ replicas: 1, container: PATIENT });
    const before = await app.footprint();

    const { json, stderr } = await app.rollout(`${command} --image lab/web:${tag}`, 1);

    expect(json).toMatchObject({
      outcome: 'failed',
      reason,
      restored: true,
      failure: { workload: 'deployment/web', container: 'app' },
    });
    expect(stderr).toMatch(evidence);
    expect(await app.versions()).toEqual({ v1: 1 });
    expect((await app.get('deployment/web')).spec.template.spec.containers[0].image).toBe('lab/web:v1');
    expect(await app.footprint()).toEqual(before);
  });
});

test('the limits of a rolling update hold for that release only', async ({ app, expect }) => {
  await app.deploy({ replicas: 1, spec: { strategy: { type: 'Recreate' } } });
  const before = await app.footprint();

  const release = app.start('rolling web --image lab/web:v2 --max-surge 200% --max-unavailable 0 --settle 5');
  await release.said(/watching the new pods/);
  const during = await app.get('deployment/web');

  expect(during.spec.strategy).toEqual({
    type: 'RollingUpdate',
    rollingUpdate: { maxSurge: '200%', maxUnavailable: 0 },
  });
  expect((await release.ended).code).toBe(0);
  expect(await app.footprint()).toEqual(before);
});

test('a rolling update without surge checks the pull before it stops a pod', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const pods = await app.pods();

  const { json } = await app.rollout('rolling web --image lab/web:typo --max-surge 0 --max-unavailable 1', 1);

  expect(json.failure.pod).toContain('web-pull-');
  expect(await app.pods()).toEqual(pods);
});

test('going back to a version in the history keeps the tested pods', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  await app.rollout(`blue-green web --image lab/web:v2 --hold 0 ${QUICK}`);
  await app.rollout(`blue-green web --image lab/web:v1 --no-switch --hold 0 ${QUICK}`);
  const green = (await app.pods()).filter(({ image }) => image === 'lab/web:v1');

  const { json } = await app.rollout('promote');

  expect(json.workloads).toMatchObject([{ revision: 3, previousRevision: 2 }]);
  expect(await app.pods()).toEqual(green);
  expect((await app.get('replicasets')).items).toHaveLength(2);
});

test('a selector releases every match together, and one failure puts all back', async ({ app, expect }) => {
  const labels = (name) => ({ app: name, part: 'shop' });
  await Promise.all([
    app.deploy({ name: 'front', replicas: 1, labels: labels('front') }),
    app.deploy({
      name: 'back',
      replicas: 1,
      labels: labels('back'),
      container: { command: ['sh', '-c', '[ $VERSION != v3 ] && exec web'] },
    }),
  ]);
  await app.kubectl('delete', 'service/back');
  const before = await app.footprint();

  const good = await app.rollout(`blue-green -l part=shop --image lab/web:v2 --hold 0 ${QUICK}`);
  expect(good.json.workloads.map(({ name }) => name)).toEqual(['back', 'front']);
  expect(good.stderr).toContain('deployment/back: no Service selects its pods, so it gets a rolling update');
  const bad = await app.rollout(`blue-green -l part=shop --image lab/web:v3 --hold 0 --crash-limit 1 ${QUICK}`, 1);

  expect(bad.json.failure.workload).toBe('deployment/back');
  expect(await app.versions('part=shop')).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});
