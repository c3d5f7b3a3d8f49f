import { hostname } from 'node:os';
import { matrix, modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { further } from '../support/further.js';
import { expectNothingLeft, startEndless, WATCHING } from '../support/locks.js';
import { MORTAL } from '../support/manifests.js';
import { withRole } from '../support/roles.js';

const releaseOf = async (app) => (await app.rollout('status web')).json.release;

/** A canary that has reached its first hold. */
async function startCanary(app, flags: string, env = {}) {
  const run = app.start(`canary web --image lab/web:v2 ${flags}`, env);
  await run.said(WATCHING);
  return run;
}

test('abort reaches a run elsewhere, which rolls back and says who asked', async ({ app, expect, onTestFinished }) => {
  await app.deploy({ replicas: 1 });
  const edit = await withRole(app, 'edit', onTestFinished);
  const [before, traffic] = await Promise.all([app.footprint(), app.traffic()]);
  const run = await startCanary(app, `--steps 50:10m --id 7 ${QUICK}`);

  const { json } = await app.rollout('abort web --id 7', 0, edit);

  expect(json).toMatchObject({ outcome: 'aborted', reason: 'Aborted', restored: true, id: '7' });
  const ended = await run.ended;
  expect(ended).toMatchObject({ code: 1, json: { outcome: 'aborted', reason: 'AbortedByOthers', restored: true } });
  expect(ended.json.message).toMatch(new RegExp(`^system:serviceaccount:\\S+ on ${hostname()} asked to abort`));
  await app.expectNoLoss(traffic);
  expect(await app.versions()).toEqual({ v1: 1 });
  expect(await app.footprint()).toEqual(before);
});

modelTest('the run turns back within two seconds, also under --no-rollback', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  const run = await startCanary(app, '--steps 25,50 --interval 10m --no-rollback');

  const aborting = app.start('abort');
  await aborting.said(/asking the run/);
  await run.said(/rolling back/);
  const askedAt = (await app.writes()).findLast(({ objectRef }) => /^rollout-\w{10}$/.test(objectRef.name ?? ''));

  expect(Date.now() - Date.parse(askedAt.requestReceivedTimestamp)).toBeLessThan(2000);
  expect([(await run.ended).code, (await aborting.ended).code]).toEqual([1, 0]);
  expect(await app.versions()).toEqual({ v1: 4 });
  await expectNothingLeft(app, expect);
});

modelTest('a run that may not watch ConfigMaps hears the request too', async ({ app, proxy, expect }) => {
  await app.deploy({ replicas: 1 });
  proxy.inject(({ resource, isWatch }) => (resource === 'configmaps' && isWatch ? '403' : undefined));
  const run = await startEndless(app, 'web', proxy.env);
  await app.sleep(10_000);

  await app.rollout('abort web');

  expect(await run.ended).toMatchObject({ code: 1, stderr: expect.not.stringContaining('configmaps') });
});

modelTest('a late job and a queueing abort leave the run alone', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const run = await startCanary(app, `--steps 50:1m --id new ${NO_WAITS}`);

  for (const verb of ['abort', 'pause', 'promote --now'])
    expect((await app.rollout(`${verb} web --id old`, 2)).json.reason).toBe('WrongRelease');
  const queued = await app.rollout('abort web --wait-for-lock 5m');

  expect(queued.json.outcome).toBe('unchanged');
  expect((await run.ended).json.outcome).toBe('succeeded');
});

modelTest('abort does the work if the run dies after it was asked', async ({ app, expect }) => {
  await app.deploy();
  const before = await app.footprint();
  const run = await startCanary(app, '--steps 50:10m --settle 0 --drain 8s --lock-duration 4');
  const aborting = app.start('abort web');
  await run.said(/draining/);
  await run.said(/rolling back/);

  run.child.kill('SIGKILL');

  expect(await aborting.ended).toMatchObject({ code: 0, json: { reason: 'Aborted', restored: true } });
  expect(await app.footprint()).toEqual(before);
});

