import { createNamespace, emptyNamespace } from '../cluster/namespaces.js';
import { appIn, cluster, NO_WAITS, QUICK, test } from '../support/app.js';
import { titlesIn } from '../support/apps.js';
import { comingsAndGoings, helmUser } from '../support/charts.js';
import { andFurther, further } from '../support/further.js';

const ONE = { replicas: 1 };
const asks = (tag: string) => `wget -qO- http://$WEB_SERVICE_HOST/ | tee /dev/stderr | grep -q ^${tag}`;

test.for(andFurther([4], [3]))(
  'hooks come and go in the order of Helm %s',
  async (major, { app, expect, onTestFinished }) => {
    const twin = appIn(await createNamespace(cluster.api), expect);
    onTestFinished(() => emptyNamespace(cluster.api, twin.namespace));
    const [ours, helms] = [helmUser(app, major), helmUser(twin, major)];
    const hooks = {
      zone: { kind: 'ConfigMap', events: 'pre-install,pre-upgrade', weight: -5, policy: 'hook-succeeded' },
      migrate: { events: 'pre-upgrade', weight: 10, script: 'echo 3 tables; echo done' },
      early: { kind: 'Secret', events: 'pre-upgrade', weight: 2 },
      both: { kind: 'ConfigMap', events: 'post-install,pre-upgrade,post-upgrade', weight: 2 },
      back: { kind: 'ConfigMap', events: 'pre-rollback,post-rollback' },
      never: { events: 'pre-delete,test' },
    };
    await Promise.all([ours.release('rolling --settle 0', { ...ONE, hooks }), helms.upgrade({ ...ONE, hooks })]);
    const next = { ...ONE, hooks, tag: 'v2' };
    const [{ stderr }] = await Promise.all([ours.release('rolling --settle 0', next), helms.upgrade(next)]);
    await Promise.all([app.rollout('undo --app shop --settle 0'), helms.helm('rollback shop')]);

    const made = await comingsAndGoings(app, Object.keys(hooks));
    expect(made).toEqual(await comingsAndGoings(twin, Object.keys(hooks)));
    expect(made).toEqual(expect.arrayContaining(['create migrate', 'delete zone', 'create back']));
    expect(stderr).toMatch(
      /run the pre-upgrade hooks, then apply.*job\/migrate: │ 3 tables\n.*job\/migrate: │ done\n/s,
    );
  },
);

test('a hook runs once: before any pod changes, or after the promotion', async ({ app, expect }) => {
  const { upgrade, start, history } = helmUser(app, 4);
  await upgrade(ONE);
  await app.rolledOut();
  const hooks = {
    migrate: { events: 'pre-upgrade', ttl: 0, script: `sleep 2; ${asks('v1')}` },
    announce: { events: 'post-upgrade', policy: 'hook-succeeded' },
  };

  const killed = start(`canary --weight 50 ${NO_WAITS} --lock-duration 2s`, { ...ONE, hooks, tag: 'v2' });
  await app.eventually(() => titlesIn(app, 'jobs')).toEqual(['job/migrate']);
  killed.child.kill('SIGKILL');
  await app.eventually(async () => (await app.get('job/migrate')).status.succeeded).toBe(1);
  expect(await app.versions()).toEqual({ v1: 1 });

  expect((await app.rollout('resume --app shop')).json.outcome).toBe('paused');
  expect(await comingsAndGoings(app, Object.keys(hooks))).toEqual(['create migrate']);
  // Its time to live counts from then on.
  await app.eventually(() => titlesIn(app, 'jobs')).toEqual([]);
  await app.rollout('promote --app shop');
  expect(await comingsAndGoings(app, Object.keys(hooks))).toEqual([
    'create migrate',
    'create announce',
    'delete announce',
  ]);
  expect(await history()).toEqual(['1 superseded', '2 deployed']);
});

