import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { matrix, modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { further } from '../support/further.js';
import { crashCanary } from '../support/guard.js';
import { expectNothingLeft, locksIn, WATCHING } from '../support/locks.js';
import { MORTAL, webDeployment, webService } from '../support/manifests.js';
import { configMap } from '../support/objects.js';
import { temporaryFolder, withRole } from '../support/roles.js';
import { routesIn } from '../support/routes.js';
import { deploySet, webDaemonSet, webStatefulSet } from '../support/sets.js';

const CANARY = `canary web --image lab/web:v2 --weight 50 ${NO_WAITS}`;
const GREEN = `blue-green web --image lab/web:v2 --no-switch ${NO_WAITS}`;
const verbsOf = ({ next }) => next.map((command) => command.split(' ')[1]);

/** Resolves once it watches, and has given up the lock. */
async function startWatch(app, words: string | string[] = 'web', env = {}) {
  const watcher = app.start(['watch', ...(Array.isArray(words) ? words : words.split(' '))], env);
  await watcher.said(/keeping watch/);
  await app.eventually(() => locksIn(app)).toEqual([]);
  return watcher;
}

test('status names a canary that crashed in its pause, and one round of watch rolls it back', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.deploy({ replicas: 1, container: MORTAL });
  const [before, viewer] = await Promise.all([app.footprint(), withRole(app, 'view', onTestFinished)]);
  await app.rollout(CANARY);

  await crashCanary(app);
  await app.eventually(async () => JSON.stringify(await app.get('pods'))).toContain('"exitCode":4');

  const { json } = await app.rollout('status web --check', 1, viewer);
  expect(json).toMatchObject({ reason: 'Unhealthy', healthy: false, problems: [{ reason: 'ContainerCrashed' }] });
  expect(json.message).toMatch(/^✖ deployment\/web: in the new version, container "app" exited with code 4/);
  expect(verbsOf(json)).toEqual(['abort']);
  expect((await app.rollout('watch web --once', 1)).json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
  expect(await app.footprint()).toEqual(before);
});

test('a canary that begins to fail its gate is rolled back, and no request is lost', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.deploy({ replicas: 1 });
  const [before, edit] = await Promise.all([app.footprint(), withRole(app, 'edit', onTestFinished)]);
  const broken = join(await temporaryFolder(onTestFinished), 'broken');
  const gate = ['--check-cmd', `test ! -e ${broken}`];
  await app.rollout([...`canary web --image lab/web:v2 --weight 50 ${QUICK}`.split(' '), ...gate]);
  const [watcher, traffic] = await Promise.all([startWatch(app, ['--every', '2', ...gate], edit), app.traffic()]);
  await watcher.said(/exit code 0[\s\S]*exit code 0/);

  await writeFile(broken, '');

  expect(await watcher.ended).toMatchObject({ code: 1, json: { reason: 'CommandFailed', restored: true } });
  await app.expectNoLoss(traffic);
  expect(await app.footprint()).toEqual(before);
});

const replaceByForce = async (app) => {
  await app.kubectl('delete', 'deployment/web');
  await app.send('create', webDeployment({ replicas: 1, image: 'lab/web:v3' }));
};
const resumeAndRestart = async (app) => {
  await app.kubectl('rollout', 'resume', 'deployment/web');
  await app.kubectl('rollout', 'restart', 'deployment/web');
};
const OUTAGES = [
  ['replace --force', replaceByForce, 'v3'],
  ['rollout resume and restart', resumeAndRestart, 'v1'],
];

async function expectServing(app, expect, version: string) {
  await app.rolledOut();
  expect((await app.get('service/web')).spec.selector).toEqual({ app: 'web' });
  await app.eventually(app.versions).toEqual({ [version]: 1 });
  await app.eventually(async () => (await app.footprint()).marks).toEqual([]);
}

