import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { RESTART_TIMEOUT_MS } from '../cluster/restart.js';
import { cluster, test } from '../support/app.js';

test(
  'a release ends right across a restart of the API server',
  async ({ app, expect, onTestFinished }) => {
    const folder = await mkdtemp(join(tmpdir(), 'rollout-restart-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const recovered = join(folder, 'recovered');
    await app.deploy();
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
    expect(run.child.exitCode).toBeNull();
    await writeFile(recovered, '');

    const { code, json, stderr } = await run.ended;
    expect(code, stderr).toBe(0);
    expect(json.outcome).toBe('succeeded');
    expect(await app.versions()).toEqual({ v2: 2 });
    expect(await app.footprint()).toEqual(before);
    await app.expectNoLoss(traffic);
  },
  RESTART_TIMEOUT_MS,
);
