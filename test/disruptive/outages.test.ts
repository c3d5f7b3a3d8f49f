import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { RESTART_TIMEOUT_MS } from '../cluster/restart.js';
import { cluster, test } from '../support/app.js';
import { webDaemonSet } from '../support/sets.js';

test('a DaemonSet does not succeed while a node holds it up, and that node is named', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const ghost = `${app.namespace}-node`;
  await app.post('/api/v1/nodes', { metadata: { name: ghost }, spec: { podCIDR: '10.244.99.0/24' } });
  onTestFinished(() => cluster.api('DELETE', `/api/v1/nodes/${ghost}`));
  await app.apply(webDaemonSet({ pod: { tolerations: [{ operator: 'Exists' }] } }));
  await app.eventually(app.versions).toEqual({ v1: 2, 'v1 (not ready)': 1 });

  const { json } = await app.rollout('rolling ds/web --image lab/web:v2 --settle 0 --timeout 8s', 1);

  expect(json).toMatchObject({ outcome: 'failed', restored: true });
  expect(json.message).toContain(ghost);
  expect((await app.versions()).v1).toBe(2);
});

test(
  'a release ends right across a restart of the API server',
  async ({ app, expect, onTestFinished }) => {
    const folder = await mkdtemp(join(tmpdir(), 'rollout-restart-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const recovered = join(folder, 'recovered');
    const startTime = async () =>
      (await app.kubectl('get', '--raw', '/metrics')).match(/^process_start_time_seconds (.+)$/m)[1];
    const [firstStart] = await Promise.all([startTime(), app.deploy()]);
    const before = await app.footprint();
    const traffic = await app.traffic({ rate: 20 });
    // kube-proxy may be back minutes after the server, which no short drain covers. The check holds the switch until then.
    const run = app.start(
      [
        ...'blue-green web --image lab/web:v2 --hold 0 --settle 0'.split(' '),
        ...['--check-cmd', 'until test -e "$RECOVERED"; do sleep 0.2; done'],
      ],
      { RECOVERED: recovered },
    );
    await run.said(/0 of 2 new pods are ready/);

    await cluster.restartApiServer();
    expect(await startTime()).not.toBe(firstStart);
    expect(run.child.exitCode).toBeNull();
    await writeFile(recovered, '');

    const { code, json, stderr } = await run.ended;
    expect(code, stderr).toBe(0);
    expect(json.outcome).toBe('succeeded');
    expect(await app.versions()).toEqual({ v2: 2 });
    expect(await app.footprint()).toEqual(before);
    await app.expectNoLoss(traffic);
    // The audit log has both ends of the release.
    const onRecord = (await app.writes()).filter(({ objectRef }) => objectRef.resource === 'configmaps');
    expect(onRecord.map(({ verb }) => verb)).toEqual(expect.arrayContaining(['create', 'delete']));
  },
  RESTART_TIMEOUT_MS,
);