matrix(OUTAGES)(
  'a watcher frees the Service of a blue/green after `kubectl %s`',
  async ([, act, version], { app, expect }) => {
    await app.deploy({ replicas: 1 });
    await app.rollout(GREEN);
    const watcher = await startWatch(app);

    await act(app);

    expect((await watcher.ended).json.outcome).toBe('failed');
    await expectServing(app, expect, version);
  },
);

modelTest.for(OUTAGES)(
  'status shows the outage that `kubectl %s` has left, and watch --once ends it',
  async ([, act, version], { app, expect }) => {
    await app.deploy({ replicas: 1 });
    await app.rollout(GREEN);
    await act(app);
    await app.rolledOut();
    await app.eventually(async () => (await app.rollout('status web')).json.healthy).toBe(false);

    const { json } = await app.rollout('status web --check', 1);
    expect(json.message).toMatch(/^✖ deployment\/web: service\/web has no endpoints: it is pinned/);
    expect(verbsOf(json)[0]).toBe('abort');

    await app.rollout('watch web --once', 1);
    await expectServing(app, expect, version);
    await app.rollout('status web --check');
  },
);

modelTest('a crash loses its traffic within a second', async ({ app, expect }) => {
  await app.deploy({ replicas: 4, container: MORTAL });
  const before = await app.footprint();
  await app.rollout(`canary web --image lab/web:v2 --weight 25 ${NO_WAITS}`);
  const watcher = await startWatch(app);

  await crashCanary(app);

  const crashedAt = Date.now();
  expect(await watcher.ended).toMatchObject({ code: 1, json: { reason: 'ContainerCrashed', restored: true } });
  const pin = (await app.writes()).find(
    ({ objectRef, requestReceivedTimestamp: at }) => objectRef.resource === 'services' && Date.parse(at) >= crashedAt,
  );
  expect(Date.parse(pin.requestReceivedTimestamp) - crashedAt).toBeLessThan(1000);
  expect(await app.footprint()).toEqual(before);
});

const side = (version, replicas) =>
  webDeployment({ name: `web-${version}`, replicas, labels: { app: 'web', version }, container: MORTAL });
const shop = (image) => [webDeployment({ image, container: MORTAL }), webService(), configMap('notes', { image })];
const RELEASES = {
  StatefulSet: async (app) => {
    await deploySet(app, webStatefulSet({ container: MORTAL }), webService());
    await app.rollout(CANARY);
    return 'web';
  },
  DaemonSet: async (app) => {
    await deploySet(app, webDaemonSet({ container: MORTAL }), webService());
    await app.rollout(CANARY);
    return 'web';
  },
  pair: async (app) => {
    await app.apply(side('stable', 2), side('canary', 0), webService());
    await app.rolledOut('web-stable');
    await app.rollout(`canary web-stable --with deploy/web-canary --image lab/web:v2 --weight 50 ${NO_WAITS}`);
    return 'web-stable';
  },
  'named app': async (app) => {
    await app.release(`rolling --app shop ${NO_WAITS}`, shop('lab/web:v1'));
    await app.release(`canary --app shop --weight 50 ${NO_WAITS}`, shop('lab/web:v2'));
    return '--app shop';
  },
  route: async (app, expect) => {
    const routes = routesIn(app, expect);
    await app.deploy({ container: MORTAL });
    await routes.apply(routes.manifest());
    await app.rollout(`${CANARY} --route web`);
    return 'web';
  },
  'blue/green': async (app) => {
    await app.deploy({ container: MORTAL });
    await app.rollout(`${GREEN} --hold 0`);
    return 'web';
  },
};

modelTest.for(Object.keys(RELEASES))('a %s is left alone until it crashes', async (name, { app, expect }) => {
  const target = await RELEASES[name](app, expect);
  await app.rollout(`status ${target} --check`);
  const watcher = await startWatch(app, `${target} --every 5`);
  const { length } = await app.writes();
  await app.sleep(20_000);
  expect((await app.writes()).slice(length)).toEqual([]);

  await crashCanary(app);

  expect(await watcher.ended).toMatchObject({ code: 1, json: { reason: 'ContainerCrashed', restored: true } });
  expect(await app.versions()).toEqual({ v1: 2 });
});

