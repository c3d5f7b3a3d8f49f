import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'vitest';
import { startCommand } from '../../support/command.js';

test.for([
  ['refuses connections', false, /ECONNREFUSED/],
  ['accepts them and never answers', true, /no answer/],
])('a cluster that %s is refused as unreachable', async ([, isListening, cause], { expect, onTestFinished }) => {
  const server = createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `https://127.0.0.1:${server.address().port}`;
  if (!isListening) server.close();
  const folder = await mkdtemp(join(tmpdir(), 'rollout-unreachable-'));
  onTestFinished(async () => {
    server.close();
    await rm(folder, { recursive: true });
  });
  const config = {
    'current-context': 'away',
    clusters: [{ name: 'away', cluster: { server: url } }],
    contexts: [{ name: 'away', context: { cluster: 'away' } }],
  };
  await writeFile(join(folder, 'config'), JSON.stringify(config));

  const { code, json } = await startCommand(['rolling', 'web', '--image=lab/web:v2', '-ojson'], {
    KUBECONFIG: join(folder, 'config'),
  }).ended;

  expect({ code, ...json }).toMatchObject({
    code: 2,
    reason: 'ClusterUnreachable',
    message: expect.stringContaining(url),
  });
  expect(json.message).toMatch(cause);
});

test('with no kubeconfig at all, no default address is tried', async ({ expect }) => {
  const { code, stderr } = await startCommand(['status', 'web'], { HOME: join(tmpdir(), 'rollout-no-home') }).ended;

  expect(code).toBe(2);
  expect(stderr).toMatch(/No kubeconfig at .*\.kube.config/);
});

test.for(['', 'rolling', 'recreate', 'canary', 'blue-green', 'promote', 'abort', 'resume', 'status'])(
  '`rollout %s --help` gives examples',
  async (name, { expect }) => {
    const { code, stdout } = await startCommand([name, '--help'].filter(Boolean), {}).ended;

    expect(code).toBe(0);
    expect(stdout).toContain(`Examples:\n  rollout ${name}`);
  },
);

test('-h shows about a dozen flags and the examples, and --help the rest', async ({ expect }) => {
  const flagsIn = async (...args: string[]) => {
    const { stdout } = await startCommand(args, {}).ended;
    expect(stdout).toContain('Examples:');
    return stdout.match(/(?<=^ {2}(-\w, )?)--[\w-]+/gm);
  };
  const [usual, all, ofRecreate] = await Promise.all([
    flagsIn('canary', '-h'),
    flagsIn('canary', '--help'),
    flagsIn('recreate', '--help'),
  ]);
  expect(usual.length).toBeLessThanOrEqual(14);
  expect(usual).toContain('--weight');
  expect(all).toEqual(expect.arrayContaining([...usual, '--crash-limit', '--with']));
  expect(ofRecreate).not.toContain('--with');
});

test("a plugin's flags win over those for charts and guards", async ({ expect, onTestFinished }) => {
  const plugin = join(await mkdtemp(join(tmpdir(), 'rollout-plugin-')), 'plugin.mjs');
  onTestFinished(() => rm(dirname(plugin), { recursive: true }));
  await writeFile(
    plugin,
    `import { defineStrategy, flag, z } from 'kube-rollout';
    const word = () => flag(z.string(), { value: 'word', help: '' });
    export default defineStrategy({ name: 'own', options: z.object({ set: word(), every: word(), chart: word() }), plan: () => [] });`,
  );
  const args = `own web --plugin ${plugin} --image x --set a --every b --chart c --kubeconfig ${plugin}.none -o json`;

  // It gets as far as the cluster.
  expect((await startCommand(args.split(' '), {}).ended).json.reason).toBe('NoKubeconfig');
});