modelTest('abort exits 3 when the run that it asked cannot bring the old pods back', async ({ app, expect }) => {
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
  await app.deploy({ replicas: 1, container }, flag('none'));
  const run = await startEndless(app, 'web --crash-limit 1');
  await app.apply(flag('v1'));

  const { json } = await app.rollout('abort web', 3);

  expect(json).toMatchObject({ restored: false, message: expect.stringContaining('in the old version') });
  expect((await run.ended).code).toBe(3);
});

modelTest('abort ends the release that it found, and not one that was queued behind it', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const first = await startEndless(app, 'web');
  const second = app.start('rolling web --image lab/web:v3 --settle 20s --wait-for-lock 3m');
  await second.said(/waiting for it/);

  await app.rollout('abort web');

  expect([(await first.ended).code, (await second.ended).code]).toEqual([1, 0]);
  expect(await app.versions()).toEqual({ v3: 1 });
});

modelTest.for(['rolling web --settle 3m', 'canary web --steps 50:10m'])(
  '--replace has `%s` rolled back by its run, and then releases',
  async (line, { app, expect }) => {
    await app.deploy();
    const run = app.start(`${line} --image lab/web:v2`);
    await run.said(WATCHING);

    // The same change again is no other release, and a bad one must not cost the one under way.
    await app.rollout(`${line} --image lab/web:v2 --replace`, 4);
    await app.rollout('rolling web --image nobody=lab/web:v3 --replace', 2);
    expect(run.output.stderr).not.toContain('rolling back');
    const { json } = await app.rollout(`blue-green web --image lab/web:v3 --hold 0 --replace ${NO_WAITS}`);

    expect(json.outcome).toBe('succeeded');
    expect(await run.ended).toMatchObject({ code: 1, json: { reason: 'AbortedByOthers' } });
    expect(await app.versions()).toEqual({ v3: 2 });
    await expectNothingLeft(app, expect);
  },
);

matrix(['promote web --now'])('pause holds a run at its step, until `%s`', async (line, { app, expect }) => {
  await app.deploy({ replicas: 1 });
  const run = await startCanary(app, `--steps 50:10m ${NO_WAITS}`);

  expect((await app.rollout('pause web')).json).toMatchObject({ outcome: 'paused', reason: 'AwaitingPromotion' });
  expect(await releaseOf(app)).toMatchObject({ phase: 'paused', step: 2, pausedBy: expect.stringContaining(' on ') });

  expect((await app.rollout(line)).json.outcome).toBe('succeeded');
  expect(await run.ended).toMatchObject({ code: 0, json: { outcome: 'succeeded' } });
  expect(await app.versions()).toEqual({ v2: 1 });
  await expectNothingLeft(app, expect);
});

modelTest('a paused run outlasts its hold, and its promotion passes no planned pause', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  const run = await startCanary(app, `--steps 25:20s,50,pause ${NO_WAITS}`);
  await app.rollout('pause');
  expect((await app.rollout('pause')).json.outcome).toBe('unchanged');

  await app.sleep(40_000);
  expect(await app.versions()).toEqual({ v1: 3, v2: 1 });
  expect(run.child.exitCode).toBeNull();

  expect((await app.rollout('promote')).json.outcome).toBe('paused');
  expect(await run.ended).toMatchObject({ code: 0, json: { outcome: 'paused' } });
  expect(await app.versions()).toEqual({ v1: 2, v2: 2 });
});

modelTest('a paused run goes on judging the pods', async ({ app, expect }) => {
  await app.deploy({ container: MORTAL });
  const run = await startCanary(app, `--steps 50:10m ${NO_WAITS}`);
  await app.rollout('pause');

  await app.crash((await app.pods()).find(({ image }) => image.endsWith('v2')).name);

  expect(await run.ended).toMatchObject({ code: 1, json: { reason: 'ContainerCrashed' } });
});

modelTest('a pause outlives its run, and only promote passes it', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  const run = await startCanary(app, `--steps 25:30s,50,pause --lock-duration 2 ${NO_WAITS}`);
  await app.sleep(1000);
  run.child.kill('SIGKILL');

  expect((await app.rollout('pause')).json.outcome).toBe('paused');
  expect((await app.rollout('resume')).json.outcome).toBe('paused');
  expect(await app.versions()).toEqual({ v1: 3, v2: 1 });

  expect((await app.rollout('promote')).json.outcome).toBe('paused');
  expect(await app.versions()).toEqual({ v1: 2, v2: 2 });
});

