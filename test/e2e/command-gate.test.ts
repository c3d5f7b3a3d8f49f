import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from '../support/app.js';
import { andFurther, further } from '../support/further.js';
import { PATIENT } from '../support/manifests.js';
import { temporaryFolder } from '../support/roles.js';

const CANARY = 'canary web --weight 50 --settle 0 --drain 0'.split(' ');
const checked = (image: string, command: string, ...rest: string[]) => [
  ...CANARY,
  ...['--image', image, '--check-cmd', command, ...rest],
];
const FETCH = `"${process.execPath}" -e 'fetch(process.env.ROLLOUT_URL).then((r) => r.text()).then(console.log)'`;

/** A command that never ends, with a child that ignores SIGTERM. */
async function hanging(onTestFinished) {
  const file = join(await temporaryFolder(onTestFinished), 'pid');
  const stateOf = () => {
    const pid = existsSync(file) && readFileSync(file, 'utf8').trim();
    if (!pid) return 'not begun';
    try {
      // A zombie answers signals, so its entry is read where there is one.
      process.kill(Number(pid), 0);
      return existsSync('/proc') && /\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8')) ? 'gone' : 'running';
    } catch {
      return 'gone';
    }
  };
  return { command: `echo begun; (trap '' TERM; exec sleep 300) & echo $! >${file}; wait`, stateOf };
}

test('a command reaches the new version, knows the release, and is never run from the record', async ({
  app,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  const command = `${FETCH}; echo "$ROLLOUT_ID $ROLLOUT_WORKLOAD $ROLLOUT_IMAGES $ROLLOUT_WEIGHT"`;
  const { stderr } = await app.rollout(checked('lab/web:v2', command, '--id', 'r1'));
  expect(stderr).toMatch(/│ v2 web-/);
  expect(stderr).toContain('│ r1 web app=lab/web:v2 50');
  expect(JSON.stringify(await app.get('configmaps'))).not.toContain('fetch');

  for (const line of ['promote web', 'resume web', 'canary web --weight 60'])
    expect((await app.rollout(line, 2)).json.reason, line).toBe('GateOptionMissing');

  const failed = await app.rollout(['promote', 'web', '--check-cmd', 'echo "no checkout"; exit 7'], 1);
  expect(failed.json).toMatchObject({ reason: 'CommandFailed', restored: true, failure: { logs: ['no checkout'] } });
  expect(failed.json.message).toContain('exited with code 7');
  expect(await app.versions()).toEqual({ v1: 1 });
});

further(test)(
  'rollout.yaml gives the gates to every command, and abort needs none',
  async ({ app, expect, onTestFinished }) => {
    await app.deploy({ replicas: 1 });
    const file = join(await temporaryFolder(onTestFinished), 'rollout.yaml');
    writeFileSync(file, 'check-http: [/, /healthz]\ncheck-http-requests: 10\ncheck-cmd: echo smoke test\n');
    await app.rollout([...CANARY, '--image', 'lab/web:v2', '--config', file]);
    await app.rollout('abort web');

    await app.rollout([...CANARY, '--image', 'lab/web:v2', '--config', file]);
    const { stderr } = await app.rollout(`promote web --config ${file}`);
    expect(stderr).toContain('│ smoke test');
    expect(stderr).toContain('GET /healthz: 0 of 10 requests');
    expect(await app.versions()).toEqual({ v2: 1 });
  },
);

test('a command that hangs is ended with its children, and the release is rolled back', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.deploy({ replicas: 1 });
  const { command, stateOf } = await hanging(onTestFinished);
  const { json } = await app.rollout(checked('lab/web:v2', command, '--check-timeout', '2s'), 1);
  expect(json).toMatchObject({ reason: 'CommandTimeout', restored: true, failure: { logs: ['begun'] } });
  expect(stateOf()).toBe('gone');
});

test.for(andFurther(['SIGINT'], ['SIGKILL']))(
  '%s ends the command too',
  async (signal, { app, expect, onTestFinished }) => {
    await app.deploy({ replicas: 1 });
    const { command, stateOf } = await hanging(onTestFinished);
    const run = app.start(checked('lab/web:v2', command));
    await app.eventually(stateOf).toBe('running');
    run.child.kill(signal);
    expect(await run.ended).toMatchObject(signal === 'SIGINT' ? { code: 130, json: { restored: true } } : { signal });
    await app.eventually(stateOf).toBe('gone');
  },
);

test.for(
  andFurther(
    [['--check-cmd', 'sleep 300']],
    [['--check-http', '/', '--check-http-requests', '999999', '--check-http-max-errors', '1%']],
  ),
)('a pod that dies during %s fails the release by its own cause', async (gate, { app, expect }) => {
  await app.deploy({ replicas: 1, container: PATIENT });
  const { json } = await app.rollout([...CANARY, '--image', 'lab/web:dies', ...gate], 1);
  expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
  expect(json.failure.logs).toContain('fatal: out of connections');
  expect(await app.versions()).toEqual({ v1: 1 });
});
