import { cluster, NO_WAITS, QUICK, test } from '../support/app.js';
import { andFurther, further } from '../support/further.js';
import { webDeployment, webService } from '../support/manifests.js';
import { withRole } from '../support/roles.js';
import { webStatefulSet } from '../support/sets.js';

test('--check-http stops a green that is ready but wrong before any client sees it, and passes a sound one', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.deploy();
  const edit = await withRole(app, 'edit', onTestFinished);
  const before = await app.footprint();
  const traffic = await app.traffic();

  const line = `blue-green web --hold 0 --check-http / ${QUICK}`;
  const { json, stderr } = await app.rollout(`${line} --image lab/web:errors`, 1, edit);
  expect(json).toMatchObject({ reason: 'HttpCheckFailed', restored: true, failure: { gate: 'check-http' } });
  expect(stderr).toMatch(/│ \d+ × status 500: errors web-\S+ error/);
  expect(Object.keys((await app.expectNoLoss(traffic)).versions)).toEqual(['v1']);

  const passed = await app.rollout(`${line} --image lab/web:v2`, 0, edit);
  expect(passed.stderr).toContain('GET /: 0 of 100 requests to 2 pods failed');
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});

test.for(andFurther(['recreate'], ['rolling', 'rolling --drain 1s', 'canary --weight 50 --drain 0']))(
  'a failed gate rolls back %s',
  async (strategy, { app, expect }) => {
    await app.deploy({ replicas: 1 });
    const { json } = await app.rollout(`${strategy} web --image lab/web:errors --check-http / --settle 0`, 1);
    expect(json).toMatchObject({ reason: 'HttpCheckFailed', restored: true });
    expect(await app.versions()).toEqual({ v1: 1 });
  },
);

further(test)('gates judge a StatefulSet, a first install and a second Deployment', async ({ app, expect }) => {
  const gate = `--check-http / --settle 0`;
  const install = await app.release(`rolling ${gate}`, [webDeployment({ name: 'new', image: 'lab/web:errors' })], 1);
  expect(install.json).toMatchObject({ reason: 'HttpCheckFailed', restored: true });

  await app.release(`rolling ${gate}`, [webStatefulSet({ name: 'db' })]);
  const set = await app.rollout(`canary sts/db --weight 50 --image lab/web:errors ${gate}`, 1);
  expect(set.json.failure).toMatchObject({ reason: 'HttpCheckFailed', pod: 'db-1' });

  const side = (version, image) =>
    webDeployment({ name: `app-${version}`, replicas: 1, image, labels: { app: 'app', version } });
  await app.release('rolling --settle 0', [
    side('blue', 'lab/web:v1'),
    webService('app', { app: 'app', version: 'blue' }),
  ]);
  const pair = await app.release(
    `blue-green app-blue --compare --compare-window 500ms --drain 0 ${gate}`,
    [side('green', 'lab/web:errors')],
    1,
  );
  expect(pair.json).toMatchObject({ reason: 'WorseThanOld', restored: true });
});

const reasonOf = async (app, image, options, code) =>
  (await app.rollout(`canary web --weight 50 --image ${image} --check-http / ${options} ${NO_WAITS}`, code)).json
    .reason;

further(test)('status, body and latency are held to what is asked', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });

  expect(await reasonOf(app, 'lab/web:v2', '--check-http-status 204,3xx', 1)).toBe('HttpCheckFailed');
  expect(await reasonOf(app, 'lab/web:v2', '--check-http-body v3', 1)).toBe('HttpCheckFailed');
  expect(await reasonOf(app, 'lab/web:v2', '--check-http-max-p95 0', 1)).toBe('HttpCheckSlow');
});

further(test)('the port that is named is the one that is checked', async ({ app, expect }) => {
  await cluster.publishImage('lab/admin-port:v2', { PORT: '80 81' });
  await app.deploy({
    replicas: 1,
    container: { ports: [{ containerPort: 80 }, { name: 'admin', containerPort: 81 }] },
  });

  expect(await reasonOf(app, 'lab/web:v2', '--check-port admin --check-timeout 2s', 1)).toBe('PortForwardFailed');
  expect(await reasonOf(app, 'lab/admin-port:v2', '--check-port admin --check-http-body v2', 0)).toBe(
    'AwaitingPromotion',
  );
});