modelTest.for(Object.keys(RELEASES))('status sees the crash of a %s', async (name, { app, expect }) => {
  const target = await RELEASES[name](app, expect);
  await crashCanary(app);
  await app.sleep(15_000);

  const { json } = await app.rollout(`status ${target}`);

  expect(json).toMatchObject({ outcome: 'paused', healthy: false, problems: [{ reason: 'ContainerCrashed' }] });
});

modelTest.for(Object.keys(RELEASES))('the watcher of a %s exits 0 on its promotion', async (name, { app, expect }) => {
  const target = await RELEASES[name](app, expect);
  const watcher = await startWatch(app, target);

  const { stderr } = await app.rollout(`promote ${target}`);

  expect(stderr).not.toContain('has held');
  expect(await watcher.ended).toMatchObject({ code: 0, json: { outcome: 'succeeded' } });
  expect(await app.versions()).toEqual({ v2: 2 });
});

modelTest('a watcher follows a release from pause to pause, and exits 1 on an abort', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  await app.rollout(`canary web --image lab/web:v2 --steps 25,pause,50,pause --id 4 ${NO_WAITS}`);
  expect((await app.rollout('status')).json.release.watchers).toEqual([]);
  const watcher = await startWatch(app);
  expect((await app.rollout('status')).json.release.watchers).toHaveLength(1);

  await app.rollout('promote');
  await watcher.said(/keeping watch[\s\S]*keeping watch/);
  await app.rollout('abort');

  expect(await watcher.ended).toMatchObject({
    code: 1,
    json: {
      outcome: 'aborted',
      reason: 'AbortedByOthers',
      message: expect.stringMatching(/ on .* (aborted|asked to abort) the release/),
    },
  });
  await app.rollout('watch --id 4', 1);
  await app.rollout('watch --id 5', 2);
  expect((await app.rollout('watch web')).json.reason).toBe('NothingUnderWay');
  await expectNothingLeft(app, expect);
});

const autoscaler = (minReplicas) => ({
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name: 'web' },
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, minReplicas, maxReplicas: 20 },
});

modelTest('the share is kept when someone scales the Deployment', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  await app.rollout(`canary web --image lab/web:v2 --weight 25 ${QUICK}`);
  const [watcher, traffic] = await Promise.all([startWatch(app), app.traffic()]);

  await app.kubectl('scale', 'deployment/web', '--replicas=8');
  await app.eventually(app.versions).toEqual({ v1: 6, v2: 2 });
  await app.eventually(() => locksIn(app)).toEqual([]);

  await app.rollout('promote');
  await app.expectNoLoss(traffic);
  expect((await watcher.ended).code).toBe(0);
  expect(await app.versions()).toEqual({ v2: 8 });
});

modelTest('the share follows an autoscaler, and watch --once catches up with one', async ({ app, expect }) => {
  await app.deploy({ replicas: 3 }, autoscaler(3));
  await app.rollout(`canary web --image lab/web:v2 --weight 25 ${NO_WAITS}`);
  await app.apply(autoscaler(6));
  await app.eventually(app.versions).toEqual({ v1: 6, v2: 1 });

  expect((await app.rollout('watch --once')).json).toMatchObject({ outcome: 'unchanged', reason: 'AwaitingPromotion' });
  expect(await app.versions()).toEqual({ v1: 6, v2: 2 });

  const watcher = await startWatch(app);
  await app.apply(autoscaler(9));
  await app.eventually(app.versions).toEqual({ v1: 9, v2: 3 });
  watcher.child.kill('SIGTERM');
  await watcher.ended;
});

