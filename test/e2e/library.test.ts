import { cp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { test as base, cluster } from '../support/app.js';
import { further } from '../support/further.js';
import { ROOT, startScript, userOf } from '../support/shell.js';

const test = base.extend<{ user }>({
  async user({ app, task }, use) {
    const user = await userOf(app, cluster.env, task.context.onTestFinished);
    await cp(join(ROOT, 'examples/plugins'), user.cwd, { recursive: true });
    const write = (file: string, text: string) => writeFile(join(user.cwd, file), text);
    await write('package.json', '{"type": "module"}');
    await use({
      write,
      run: (script: string) => startScript(script, user).ended,
      async rollout(line: string, code = 0) {
        const ended = await startScript(`rollout ${line} -o json`, user).ended;
        task.context.expect(ended.code, `${line}\n${ended.stderr}`).toBe(code);
        return { ...JSON.parse(ended.stdout), stderr: ended.stderr };
      },
    });
  },
});

test('a program releases, hears events, interrupts, and ends by itself with nothing printed', async ({
  app,
  user,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  await user.write(
    'program.js',
    `import { abort, canary, checks, defineGate, fail, promote, release, rolling, status, z } from '${pathToFileURL(join(ROOT, 'dist/index.js'))}';
    const quick = { target: 'web', settle: 0, drain: 0 };
    const events = [];
    const onEvent = (event) => { events.push(event.type); throw new Error('a careless listener'); };
    const stop = new AbortController();
    const veto = defineGate({
      name: 'veto',
      options: z.object({ veto: checks({ value: 'text', help: '' }) }),
      describe: ({ veto }) => veto,
      verify: async ({ veto }) => fail({ reason: 'Vetoed', message: veto[0] }),
    });
    const results = [
      await release(canary, { ...quick, image: 'lab/web:v2', weight: 50, checkHttp: '/', onEvent }),
      await status({ target: 'web' }),
      await promote({ target: 'web' }),
      await release(rolling, { ...quick, image: ['lab/web:unready'], signal: stop.signal, onEvent: ({ type }) => type === 'waiting' && stop.abort() }),
      await release(rolling, { ...quick, image: 'lab/web:v3', gates: [veto], veto: 'no' }),
      await release(rolling, { ...quick, image: 'lab/web:v3', checkHtp: '/' }),
      await abort({ target: 'web', kubeconfig: '/no/such/file' }),
    ];
    console.log(JSON.stringify({ results, events, listeners: process.listenerCount('SIGINT') }));`,
  );
  const { code, stdout, stderr } = await user.run('node program.js');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const { results, events, listeners } = JSON.parse(stdout);
  expect(results).toMatchObject([
    { outcome: 'paused', workloads: [{ actualWeight: 50 }] },
    { release: { phase: 'paused', gates: [{ gate: 'check-http', passed: expect.stringContaining('0 of 100') }] } },
    { outcome: 'succeeded' },
    { outcome: 'aborted', reason: 'Interrupted', restored: true },
    { outcome: 'failed', reason: 'Vetoed', restored: true },
    { outcome: 'refused', message: expect.stringContaining('Did you mean "checkHttp"') },
    { outcome: 'refused', reason: 'NoKubeconfig' },
  ]);
  expect(events).toEqual(expect.arrayContaining(['connected', 'planned', 'started', 'step', 'waiting', 'passed']));
  expect(listeners).toBe(0);
  expect(await app.versions()).toEqual({ v2: 1 });
});

test("the example plugins work with no package beside them, and a plugin's release is aborted without it", async ({
  app,
  user,
  expect,
}) => {
  await app.deploy();
  const before = await app.footprint();
  await user.write('rollout.yaml', 'settle: 0\ndrain: 0\nlock-duration: 4s\n');
  const { code, stderr } = await user.run("grep '^rollout' README.md | bash -e");
  expect(code, stderr).toBe(0);
  expect(stderr.match(/send \d+% to/g)).toEqual(expect.arrayContaining(['send 30% to', 'send 60% to']));
  expect(stderr).toContain('forbid-log: ✔ the logs are clean');

  expect(
    await user.rollout('rolling web --plugin forbid-log.js --image lab/web:v2 --forbid-log serving', 1),
  ).toMatchObject({
    failure: { reason: 'ForbiddenLog', gate: 'forbid-log', logs: ['serving v2 on 80'] },
  });

  const killed = app.start(
    `doubling web --plugin ${join(ROOT, 'examples/plugins/doubling.js')} --image lab/web:v2 --drain 0 --lock-duration 4s`,
  );
  await killed.said(/\[2\//);
  killed.child.kill('SIGKILL');
  expect(await user.rollout('abort web')).toMatchObject({ outcome: 'aborted', restored: true });
  expect(await app.versions()).toEqual({ v3: 2 });
  expect(await app.footprint()).toEqual(before);
});

further(test)("a plugin's gate is never skipped, and rollout.yaml can load it", async ({ app, user, expect }) => {
  await app.deploy({ replicas: 1 });
  const paused = await user.rollout(
    'canary web --plugin forbid-log.js --image lab/web:v2 --weight 50 --forbid-log panic --settle 0 --drain 0',
  );
  expect(paused.next[0]).toContain('--plugin forbid-log.js');
  expect(await user.rollout('promote web', 2)).toMatchObject({ reason: 'GateOptionMissing' });
  await user.write('rollout.yaml', 'plugin: [forbid-log.js, doubling.js]\ndoubling: { from: 5 }\n');
  expect((await user.rollout('promote web')).stderr).toContain('the logs are clean');
  expect((await user.rollout('doubling web --image lab/web:v3 --dry-run')).plan[0].step.percent).toBe(5);
});

test('a plugin that is broken is refused, and a gate that hangs or gives no verdict fails', async ({
  app,
  user,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  const plugin = (body: string) => user.write('mine.js', `import * as r from 'kube-rollout';\nexport default ${body};`);
  const gate = (verify: string, key = 'mine') =>
    `{ name: 'mine', options: r.z.object({ ${key}: r.checks({ value: 'x', help: '' }) }), describe: (o) => o.${key}, verify: ${verify} }`;
  const strategy = (name: string) =>
    `{ name: '${name}', options: r.z.object({}), plan: () => [r.shift(50), r.commit()] }`;
  const refusals = [
    ['7', 'rolling', 'A plugin is a strategy'],
    ['{', 'rolling', 'mine.js'],
    [strategy('canary'), 'rolling', 'is taken'],
    [strategy('abort'), 'rolling', 'is taken'],
    [gate('() => 0', 'namespace'), 'rolling', 'is taken'],
    [strategy('half'), 'half', 'must shift to 100'],
  ];
  for (const [body, command, words] of refusals) {
    await plugin(body);
    const refused = await user.rollout(`${command} web --plugin mine.js --image lab/web:v2`, 2);
    expect.soft(refused, body).toMatchObject({ reason: 'InvalidPlugin', message: expect.stringContaining(words) });
  }
  expect(await app.writes()).toEqual([]);

  for (const [verify, reason] of [
    ['() => new Promise(() => {})', 'GateTimeout'],
    ['() => true', 'GateBroken'],
  ]) {
    await plugin(gate(verify));
    const line = 'rolling web --plugin mine.js --image lab/web:v2 --mine x --settle 0 --check-timeout 1s';
    expect(await user.rollout(line, 1)).toMatchObject({ reason, restored: true });
  }
});
