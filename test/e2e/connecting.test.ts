import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import { succeeds } from '../cluster/run.js';
import { type FrontOptions, startTlsFront } from '../faults/tls-front.js';
import { startSocksTunnel, startTunnel } from '../faults/tunnel.js';
import { test as base, cluster } from '../support/app.js';
import { BIN, startCommand } from '../support/command.js';
import { webDeployment } from '../support/manifests.js';

const TOKEN = randomUUID();
const EXEC_VERSION = 'client.authentication.k8s.io/v1';

/** A user's machine: a folder for their files, and the command without `-n`. */
function machineIn(folder: string, namespace: string, onFinished: (close: () => void) => void) {
  const machine = {
    folder,

    async write(name: string, content: string | object) {
      const file = join(folder, name);
      await writeFile(file, typeof content === 'string' ? content : stringify(content), { mode: 0o700 });
      return file;
    },

    async front(options: FrontOptions = { token: TOKEN }) {
      const front = await startTlsFront(cluster.kubeconfig, folder, options);
      onFinished(front.close);
      return front;
    },

    /** A kubeconfig in which the context, its cluster and its user all have this name. */
    config: (server: object, user: object, name = 'test') => ({
      'current-context': name,
      clusters: [{ name, cluster: server }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    }),

    status: (files: string[], ...flags: string[]) =>
      startCommand(['status', 'web', '-o', 'json', ...flags], { ...cluster.env, KUBECONFIG: files.join(delimiter) })
        .ended,

    async statusAs(server: object, user: object, ...flags: string[]) {
      return machine.status([await machine.write('kubeconfig', machine.config(server, user))], ...flags);
    },

    /** An exec plugin that notes each call, and then runs the script. */
    async plugin(script: string) {
      await machine.write(
        'plugin',
        `#!/bin/sh\ncd "$(dirname "$0")"\necho "$KUBERNETES_EXEC_INFO" >> calls\n${script}\n`,
      );
      return { exec: { apiVersion: EXEC_VERSION, command: './plugin', interactiveMode: 'Never' } };
    },

    async pluginCalls() {
      const lines = (await readFile(join(folder, 'calls'), 'utf8')).trim().split('\n');
      return lines.map((line) => JSON.parse(line));
    },
  };
  return machine;
}

const test = base.extend<{ machine: ReturnType<typeof machineIn> }>({
  async machine({ app, onTestFinished }, use) {
    await app.post(`/apis/apps/v1/namespaces/${app.namespace}/deployments`, webDeployment({ replicas: 0 }));
    const folder = await mkdtemp(join(tmpdir(), 'rollout-connecting-'));
    await use(machineIn(folder, app.namespace, onTestFinished));
    await rm(folder, { recursive: true });
  },
});

const PROXIES = [
  ['CONNECT', startTunnel],
  ['SOCKS', startSocksTunnel],
] as const;
const FOUND = { code: 0, json: { workloads: [{ name: 'web' }] } };
const REFUSED = { code: 2, json: { outcome: 'refused' } };
const firstLine = ({ stderr }) => stderr.split('\n')[0];
const issue = (status: object) =>
  `printf '%s' '${JSON.stringify({ apiVersion: EXEC_VERSION, kind: 'ExecCredential', status })}'`;

test("the context's namespace is used unless -n is given, and the first line names both", async ({
  machine,
  namespace,
  expect,
}) => {
  const front = await machine.front();

  const inContext = await machine.statusAs(front.cluster, { token: TOKEN });
  expect(inContext).toMatchObject(FOUND);
  expect(firstLine(inContext)).toBe(`context test, namespace ${namespace}`);

  const elsewhere = await machine.statusAs(front.cluster, { token: TOKEN }, '-n', `${namespace}-other`);
  expect(elsewhere).toMatchObject({ code: 2, json: { reason: 'NamespaceNotFound' } });
  expect(firstLine(elsewhere)).toBe(`context test, namespace ${namespace}-other`);
});

test('of several files in KUBECONFIG a missing one is skipped, and the first current-context wins', async ({
  machine,
  namespace,
  expect,
}) => {
  const front = await machine.front();
  const files = [
    join(machine.folder, 'missing'),
    await machine.write('first', machine.config(front.cluster, { token: TOKEN }, 'first')),
    await machine.write('second', machine.config(front.cluster, { token: TOKEN }, 'second')),
  ];

  const byDefault = await machine.status(files);
  expect(byDefault).toMatchObject(FOUND);
  expect(firstLine(byDefault)).toBe(`context first, namespace ${namespace}`);

  for (const flags of [
    ['--context', 'second'],
    ['--kubeconfig', files[2]],
  ]) {
    const chosen = await machine.status(files, ...flags);
    expect(chosen).toMatchObject(FOUND);
    expect(firstLine(chosen)).toBe(`context second, namespace ${namespace}`);
  }
});

test('a name that several files define means what the first says, wherever it is used', async ({ machine, expect }) => {
  const front = await machine.front();
  const userOnly = await machine.write('user', { users: [{ name: 'test', user: { token: TOKEN } }] });
  const whole = await machine.write('whole', machine.config(front.cluster, { token: 'revoked' }));

  expect(await machine.status([userOnly, whole])).toMatchObject(FOUND);
  expect(await machine.status([whole, userOnly])).toMatchObject(REFUSED);
});

test('a client certificate is presented, from files or from the kubeconfig itself', async ({ machine, expect }) => {
  const front = await machine.front({});
  const inline = (name: string) => readFile(join(machine.folder, name), 'base64');
  const asFiles = { 'client-certificate': 'client.crt', 'client-key': 'client.key' };
  const asData = {
    'client-certificate-data': await inline('client.crt'),
    'client-key-data': await inline('client.key'),
  };

  expect(await machine.statusAs(front.cluster, asFiles)).toMatchObject(FOUND);
  expect(await machine.statusAs(front.cluster, asData)).toMatchObject(FOUND);
  expect(await machine.statusAs(front.cluster, {})).toMatchObject(REFUSED);
});

test('a tokenFile is found relative to the kubeconfig', async ({ machine, expect }) => {
  const front = await machine.front();
  await machine.write('token', `${TOKEN}\n`);

  expect(await machine.statusAs(front.cluster, { tokenFile: 'token' })).toMatchObject(FOUND);
});

test('an exec plugin is called once, and is given KUBERNETES_EXEC_INFO', async ({ machine, expect }) => {
  const front = await machine.front();
  const { exec } = await machine.plugin(issue({ token: TOKEN }));

  expect(await machine.statusAs(front.cluster, { exec: { ...exec, provideClusterInfo: true } })).toMatchObject(FOUND);
  const ca = await readFile(join(machine.folder, 'server.crt'), 'base64');
  expect(await machine.pluginCalls()).toEqual([
    {
      apiVersion: EXEC_VERSION,
      kind: 'ExecCredential',
      spec: { interactive: false, cluster: { server: front.cluster.server, 'certificate-authority-data': ca } },
    },
  ]);
});

test('an exec plugin is called again after a 401', async ({ machine, expect }) => {
  const front = await machine.front();
  const user = await machine.plugin(
    `if [ -e used ]; then ${issue({ token: TOKEN })}; else touch used; ${issue({ token: 'expired' })}; fi`,
  );

  expect(await machine.statusAs(front.cluster, user)).toMatchObject(FOUND);
  expect(await machine.pluginCalls()).toHaveLength(2);
});

test('an exec plugin may issue a client certificate', async ({ machine, expect }) => {
  const front = await machine.front({});
  const pem = (name: string) => readFile(join(machine.folder, name), 'utf8');
  const user = await machine.plugin(
    issue({ clientCertificateData: await pem('client.crt'), clientKeyData: await pem('client.key') }),
  );

  expect(await machine.statusAs(front.cluster, user)).toMatchObject(FOUND);
});

test('an exec plugin that fails gives exit 2, and what it printed stays secret', async ({ machine, expect }) => {
  const front = await machine.front();
  for (const [script, complaint] of [
    [`${issue({ token: TOKEN })}; exit 7`, 'exited with code 7'],
    [`echo token ${TOKEN}`, 'did not print an ExecCredential'],
  ]) {
    const ended = await machine.statusAs(front.cluster, await machine.plugin(script), '--log-level', 'debug');

    expect(ended).toMatchObject(REFUSED);
    expect(ended.json.message).toContain(complaint);
    expect(ended.stdout + ended.stderr).not.toContain(TOKEN);
  }
});

test('an exec plugin that is missing gives exit 2 and its install hint', async ({ machine, expect }) => {
  const front = await machine.front();
  const exec = { apiVersion: EXEC_VERSION, command: './no-such-plugin', installHint: 'Ask the platform team.' };

  const ended = await machine.statusAs(front.cluster, { exec });

  expect(ended).toMatchObject(REFUSED);
  expect(ended.json.message).toMatch(/no-such-plugin.*Ask the platform team\./);
});

test("an auth-provider's command is asked for a token", async ({ machine, expect }) => {
  const front = await machine.front();
  const command = await machine.write(
    'signer',
    `#!/bin/sh\necho '{"token":"${TOKEN}","until":"2100-01-01T00:00:00Z"}'`,
  );
  const config = { 'cmd-path': command, 'token-key': '{.token}', 'expiry-key': '{.until}' };

  expect(await machine.statusAs(front.cluster, { 'auth-provider': { name: 'gcp', config } })).toMatchObject(FOUND);
});

test.for(PROXIES)(
  'proxy-url sends requests through a %s proxy',
  async ([, start], { machine, expect, onTestFinished }) => {
    const front = await machine.front();
    const tunnel = await start(front.port);
    onTestFinished(() => void tunnel.close());

    expect(await machine.statusAs({ ...front.cluster, 'proxy-url': tunnel.url }, { token: TOKEN })).toMatchObject(
      FOUND,
    );
    expect(new Set(tunnel.asked)).toEqual(new Set([`127.0.0.1:${front.port}`]));
  },
);

test.for(PROXIES)(
  "the server's certificate is checked against tls-server-name, through a %s proxy too",
  async ([, start], { machine, expect, onTestFinished }) => {
    const front = await machine.front({ token: TOKEN, altName: 'DNS:api.test' });
    const tunnel = await start(front.port);
    onTestFinished(() => void tunnel.close());

    for (const server of [front.cluster, { ...front.cluster, 'proxy-url': tunnel.url }]) {
      const unnamed = await machine.statusAs(server, { token: TOKEN });
      expect(unnamed).toMatchObject(REFUSED);
      expect(unnamed.json.message).toContain('certificate');
      expect(await machine.statusAs({ ...server, 'tls-server-name': 'api.test' }, { token: TOKEN })).toMatchObject(
        FOUND,
      );
    }
  },
);

test('in a pod, without a kubeconfig that names a cluster, the service account is used', async ({
  machine,
  namespace,
  expect,
  skip,
}) => {
  // The service account's path is fixed, so it is made on a tmpfs that only the command can see.
  const privately = ['--map-root-user', '--mount', '--propagation=private', 'sh', '-ec'];
  const mount = 'mount -t tmpfs tmpfs /var/run';
  skip(!(await succeeds(['unshare', ...privately, mount])), 'this machine cannot make a mount namespace');
  const front = await machine.front();
  await machine.write('token', TOKEN);
  await machine.write('namespace', namespace);
  const account = '/var/run/secrets/kubernetes.io/serviceaccount';
  const script = `${mount}; mkdir -p ${account}; cp token namespace ${account}; cp server.crt ${account}/ca.crt; exec "$@"`;

  const env = {
    PATH: process.env.PATH,
    HOME: machine.folder,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: String(front.port),
  };
  const statusWith = async (kubeconfig: string) => {
    const command = [...privately, script, 'sh', process.execPath, BIN, 'status', 'web', '-o', 'json'];
    const options = { cwd: machine.folder, env: { ...env, KUBECONFIG: kubeconfig } };
    return promisify(execFile)('unshare', command, options).catch((failure) => failure);
  };
  const onlyContext = (context) => ({ 'current-context': 'own', contexts: [{ name: 'own', context }] });

  for (const kubeconfig of ['', await machine.write('empty', '')]) {
    const ended = await statusWith(kubeconfig);
    expect(JSON.parse(ended.stdout)).toMatchObject(FOUND.json);
    expect(firstLine(ended)).toBe(`context in-cluster, namespace ${namespace}`);
  }
  const elsewhere = await statusWith(await machine.write('elsewhere', onlyContext({ namespace: 'other' })));
  expect(firstLine(elsewhere)).toBe('context in-cluster, namespace other');
  const mistyped = await statusWith(await machine.write('mistyped', onlyContext({ cluster: 'prod' })));
  expect(JSON.parse(mistyped.stdout).reason).toBe('InvalidKubeconfig');
});