modelTest('a signal sends a watcher away, and a killed one is in no way', async ({ app, expect }) => {
  await app.deploy();
  await app.rollout(CANARY);
  const [first, second] = [await startWatch(app), await startWatch(app)];
  expect((await app.rollout('status')).json.release.watchers).toHaveLength(2);

  first.child.kill('SIGINT');
  second.child.kill('SIGKILL');

  expect(await first.ended).toMatchObject({ code: 130, json: { outcome: 'unchanged', reason: 'Interrupted' } });
  expect((await app.rollout('status')).json.release).toMatchObject({ phase: 'paused', watchers: [{}] });
  await app.sleep(80_000);
  expect((await app.rollout('status')).json.release.watchers).toEqual([]);
  expect((await app.rollout('promote')).stderr).not.toContain('has held');
});

modelTest.for([
  ['a pause', '--weight 50'],
  ['a hold', '--steps 50:30m'],
])(
  'in %s, pods come and go, and a watcher makes at most ten requests a minute',
  async ([name, plan], { app, expect }) => {
    await app.deploy({ replicas: 4 });
    const run = app.start(`canary web --image lab/web:v2 ${plan} --lock-duration 2 ${NO_WAITS}`);
    await (name === 'a hold' ? run.said(/for 30m/).then(() => run.child.kill('SIGKILL')) : run.ended);
    const watcher = await startWatch(app);
    const { length } = await app.requests();

    for (let turn = 0; turn < 8; turn++) {
      await app.kubectl('delete', 'pod', (await app.pods())[turn % 4].name, '--wait=false');
      await app.sleep(15_000);
    }

    expect((await app.requests()).length - length).toBeLessThanOrEqual(20);
    await app.rollout('abort');
    expect((await watcher.ended).code).toBe(1);
  },
);

modelTest('a watcher takes the steps of a run that has died, and obeys pause and promote', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  const run = app.start(`canary web --image lab/web:v2 --steps 25:30m,50:1h,pause --lock-duration 2 ${NO_WAITS}`);
  await run.said(WATCHING);
  await app.sleep(1000);
  run.child.kill('SIGKILL');
  const watcher = await startWatch(app);
  expect((await app.rollout('promote', 4)).json.next).toEqual([expect.stringContaining('--now')]);

  await app.rollout('promote --now');
  await app.eventually(async () => (await app.rollout('status')).json.release.waiting?.why).toContain('for 1h');
  await app.eventually(app.versions).toEqual({ v1: 2, v2: 2 });
  const queued = app.start('promote --wait-for-lock 10m');
  await queued.said(/waiting for it/);
  await app.rollout('promote --now');

  expect((await queued.ended).json.outcome).toBe('succeeded');
  expect(await watcher.ended).toMatchObject({ code: 0, stderr: expect.stringContaining('⏸ paused at step 5 of 8') });
  await expectNothingLeft(app, expect);
});

modelTest(
  'a hold under a watcher can be paused, and is not begun again by the next watcher',
  async ({ app, expect }) => {
    await app.deploy();
    const run = app.start(`canary web --image lab/web:v2 --steps 50:1m --lock-duration 2 ${NO_WAITS}`);
    await run.said(WATCHING);
    await app.sleep(1000);
    run.child.kill('SIGKILL');
    const first = await startWatch(app);
    const { until } = (await app.rollout('status')).json.release.waiting;
    first.child.kill('SIGKILL');
    await app.sleep(10_000);
    const second = await startWatch(app);
    expect((await app.rollout('status')).json.release.waiting.until).toBe(until);

    await app.rollout('pause');
    await app.sleep(60_000);
    expect(await app.versions()).toEqual({ v1: 1, v2: 1 });

    const { stderr } = await app.rollout('promote');
    expect(stderr).not.toMatch(/watching the new pods for \d+m/);
    expect((await second.ended).code).toBe(0);
  },
);

