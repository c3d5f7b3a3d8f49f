import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { run } from '../cluster/run.js';
import { cluster, NO_WAITS, test } from '../support/app.js';
import { guardHasGone, publishNode } from '../support/guard.js';
import { temporaryFolder } from '../support/roles.js';
import { ROOT } from '../support/shell.js';

test('the single executable runs a canary, a plugin and --detach, with no Node on the PATH', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const folder = await temporaryFolder(onTestFinished);
  const [executable] = await Promise.all([
    run([process.execPath, join(ROOT, 'scripts/build-binary.mjs'), folder]),
    publishNode(cluster),
    app.deploy({ replicas: 1 }),
  ]);
  async function rollout(line: string) {
    const args = `${line} ${NO_WAITS} -n ${app.namespace}`.split(' ');
    const child = spawn(executable, args, { cwd: folder, env: { PATH: folder, KUBECONFIG: cluster.kubeconfig } });
    const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'close')]);
    expect(code, stderr).toBe(0);
    return stderr;
  }

  const plugin = `--plugin ${join(ROOT, 'examples/plugins/forbid-log.js')} --forbid-log fatal`;
  expect(await rollout(`canary web --image lab/web:v2 --steps 50 --interval 0 --check-http / ${plugin}`)).toContain(
    'the logs are clean',
  );
  expect(await app.versions()).toEqual({ v2: 1 });

  await rollout('canary web --image lab/web:v3 --steps 50:2s --detach');
  expect((await guardHasGone(app)).outcome).toBe('succeeded');
  expect(await app.versions()).toEqual({ v3: 1 });
});
