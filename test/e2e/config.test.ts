import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test as base, cluster } from '../support/app.js';
import { startCommand } from '../support/command.js';
import { asList, webDeployment, webService } from '../support/manifests.js';

const test = base.extend({
  async repository({ task }, use) {
    const folder = await mkdtemp(join(tmpdir(), 'repository-'));
    await mkdir(join(folder, 'k8s'));
    await use({
      write: (name: string, text: string) => writeFile(join(folder, name), text),
      async rollout(line: string, code = 0) {
        const ended = await startCommand(line.split(' '), cluster.env, '', folder).ended;
        task.context.expect(ended.code, `rollout ${line}\n${ended.stderr}`).toBe(code);
        return ended;
      },
    });
    await rm(folder, { recursive: true });
  },
});

test('a repository with a rollout.yaml needs no target and no change', async ({ app, repository, expect }) => {
  const { write, rollout } = repository;
  const manifests = (image) => write('web.json', asList([webDeployment({ replicas: 1, image }), webService()]));
  const options = `namespace: ${app.namespace}\noutput: json\nsettle: 0\ndrain: 0\ntarget: web\n`;
  await write('rollout.yaml', `${options}filename: .\ncanary:\n  steps: [10, 50]\n  interval: 1h\n`);
  await manifests('lab/web:v1');
  expect((await rollout('rolling')).stderr).toMatch(/^using rollout.yaml: target, filename, /);

  await manifests('lab/web:v2');
  expect((await rollout('canary --weight 20')).json.outcome).toBe('paused');
  expect(await app.versions()).toEqual({ v1: 1, v2: 1 });

  // Moving the old canary instead would report a version that was never released.
  await manifests('lab/web:v3');
  const { json } = await rollout('canary --weight 50', 2);
  expect(json).toMatchObject({ reason: 'ReleaseUnderWay', message: expect.stringContaining('from rollout.yaml') });

  await write('k8s/staging.yaml', `${options}filename: ..\n`);
  const moved = await rollout('canary web --weight 50 --config k8s/staging.yaml');
  expect(moved.json.next[0]).toMatch(/^rollout promote web .* --config k8s\/staging.yaml$/);

  expect((await rollout('abort')).json.outcome).toBe('aborted');
  expect(await app.versions()).toEqual({ v1: 1 });
});

test('a bad rollout.yaml stops every command before it connects', async ({ app, repository, expect }) => {
  const { write, rollout } = repository;
  await write('rollout.yaml', `namespace: ${app.namespace}\ntimout: 5m\ncanary:\n  weight: lots\n`);
  expect((await rollout('rolling web --image lab/web:v2 -o json', 2)).json).toMatchObject({
    outcome: 'refused',
    reason: 'InvalidConfig',
    message: expect.stringMatching(/^rollout.yaml:2: .*"timeout"\?\nrollout.yaml:4: weight "lots"/),
  });
  expect(await app.requests()).toEqual([]);
  await rollout('rolling --help');
  expect((await rollout(`abort --no-config -n ${app.namespace} -o json`)).json.outcome).toBe('unchanged');
});
