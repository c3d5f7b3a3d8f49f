import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json as readJson } from 'node:stream/consumers';
import { parse } from 'yaml';
import { test as base, cluster } from '../support/app.js';
import { andFurther } from '../support/further.js';
import { ROOT, startScript, userOf } from '../support/shell.js';

const test = base.extend<{ user; runner }>({
  user: async ({ app, task }, use) => use(await userOf(app, cluster.env, task.context.onTestFinished)),
  /** The environment and the files of a step on GitHub. */
  async runner({ user }, use) {
    const [GITHUB_OUTPUT, GITHUB_STEP_SUMMARY] = ['output', 'summary'].map((name) => join(user.cwd, name));
    await use({
      env: { GITHUB_ACTIONS: 'true', GITHUB_OUTPUT, GITHUB_STEP_SUMMARY, GITHUB_ACTION_PATH: ROOT },
      summary: () => readFile(GITHUB_STEP_SUMMARY, 'utf8'),
      async outputs() {
        const entries = (await readFile(GITHUB_OUTPUT, 'utf8')).matchAll(/^([\w-]+)<<(.+)\n([\s\S]*?)\n\2$/gm);
        return Object.fromEntries([...entries].map(([, name, , value]) => [name, value]));
      },
    });
  },
});

const readYaml = async (path: string) => parse(await readFile(join(ROOT, path), 'utf8'));

