import { matrix, modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { MORTAL } from '../support/manifests.js';

const COMMANDS = {
  recreate: 'recreate web',
  rolling: 'rolling web',
  canary: 'canary web --steps 50 --interval 0 --drain 0',
  'blue-green': 'blue-green web --hold 0 --drain 0',
};
// Left to itself, this Deployment's controller stops an old pod before a new one has been tried.
const eager = { spec: { strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } } };

async function releasesGoodVersion(strategy, replicas, { app, expect }) {
  const command = COMMANDS[strategy];
  await app.deploy({ ...eager, replicas });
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
  expect(await app.versions()).toEqual({ v2: replicas });
  expect(await app.footprint()).toEqual(before);
  expect(await app.kubectl('rollout', 'history', 'deployment/web')).toMatch(/1 +<none>\n2 +ship "v2" \$\(now\)/);

  await app.kubectl('rollout', 'undo', 'deployment/web');
  await app.rolledOut();
  expect(await app.versions()).toEqual({ v1: replicas });
  expect((await app.footprint()).marks).toEqual([]);
}

const GOOD = '%s releases a good version, leaves no trace, and kubectl can undo it';
// A canary makes a ReplicaSet of its own, which kubectl has to take for a revision.
test.for(['canary'])(GOOD, (strategy, { app, expect }) => releasesGoodVersion(strategy, 1, { app, expect }));
modelTest.for(Object.keys(COMMANDS))(`${GOOD}, with more pods`, (strategy, { app, expect }) =>
  releasesGoodVersion(strategy, 4, { app, expect }),
);

/** Each strategy meets each failure on the model. Other files have a missing tag and a crash on the real cluster. */
function underEachStrategy(title: string, body, onCluster?: string) {
  const run = (strategy, { app, expect }) => body(COMMANDS[strategy], { app, expect });
  modelTest.for(Object.keys(COMMANDS).filter((strategy) => strategy !== onCluster))(`%s ${title}`, run);
  if (onCluster) matrix([onCluster])(`%s ${title}`, run);
}

underEachStrategy(
  'names a missing tag and rolls back, without stopping an old pod',
  async (command, { app, expect }) => {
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
  },
);

/** `meanwhile` gets the running command. */
const rollsBack =
  (tag, reason, evidence, meanwhile?) =>
  async (command, { app, expect }) => {
    await app.deploy({ replicas: 1, container: MORTAL });
    const before = await app.footprint();

    const release = app.start(`${command} --image lab/web:${tag}`);
    await meanwhile?.(app, release);
    const { code, json, stderr } = await release.ended;

    expect(code, stderr).toBe(1);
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
  };

underEachStrategy(
  'rolls back a version that crashes',
  rollsBack('crash', 'ContainerCrashed', /exited with code 3, \d times[\s\S]*│ fatal: DATABASE_URL is not set/),
);

underEachStrategy(
  'rolls back a version that never gets ready',
  rollsBack('unready --timeout 20s', 'NotReady', /"app" is not ready \(no progress for 20s\)\n.*503/),
  'canary',
);

underEachStrategy(
  'rolls back a version that dies after it was ready',
  rollsBack(
    'v2 --settle 3m',
    'ContainerCrashed',
    /code 4 after it had been ready[\s\S]*│ fatal: out of connections/,
    async (app, release) => {
      await release.said(/watching the new pods/);
      await app.crash((await app.pods()).find(({ image }) => image === 'lab/web:v2').name);
    },
  ),
  'blue-green',
);

modelTest('the limits of a rolling update hold for that release only', async ({ app, expect }) => {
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

modelTest('a rolling update without surge checks the pull before it stops a pod', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const pods = await app.pods();

  const { json } = await app.rollout('rolling web --image lab/web:typo --max-surge 0 --max-unavailable 1', 1);

  expect(json.failure.pod).toContain('web-pull-');
  expect(await app.pods()).toEqual(pods);
});

modelTest('going back to a version in the history keeps the tested pods', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  await app.rollout(`blue-green web --image lab/web:v2 --hold 0 ${NO_WAITS}`);
  await app.rollout(`blue-green web --image lab/web:v1 --no-switch --hold 0 ${NO_WAITS}`);
  const green = (await app.pods()).filter(({ image }) => image === 'lab/web:v1');

  const { json } = await app.rollout('promote');

  expect(json.workloads).toMatchObject([{ revision: 3, previousRevision: 2 }]);
  expect(await app.pods()).toEqual(green);
  expect((await app.get('replicasets')).items).toHaveLength(2);
});

modelTest('a selector releases every match together, and one failure puts all back', async ({ app, expect }) => {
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
