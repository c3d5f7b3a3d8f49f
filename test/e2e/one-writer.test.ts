import { matrix, modelTest, NO_WAITS, test } from '../support/app.js';
import { further } from '../support/further.js';

const WATCHING = /watching the new pods/;

matrix([2, 5])('of %i runs started together, one works and the others exit 4', async (count, { app, expect }) => {
  await app.deploy({ replicas: 1 });

  // The winner holds on until the others have given up.
  const runs = Array.from({ length: count }, () => app.start('rolling web --image lab/web:v2 --settle 3m'));
  const running = () => runs.filter(({ child }) => child.exitCode === null);
  await app.eventually(() => running().length).toBe(1);
  const [winner] = running();
  await winner.said(WATCHING);
  winner.child.kill('SIGTERM');
  const ended = await Promise.all(runs.map((each) => each.ended));

  expect(ended.map(({ code }) => code).sort()).toEqual([143, ...Array(count - 1).fill(4)]);
  expect(await app.versions()).toEqual({ v1: 1 });
  for (const { json } of ended.filter(({ code }) => code === 4)) {
    expect(json).toMatchObject({ outcome: 'refused', reason: 'Locked' });
    expect(json.message).toMatch(new RegExp(`/${winner.child.pid}/\\w+ has held deployment/web since \\d{4}-`));
  }
});

modelTest('--wait-for-lock queues a run behind another', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const first = app.start('rolling web --image lab/web:v2 --settle 3m');
  await first.said(WATCHING);
  const second = app.start('rolling web --image lab/web:v3 --settle 0 --wait-for-lock 3m');
  await second.said(/waiting for it/);

  expect((await app.rollout('abort web --wait-for-lock 1', 4)).json.reason).toBe('Locked');
  first.child.kill('SIGTERM');

  expect((await second.ended).json.outcome).toBe('succeeded');
  expect(await app.versions()).toEqual({ v3: 1 });
});

test('a run that was frozen past its lock writes nothing when it wakes', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  const frozen = app.start(`blue-green web --image lab/web:v2 --hold 0 --settle 8 --drain 0 --lock-duration 4`);
  await frozen.said(WATCHING);
  frozen.child.kill('SIGSTOP');

  const { json } = await app.rollout('status web');
  expect(json.release).toMatchObject({ phase: 'running', holder: expect.stringContaining(`/${frozen.child.pid}/`) });
  expect(json.next.map((command) => command.split(' ')[1])).toEqual(['resume', 'abort']);
  await app.rollout('abort web');
  const writes = await app.writes();
  frozen.child.kill('SIGCONT');

  expect(await frozen.ended).toMatchObject({ code: 4, json: { outcome: 'failed', reason: 'Locked' } });
  // The server turns down its renewal, and any write that was already on its way when it froze.
  const late = (await app.writes()).slice(writes.length);
  expect(late.filter(({ responseStatus }) => responseStatus.code < 400)).toEqual([]);
  expect(await app.footprint()).toEqual(before);
});

modelTest.for([
  ['ahead', '2099-01-01T00:00:00.000000Z'],
  ['behind', '2001-01-01T00:00:00.000000Z'],
])(
  "a dead run's Lease is taken over after a silence, though its clock was far %s",
  async ([, renewTime], { app, expect }) => {
    const spec = { holderIdentity: 'elsewhere', leaseDurationSeconds: 4, renewTime, acquireTime: renewTime };
    await app.deploy(
      { replicas: 0 },
      { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'rollout-deployment-web-lock' }, spec },
    );

    await app.rollout('rolling web --image lab/web:v2');

    const [look, takeOver] = (await app.requests())
      .filter(({ objectRef }) => objectRef.resource === 'leases')
      .filter(({ verb }, index) => index === 0 || verb === 'delete')
      .map(({ requestReceivedTimestamp }) => Date.parse(requestReceivedTimestamp));
    expect(takeOver - look).toBeGreaterThanOrEqual(4000);
    expect((await app.get('leases')).items).toEqual([]);
  },
);

matrix([
  [['SIGINT', 'SIGTERM'], 130],
  [['SIGTERM'], 143],
])('%j rolls back, traffic first, and loses no request', async ([signals, code], { app, expect }) => {
  await app.deploy({ replicas: 1 });
  const [before, blue, traffic] = await Promise.all([app.footprint(), app.pods(), app.traffic()]);
  const release = app.start('blue-green web --image lab/web:v2 --hold 3m --settle 0 --drain 3s');
  await release.said(/watching the new pods for 3m/);
  const earlier = (await app.writes()).length;

  for (const signal of signals) {
    release.child.kill(signal);
    await release.said(/rolling back/);
  }

  expect(await release.ended).toMatchObject({
    code,
    json: { outcome: 'aborted', reason: 'Interrupted', restored: true },
  });
  await app.expectNoLoss(traffic);
  const written = (await app.writes()).slice(earlier).map(({ objectRef }) => objectRef.resource);
  expect(written.find((resource) => resource !== 'leases' && resource !== 'configmaps')).toBe('services');
  expect(await app.pods()).toEqual(blue);
  expect(await app.footprint()).toEqual(before);
});

test('a second SIGINT exits at once, and abort ends the rollback', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  const release = app.start('blue-green web --image lab/web:v2 --hold 3m --settle 0 --drain 3m --lock-duration 4');
  await release.said(/watching the new pods for 3m/);

  release.child.kill('SIGINT');
  await release.said(/draining/);
  release.child.kill('SIGINT');

  expect(await release.ended).toMatchObject({ code: 130, json: { reason: 'Interrupted', restored: false } });
  expect((await app.rollout('promote web', 2)).json.reason).toBe('NotPromotable');
  await app.rollout('abort web --drain 0');
  expect(await app.footprint()).toEqual(before);
});

further(test)('closed output and a lost terminal do not stop a release', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const release = app.start(`canary web --image lab/web:v2 --steps 50 --interval 1 ${NO_WAITS}`);
  await release.said(/send 50%/);

  release.child.stdout.destroy();
  release.child.stderr.destroy();
  release.child.kill('SIGHUP');

  expect((await release.ended).code).toBe(0);
  expect(await app.versions()).toEqual({ v2: 1 });
});
