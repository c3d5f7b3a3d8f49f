import { stripVTControlCharacters } from 'node:util';
import { test as base, cluster } from '../support/app.js';
import { further } from '../support/further.js';
import { webDeployment } from '../support/manifests.js';
import { withRole } from '../support/roles.js';
import { webStatefulSet } from '../support/sets.js';
import { openTerminal, rolloutLine } from '../support/terminal.js';

const ESCAPE = '\x1b';
const COLOUR = new RegExp(`${ESCAPE}\\[\\d+m`);

const test = base.extend<{ inTerminal }>({
  async inTerminal({ app, task }, use) {
    await use(async (line: string, { env = {}, before = [] } = {}) => {
      const terminal = await openTerminal([...before, ...rolloutLine(line, app.namespace)], { ...cluster.env, ...env });
      task.context.onTestFinished(terminal.close);
      return terminal;
    });
  },
});

test('a terminal shows the plan, the pods, the share, the gates and a countdown, and so does one that watches', async ({
  app,
  inTerminal,
  expect,
  onTestFinished,
}) => {
  await app.deploy();
  const env = await withRole(app, 'view', onTestFinished);
  const running = await inTerminal('canary web --image lab/web:v2 --steps 50 --interval 10m --drain 0 --check-http /');
  await app.eventually(running.screen).toContain('✔ check-http');
  const watching = await inTerminal('status web --watch', { env, before: ['env', 'NO_COLOR=1'] });

  for (const terminal of [running, watching]) {
    await app.eventually(terminal.screen).toMatch(/✔ check-http {2}GET \/: 0 of 100/);
    const screen = await terminal.screen();
    expect(screen).toMatch(/✔ {2}1\. send 50% to the new version\n ▸ {2}2\. check that .*\n +\d+m\d*s? left/);
    expect(screen).toMatch(/deployment\/web {2}█{15}░{15} {3}50% new/);
    expect(screen).toMatch(/old {2}●○? {2}1 Ready.* web:v1\n {3}new {2}● {2}1 Ready {2}web:v2/);
    expect(screen.match(/canary release/g)).toHaveLength(1);
  }
  expect(await running.bytes()).toMatch(COLOUR);
  expect(await watching.bytes()).not.toMatch(COLOUR);

  await running.press('C-c');
  await app.eventually(running.screen).toMatch(/↩ deployment\/web rolled back[^█]*exit 130$/);
  await app.eventually(watching.screen).toMatch(/↩ Release \w+ was aborted[^█]*exit 0$/);
  expect(await running.screen()).not.toContain('█');
});

further(test)(
  'the last frame of a release stays, and shows every kind of workload',
  async ({ app, inTerminal, expect }) => {
    const tier = (object) => ({ ...object, metadata: { ...object.metadata, labels: { tier: 'all' } } });
    await app.release('rolling --settle 0', [webDeployment({ replicas: 1 }), webStatefulSet({ name: 'db' })].map(tier));
    const terminal = await inTerminal('rolling -l tier=all --image lab/web:v2 --settle 0');
    await app.eventually(terminal.screen).toMatch(/exit \d+$/);
    const screen = await terminal.screen();
    expect(screen).toMatch(/✔ {2}3\. make the new version permanent/);
    expect(screen).toMatch(/statefulset\/db {2}█{30} {2}100% new\n.*\n {3}new {2}●● {2}2 Ready {2}web:v2/);
    expect(screen).toMatch(/✔ 2 workloads are released.*exit 0$/s);
  },
);

further(test)(
  "control characters in a pod's log reach neither the terminal nor the JSON",
  async ({ app, inTerminal, expect }) => {
    const script = String.raw`[ $VERSION = v1 ] && exec /bin/web; printf 'a\033]0;title\007b\033[2Jc\302\233d\342\200\256e\n'; exit 3`;
    await app.deploy({ replicas: 1, container: { command: ['sh', '-c', script] } });
    const line = 'rolling web --image lab/web:v2 --crash-limit 1';
    const terminal = await inTerminal(line);
    await app.eventually(terminal.screen).toMatch(/exit 1$/);
    expect(await terminal.screen()).toMatch(/│ abc.?e\n/);
    const bytes = await terminal.bytes();
    for (const sent of [`${ESCAPE}]`, `${ESCAPE}[2J`, '\x07', '\x9b', '\u202e']) expect(bytes).not.toContain(sent);

    const { stdout, stderr, json } = await app.rollout(line, 1);
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    expect(json.failure.logs[0]).toContain('\x9bd\u202e');
  },
);

test('without a terminal there are plain lines and a sign of life, and a watcher exits 1 with the release', async ({
  app,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  const release = app.start('blue-green web --image lab/web:v2 --no-switch --settle 0 --drain 0 --id watched');
  await release.ended;
  const { releases } = (await app.rollout('status -A')).json;
  expect(releases.filter(({ namespace }) => namespace === app.namespace)).toMatchObject([
    { id: 'watched', strategy: 'blue-green', phase: 'paused', step: 3, workloads: ['deployment/web'] },
  ]);
  expect((await app.rollout('status web -A', 2)).json.reason).toBe('InvalidOption');

  const watcher = app.start('status --watch');
  await watcher.said(/still at step 3 of 6: paused \(\d+s\)/);
  await app.rollout(['promote', 'web', '--check-cmd', 'sleep 2; exit 7'], 1);
  const { code, json, stderr } = await watcher.ended;
  expect({ code, outcome: json.outcome, id: json.id }).toEqual({ code: 1, outcome: 'failed', id: 'watched' });
  expect(stripVTControlCharacters(stderr)).toBe(stderr);
  expect((await app.rollout('status web --watch')).json.reason).toBe('NothingUnderWay');
});