further(test)('the error rate is held to what is asked, and a promotion may ask for more', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  expect(await reasonOf(app, 'lab/web:errors', '--check-http-max-errors 60%', 0)).toBe('AwaitingPromotion');

  // The gates come from the record, and an option that is given again wins.
  expect((await app.rollout('promote web --check-http-max-errors 1%', 1)).json.reason).toBe('HttpCheckFailed');
  expect(await app.versions()).toEqual({ v1: 1 });
});

test('a header is sent, and is neither saved nor printed', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const header = ['--check-http-header', 'Authorization: Bearer s3cret-token'];
  const line = `canary web --image lab/web:v2 --weight 50 --check-http /echo --check-http-body Bearer ${NO_WAITS}`;
  const paused = await app.rollout([...line.split(' '), ...header, '--log-level', 'debug']);
  const stored = JSON.stringify(await app.get('configmaps'));

  const writes = (await app.writes()).length;
  const refused = await app.rollout('promote web', 2);
  expect(refused.json).toMatchObject({
    reason: 'GateOptionMissing',
    message: expect.stringContaining('--check-http-header'),
  });
  expect(await app.writes()).toHaveLength(writes);

  const failed = await app.rollout(['promote', 'web', ...header, '--check-http-status', '404'], 1);
  expect(failed.stderr).toContain('status 200: localhost:80 ***');
  expect([paused, refused, failed].map(({ stdout, stderr }) => stdout + stderr).join() + stored).not.toContain(
    's3cret',
  );
});

test('--compare stops a canary that is worse, and passes one that is as bad as the old version', async ({
  app,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  const compared = `--check-http / --compare --compare-window 500ms ${NO_WAITS}`;
  const worse = await app.rollout(`canary web --image lab/web:errors --weight 50 ${compared}`, 1);
  expect(worse.json).toMatchObject({ reason: 'WorseThanOld', restored: true });
  expect(worse.json.failure.detail).toMatch(/the new pods fail [1-9]\d* of \d+ requests .* the old 0 of/);

  const short = await app.rollout(
    `canary web --image lab/web:v2 --weight 50 ${compared} --compare-margin 0.001% --check-http-requests 1 --check-timeout 5s`,
    1,
  );
  expect(short.json.reason).toBe('NotEnoughTraffic');

  const sound = await app.rollout(`canary web --image lab/web:v2 --steps 50 --interval 0 ${compared}`);
  expect(sound.stderr).toContain('not worse, within 2%');

  // Under rolling, the old pods are measured before they go. Both versions fail every request here.
  const same = await app.rollout(
    `rolling web --image lab/web:v3 ${compared} --check-http-status 404 --compare-margin 50%`,
  );
  expect(same.stderr).toMatch(/the old pods fail (\d+) of \1 requests/);
});

further(test)('in a release of several workloads, a check can name its own', async ({ app, expect }) => {
  const metadata = { labels: { tier: 'all' } };
  await Promise.all(['web', 'api'].map((name) => app.deploy({ name, replicas: 1, metadata })));
  const line = 'rolling -l tier=all --image lab/web:errors --settle 0 --check-http /healthz --check-http deploy/api=/';

  expect((await app.rollout(`${line} --dry-run`)).json.gates.sort()).toEqual([
    'deployment/api: check-http: GET /',
    'deployment/api: check-http: GET /healthz',
    'deployment/web: check-http: GET /healthz',
  ]);
  expect((await app.rollout(line, 1)).json.failure).toMatchObject({ workload: 'deployment/api', gate: 'check-http' });
  expect(await app.versions('app')).toEqual({ v1: 2 });
});

test('gates that cannot work are refused before any write', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const refusals = [
    ['--check-http healthz', 'InvalidOption', 'a path such as'],
    ['--check-http-status 200', 'InvalidOption', 'go with --check-http'],
    ['--check-http / --check-port 9999', 'PortNotFound', 'They have: 80'],
    ['--check-http deploy/wbe=/', 'WorkloadNotFound', 'deployment/wbe'],
    ['--compare', 'InvalidOption', '--compare needs'],
    ['--check-metric up>0', 'InvalidOption', 'needs --prometheus'],
    ['--check-metric up>0 --prometheus svc/default/nothing:9090', 'PrometheusNotFound', 'does not exist'],
    ['--check-job missing.yaml', 'InvalidJob', 'missing.yaml'],
  ];
  for (const [options, reason, words] of refusals) {
    const { json } = await app.rollout(`rolling web --image lab/web:v2 ${options}`, 2);
    expect.soft(json, options).toMatchObject({ reason, message: expect.stringContaining(words) });
  }
  expect(await app.writes()).toEqual([]);
});