modelTest('a watcher stands by while a run is at work, and takes over at its pause', async ({ app, expect }) => {
  await app.deploy({ container: MORTAL });
  const run = app.start(`canary web --image lab/web:v2 --steps 50:100s,pause ${NO_WAITS}`);
  await run.said(WATCHING);
  const watcher = app.start('watch');
  expect((await app.rollout('watch --once')).json.reason).toBe('UnderWay');

  expect((await run.ended).json.outcome).toBe('paused');
  await watcher.said(/keeping watch/);
  await crashCanary(app);

  expect(await watcher.ended).toMatchObject({ code: 1, json: { reason: 'ContainerCrashed' } });
});

modelTest.for(['watch', 'watch --once'])(
  '--expire lets `%s` abort a pause that nobody came back to',
  async (line, { app, expect }) => {
    await app.deploy();
    const before = await app.footprint();
    await app.rollout(`${CANARY} --expire 40s`);
    const { expiresAt } = (await app.rollout('status')).json.release;
    await app.rollout('watch --once');
    if (line.endsWith('--once')) await app.sleep(40_000);

    const { json } = await app.rollout(line, 1);

    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(expiresAt));
    expect(json).toMatchObject({
      outcome: 'aborted',
      reason: 'Expired',
      message: expect.stringContaining('within 40s'),
    });
    expect(await app.footprint()).toEqual(before);
  },
);

modelTest('a pause before the first change is watched, and nothing is written', async ({ app, expect }) => {
  await app.apply(configMap('settings', { a: '1' }));
  await app.release('canary --weight 10', [configMap('settings', { a: '2' })]);
  const watcher = await startWatch(app, '--every 1');
  await app.sleep(5000);
  expect((await app.get('configmap/settings')).data.a).toBe('1');

  await app.rollout('promote');

  expect((await watcher.ended).json.outcome).toBe('succeeded');
});

modelTest('a watcher ends a release whose record someone deletes', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  await app.rollout(GREEN);
  const watcher = await startWatch(app);

  await app.kubectl('delete', 'configmap', '-l', 'kube-rollout/release');

  expect(await watcher.ended).toMatchObject({ code: 1, json: { reason: 'RecordLost' } });
  await expectServing(app, expect, 'v1');
});

test('two aborts, a promote and a watcher at once give one outcome', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  await app.rollout(CANARY);
  const watcher = await startWatch(app);

  const commands = ['promote web --settle 3m', 'abort web', 'abort web'].map((line) => app.start(line));
  const [promoted, ...aborts] = await Promise.all(commands.map(({ ended }) => ended));

  expect(aborts.map(({ code }) => code)).toEqual([0, 0]);
  expect([1, 2, 4]).toContain(promoted.code);
  expect(await watcher.ended).toMatchObject({ code: 1, json: { outcome: 'aborted', restored: true } });
  const writers = [promoted, ...aborts, await watcher.ended].filter(({ stderr }) =>
    /deployment\/web: (lowering|switching|stopping)/.test(stderr),
  );
  expect(writers).toHaveLength(1);
  expect(await app.versions()).toEqual({ v1: 1 });
  expect(await app.footprint()).toEqual(before);
});

further(test)(
  'a watcher runs the Job of a gate again, and leaves nothing of it',
  async ({ app, expect, onTestFinished }) => {
    await app.deploy({ replicas: 1 });
    const before = await app.footprint();
    const file = join(await temporaryFolder(onTestFinished), 'job.json');
    const template = { spec: { containers: [{ name: 'app', command: ['true'] }] } };
    await writeFile(
      file,
      JSON.stringify({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'smoke' }, spec: { template } }),
    );
    await app.rollout(`${CANARY} --check-job ${file}`);
    const watcher = await startWatch(app, '--every 5');
    await watcher.said(/Job has succeeded[\s\S]*Job has succeeded/);

    await app.rollout('promote');

    expect((await watcher.ended).code).toBe(0);
    await app.eventually(async () => (await app.get('jobs')).items).toEqual([]);
    await app.eventually(app.footprint).toEqual(before);
  },
);