async function receiver(answer, onTestFinished) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}/services/s3cret`;
}

test("on GitHub a failure is annotated, summed up and put out, and a pod's log stays text", async ({
  app,
  user,
  runner,
  expect,
}) => {
  const log = ['::add-mask::web', '##[warning]forged', '```', '<img src=x> @everyone', 'outcome=succeeded'];
  const script = `[ $VERSION = v1 ] && exec /bin/web; printf '%s\\n' ${log.map((line) => `'${line}'`).join(' ')}; exit 3`;
  await app.deploy({ replicas: 1, container: { command: ['sh', '-c', script] } });
  const report = join(user.cwd, 'report.md');

  const { stdout, stderr } = await app.rollout(
    `rolling web --image lab/web:v2 --crash-limit 1 --report ${report}`,
    1,
    runner.env,
  );
  const commands = (stdout + stderr).match(/^\s*::[\w-]+|##\[/gm);
  expect(commands).toEqual(['::group', '::endgroup', '::group', '::endgroup', '::error']);
  expect(stderr).toMatch(/::endgroup::\n✖ deployment\/web/);
  expect(stderr).toMatch(/^::error title=rollout%3A ContainerCrashed::deployment\/web: .*%0A.*rolled back/m);

  const outputs = await runner.outputs();
  expect(outputs).toMatchObject({ outcome: 'failed', reason: 'ContainerCrashed', restored: 'true', weight: '0' });
  expect(JSON.parse(outputs.json).failure.logs).toEqual(log);

  const summary = await runner.summary();
  expect(await readFile(report, 'utf8')).toBe(summary);
  expect(summary).toMatch(/^-"lab\/web:v1"\n\+"lab\/web:v2"$/m);
  expect(summary).toMatch(/s {2}\[1\/3\] replace the pods.*│ <img src=x> @everyone.*s {2}rolling back/s);
  const outsideCode = summary.replace(/^(`{3,})\w+\n[\s\S]*?\n\1$/gm, '').split(/\n+/);
  expect(outsideCode).toEqual([
    '## ↩ rollout rolling: failed, and rolled back',
    '### Failure',
    '### Timeline',
    '### Changes',
    '',
  ]);
});

test('--notify posts start, pause and end as text, and a dead receiver changes nothing', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.deploy({ replicas: 1 });
  const posts = [];
  const working = await receiver(async (request, response) => {
    posts.push({ type: request.headers['content-type'], ...(await readJson(request)) });
    response.end('ok');
  }, onTestFinished);
  const silent = await receiver(() => undefined, onTestFinished);
  const broken = await receiver((_, response) => response.writeHead(500).end(), onTestFinished);
  const flags = [working, silent, broken].flatMap((url) => ['--notify', url]);

  const paused = await app.rollout([
    ...'canary web --image lab/web:v2 --weight 50 --settle 0 --drain 0 --id told'.split(' '),
    ...flags,
  ]);
  expect(paused.stderr).toMatch(/! --notify: 127\.0\.0\.1:\d+ has answered 500/);
  expect(paused.stderr).toMatch(/! --notify: 127\.0\.0\.1:\d+ has not answered/);
  const failed = await app.rollout(
    ['promote', 'web', '--check-http', '/<!channel>', '--check-http-status', '404', ...flags],
    1,
  );

  expect(posts).toMatchObject([
    { type: 'application/json', event: 'started', id: 'told', text: expect.stringContaining('app=lab/web:v2') },
    { event: 'paused', id: 'told', outcome: 'paused', text: expect.stringContaining(app.namespace) },
    {
      event: 'ended',
      outcome: 'failed',
      restored: true,
      text: expect.stringContaining('GET /&lt;!channel&gt; failed'),
    },
  ]);
  const refusals = [
    await app.rollout('abort web --notify ftp://host/s3cret', 2),
    await app.rollout('abort web --report /no/such/file', 2),
  ];
  expect(refusals.map(({ json }) => json.reason)).toEqual(['InvalidOption', 'InvalidOption']);
  expect([paused, failed, ...refusals].map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain('s3cret');
});

test('the action passes its inputs as text, gives every output, and rolls back when cancelled', async ({
  app,
  user,
  runner,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  const action = await readYaml('action.yml');
  const start = (inputs) => {
    const [build, step] = action.runs.steps;
    const given = Object.entries(step.env).map(([name, value]) => [name, inputs[/inputs\.(\w+)/.exec(value)[1]] ?? '']);
    return startScript(`${build.run}\n${step.run}`, {
      ...user,
      env: { ...user.env, ...runner.env, ...Object.fromEntries(given) },
    });
  };
  const message = '--plugin=x "$(exit 9)" `exit 9`';
  const args = `rolling web --settle 0\n --check-cmd 'test "$ROLLOUT_WEIGHT" = 100'`;

  expect(await start({ args, image: 'lab/web:v2\n', message }).ended).toMatchObject({ code: 0 });
  expect((await app.get('deployment/web')).metadata.annotations['kubernetes.io/change-cause']).toBe(message);
  expect(Object.keys(await runner.outputs()).sort()).toEqual(Object.keys(action.outputs).sort());
  expect(await start({ args: "status 'web" }).ended).toMatchObject({ code: 2 });

  const cancelled = start({ args: 'rolling web --image lab/web:unready' });
  await app.eventually(app.versions).toHaveProperty('unready (not ready)');
  cancelled.child.kill('SIGINT');
  expect(await cancelled.ended).toMatchObject({ code: 130 });
  expect(await app.versions()).toEqual({ v2: 1 });
});

/** The scripts of an example pipeline's jobs, but for the installation: what runs, and what runs when it is cancelled. */
async function jobsOf(file: string) {
  const pipeline = await readYaml(`examples/pipelines/${file}.yml`);
  if (file.startsWith('gitlab')) {
    const cancel = `CI_JOB_STATUS=canceled\n${pipeline['.rollout'].after_script.join('\n')}`;
    return (name: string) => ({ run: pipeline[name].script.join('\n'), cancel });
  }
  return (name: string) => {
    const steps = pipeline.jobs[name].steps.filter(({ run }) => run?.startsWith('exec rollout'));
    return { run: steps[0].run, cancel: (steps[1] ?? pipeline.jobs.abort.steps.at(-1)).run };
  };
}

test.for(andFurther(['github'], ['gitlab']))(
  'the example pipelines for %s release, promote and abort',
  async (host, { app, user, expect }) => {
    await app.deploy({ replicas: 1 });
    await startScript(`printf 'settle: 0\\ndrain: 0\\nhold: 0\\nlock-duration: 4s\\n' >rollout.yaml`, user).ended;
    const start = (script, RELEASE, tag) =>
      startScript(script, { ...user, env: { ...user.env, RELEASE, IMAGE: `lab/web:${tag}`, NO_PROXY: '127.0.0.1' } });
    const run = async (...args) => expect(await start(...args).ended).toMatchObject({ code: 0 });
    const [blueGreen, canary] = await Promise.all([jobsOf(`${host}-blue-green`), jobsOf(`${host}-canary`)]);

    await run(blueGreen('release').run, 'run-1', 'v2');
    await run(canary('canary').run, 'run-2', 'v3');
    expect(await app.versions()).toEqual({ v2: 1, v3: 1 });
    await run(canary('promote').run, 'run-2');
    expect(await app.versions()).toEqual({ v3: 1 });

    // The runner's last word is SIGKILL, which reaches the command only because of the `exec`.
    const killed = start(blueGreen('release').run, 'run-3', 'unready');
    await app.eventually(app.versions).toHaveProperty('unready (not ready)');
    killed.child.kill('SIGKILL');
    await killed.ended;
    await run(blueGreen('release').cancel, 'run-3');
    expect(await app.versions()).toEqual({ v3: 1 });
    await run(canary('abort').run, 'run-3');
  },
);