modelTest('pause lets a step reach its share, and refuses what cannot be held', async ({ app, expect }) => {
  await app.deploy();
  expect((await app.rollout('pause web', 2)).json.reason).toBe('NothingUnderWay');
  const rolling = app.start('rolling web --image lab/web:unready');
  await rolling.said(/new pods are ready/);
  expect((await app.rollout('pause web', 2)).json.reason).toBe('NotPausable');
  await app.rollout('abort web');

  const run = app.start(`canary web --image lab/web:slow --steps 50:0 ${NO_WAITS}`);
  await run.said(/0 of 1 new pods are ready/);
  await app.rollout('promote web --now', 4);
  await app.rollout('pause web');

  expect(await app.versions()).toEqual({ v1: 1, slow: 1 });
  await app.rollout('abort web');
  expect((await run.ended).code).toBe(1);
});

modelTest('promote --now ends one wait, and passes no pause', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  const run = await startCanary(app, `--steps 25:1h,50:2h,pause ${NO_WAITS}`);
  await app.rollout('promote web', 4);

  expect((await app.rollout('promote web --now')).json).toMatchObject({ outcome: 'unchanged', reason: 'UnderWay' });
  await run.said(/watching the new pods for 2h/);
  await app.sleep(10_000);
  expect(await releaseOf(app)).toMatchObject({ phase: 'running', step: 4 });

  expect((await app.rollout('promote web --now')).json.outcome).toBe('paused');
  expect((await run.ended).json.outcome).toBe('paused');
});

further(test)('promote --now does not end a gate', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const line = `canary web --image lab/web:v2 --steps 50:10m ${NO_WAITS}`.split(' ');
  const run = app.start([...line, '--check-cmd', 'sleep 8; false']);
  await run.said(WATCHING);

  const { json } = await app.rollout('promote web --now', 1);

  expect(json.reason).toBe('CommandFailed');
  expect((await run.ended).stderr).toMatch(/asked to end this wait[\s\S]*exited with code 1/);
  expect(await app.versions()).toEqual({ v1: 1 });
});

modelTest('promote passes one pause, also when it is run again after a kill', async ({ app, expect }) => {
  await app.deploy({ replicas: 4 });
  await app.rollout(`canary web --image lab/web:v2 --steps 25,pause,50:20s,pause,75,pause ${NO_WAITS}`);
  const killed = app.start('promote --lock-duration 2');
  await killed.said(/for 20s/);
  await app.sleep(1000);
  killed.child.kill('SIGKILL');

  expect((await app.rollout('promote')).json.outcome).toBe('paused');
  expect(await app.versions()).toEqual({ v1: 2, v2: 2 });
  expect((await app.rollout('promote')).json.outcome).toBe('paused');
  expect(await app.versions()).toEqual({ v1: 1, v2: 3 });
  expect((await app.rollout('promote')).json.outcome).toBe('succeeded');
});

modelTest(
  'abort finds nothing to undo after a run that died while it wrote its record',
  async ({ app, proxy, expect }) => {
    await app.deploy({ replicas: 1 });
    const before = await app.footprint();
    const writes = await proxy.killAtWrite(app.start('canary web --image lab/web:v2 --weight 50', proxy.env), 3, true);
    expect(writes.at(-1)).toMatchObject({ method: 'POST', resource: 'configmaps' });

    expect((await app.rollout('abort web')).json.outcome).toBe('unchanged');
    expect(await app.footprint()).toEqual(before);
  },
);

modelTest('an abort that has asked a dead run tells of its own rollback once', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const killed = app.start('rolling web --image lab/web:v2 --settle 3m --lock-duration 2');
  await killed.said(/watching the new pods/);
  killed.child.kill('SIGKILL');

  const { stderr } = await app.rollout('abort web');

  expect(stderr).toContain('asking the run');
  expect(stderr.match(/^rolling back$/gm)).toHaveLength(1);
});