test('a failed hook leaves the release as it was, and --no-hooks skips it', async ({ app, expect }) => {
  const { upgrade, release, history } = helmUser(app, 4);
  await upgrade({ ...ONE, hooks: { back: { kind: 'ConfigMap', events: 'post-rollback' } } });
  await app.rolledOut();
  const withHook = (hook) => ({ ...ONE, tag: 'v2', hooks: { task: hook } });

  const typo = await release('rolling', withHook({ events: 'pre-upgrade', image: 'lab/web:typo' }), 1);
  expect(typo.json).toMatchObject({ reason: 'ImagePullFailed', restored: true, failure: { hook: 'pre-upgrade' } });
  expect(await titlesIn(app, 'jobs'), 'it could start later').toEqual([]);
  expect((await app.get('replicasets')).items).toHaveLength(1);
  expect(await comingsAndGoings(app, ['back'])).toEqual([]);

  const failing = withHook({ events: 'post-upgrade', script: 'echo no such table; exit 7' });
  const { json } = await release(`canary --steps 50 --interval 0 ${NO_WAITS}`, failing, 1);
  expect(json).toMatchObject({ reason: 'HookFailed', restored: true, failure: { logs: ['no such table'] } });
  expect(json.message).toContain('job/task: post-upgrade hook: it has failed: container "task" exited with code 7');
  expect(await app.versions()).toEqual({ v1: 1 });
  expect(await comingsAndGoings(app, ['back'])).toEqual(['create back']);
  expect(await titlesIn(app, 'jobs'), 'its policy keeps it').toEqual(['job/task']);
  expect(await history()).toEqual(['1 deployed']);

  const inTheWay = await release('rolling', withHook({ events: 'pre-upgrade', policy: 'hook-succeeded' }), 2);
  expect(inTheWay.json.reason).toBe('HookExists');
  await release('rolling --settle 0 --no-hooks', failing);
  expect(await history()).toEqual(['1 superseded', '2 deployed']);
});

further(test)(
  'a failed hook is cleaned up as its policy asks, and an abort leaves a running one alone',
  async ({ app, expect }) => {
    const { upgrade, release, start } = helmUser(app, 4);
    await upgrade(ONE);
    await app.rolledOut();
    const hooks = {
      first: { kind: 'ConfigMap', events: 'pre-upgrade', policy: 'hook-succeeded' },
      second: { kind: 'Pod', events: 'pre-upgrade', policy: 'hook-failed', script: 'echo broken; false' },
      third: { events: 'pre-upgrade' },
    };
    const { json } = await release('rolling', { ...ONE, hooks }, 1);
    expect(json.failure).toMatchObject({ workload: 'pod/second', logs: ['broken'] });
    expect((await comingsAndGoings(app, Object.keys(hooks))).sort()).toEqual([
      'create first',
      'create second',
      'delete first',
      'delete second',
    ]);

    const running = start('rolling', { ...ONE, hooks: { long: { events: 'pre-upgrade', script: 'sleep 600' } } });
    await app.eventually(() => app.versions('job-name=long')).toEqual({ v1: 1 });
    await app.rollout('abort --app shop');
    expect((await running.ended).stderr).toContain('job/long: the pre-upgrade hook is left to run to its end');
    expect(await titlesIn(app, 'jobs')).toEqual(['job/long']);
  },
);

test.for(
  andFurther(
    [`blue-green --hold 0 ${QUICK}`],
    [`canary --steps 50 --interval 0 ${QUICK}`, 'rolling --settle 2s', 'recreate --settle 2s'],
  ),
)(
  "under `%s` the chart's tests reach the new version, and one that fails takes it back",
  async (strategy, { app, expect }) => {
    const { upgrade, release, helm, history } = helmUser(app, 4);
    await upgrade(ONE);
    await app.rolledOut();
    // A node's proxy may be a moment behind.
    const hooks = { smoke: { kind: 'Pod', events: 'test', script: `sleep 2; ${asks('v2')}` } };

    await release(`${strategy} --check-helm-test`, { ...ONE, hooks, tag: 'v2' });
    expect(await helm('status shop')).toMatch(/TEST SUITE: +smoke\n.*\n.*\nPhase: +Succeeded/);

    const { json } = await release(`${strategy} --check-helm-test`, { ...ONE, hooks, tag: 'v3' }, 1);
    expect(json).toMatchObject({
      reason: 'HelmTestFailed',
      restored: true,
      failure: { logs: [expect.stringMatching(/^v3 /)] },
    });
    expect(await app.versions()).toEqual({ v2: 1 });
    expect(await history()).toEqual(['1 superseded', '2 deployed']);
  },
);

further(test)('an object that is a hook too is there for the other hooks, and stays', async ({ app, expect }) => {
  const { release } = helmUser(app, 4);
  const events = 'pre-install,pre-upgrade';
  const hooks = {
    settings: { kind: 'ConfigMap', events, policy: 'hook-succeeded' },
    task: { kind: 'Secret', events, weight: 1 },
  };

  for (const tag of ['v1', 'v2']) await release('rolling --settle 0', { replicas: 0, hooks, tag });

  expect(await comingsAndGoings(app, Object.keys(hooks))).toEqual([
    'create settings',
    'create task',
    'delete task',
    'create task',
  ]);
});
