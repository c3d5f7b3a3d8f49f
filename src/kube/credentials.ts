import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import type { Agent, RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import { checkServerIdentity } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { z } from 'zod';
import { messageOf, NoCredentials } from './errors.js';
import type { Context, ExecPlugin } from './kubeconfig.js';
import { proxyFor } from './proxy.js';

/** Long enough for a person to sign in through a browser. */
const PLUGIN_DEADLINE_MS = 5 * 60_000;

const execCredential = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
  }),
});
type PluginCredential = z.infer<typeof execCredential>['status'];

/** What every request needs: proof of who we are, and one pool of kept-alive connections. */
export type Credentials = Pick<
  RequestOptions,
  'headers' | 'auth' | 'ca' | 'cert' | 'key' | 'rejectUnauthorized' | 'servername' | 'checkServerIdentity'
> & { agent: Agent };

export async function obtainCredentials(context: Context): Promise<Credentials> {
  try {
    const options: RequestOptions = {};
    await (await toKubeConfig(context)).applyToHTTPSOptions(options);
    // client-node builds an agent that would open a TLS connection for each request.
    const agent = Object.assign(options.agent as Agent, { keepAlive: true });
    const { 'as-groups': groups, 'as-uid': uid } = context.user;
    const impersonation = { ...(groups && { 'Impersonate-Group': groups }), ...(uid && { 'Impersonate-Uid': uid }) };
    const tls = proxyOf(context.cluster)?.startsWith('socks') && tlsThroughSocks(options, context.cluster);
    return { ...tls, agent, auth: options.auth, headers: { ...options.headers, ...impersonation } };
  } catch (cause) {
    throw new NoCredentials(`Cannot get credentials for context "${context.name}": ${messageOf(cause)}`, { cause });
  }
}

/** kubectl leaves it to a SOCKS proxy to look the server up, which here takes `socks5h`. */
function proxyOf(cluster: Context['cluster']): string | undefined {
  return (cluster['proxy-url'] || proxyFor(new URL(cluster.server), process.env))?.replace(/^socks5:/, 'socks5h:');
}

/** The SOCKS agent ignores the certificates that it was built with, and takes an IP address for `localhost`. */
function tlsThroughSocks(options: RequestOptions, cluster: Context['cluster']): Partial<Credentials> {
  const { ca, cert, key, rejectUnauthorized = true, servername } = options;
  const name = servername ?? urlToHttpOptions(new URL(cluster.server)).hostname ?? '';
  return {
    ca,
    cert,
    key,
    rejectUnauthorized,
    servername,
    checkServerIdentity: (_, peer) => checkServerIdentity(name, peer),
  };
}

async function toKubeConfig({ cluster, user }: Context): Promise<KubeConfig> {
  const issued: PluginCredential = user.exec ? await runPlugin(user.exec, cluster) : {};
  const token = user.tokenFile ? await readFile(user.tokenFile, 'utf8') : (user.token ?? issued.token);
  const server = new URL(cluster.server);
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: 'cluster',
      server: cluster.server,
      caFile: cluster['certificate-authority'] ?? undefined,
      caData: cluster['certificate-authority-data'] ?? undefined,
      skipTLSVerify: cluster['insecure-skip-tls-verify'] || server.protocol === 'http:',
      tlsServerName: cluster['tls-server-name'] ?? undefined,
      proxyUrl: proxyOf(cluster),
    },
    {
      name: 'user',
      token: token?.trim(),
      username: user.username ?? undefined,
      password: user.password ?? undefined,
      certFile: user['client-certificate'] ?? undefined,
      keyFile: user['client-key'] ?? undefined,
      certData: user['client-certificate-data'] ?? btoa(issued.clientCertificateData ?? ''),
      keyData: user['client-key-data'] ?? btoa(issued.clientKeyData ?? ''),
      authProvider: user['auth-provider'],
      impersonateUser: user.as ?? undefined,
    },
  );
  return config;
}

/** client-node's own runner sets no `KUBERNETES_EXEC_INFO`, and hides the prompts of plugins that sign in. */
async function runPlugin(plugin: ExecPlugin, cluster: Context['cluster']): Promise<PluginCredential> {
  const interactive = Boolean(process.stdin.isTTY) && plugin.interactiveMode !== 'Never';
  const config = cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension;
  const spec = { interactive, ...(plugin.provideClusterInfo && { cluster: { ...cluster, config } }) };
  const child = spawn(plugin.command, plugin.args ?? [], {
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    signal: AbortSignal.timeout(PLUGIN_DEADLINE_MS),
    env: {
      ...process.env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec }),
    },
  });
  // A parser's message would quote the output, which is a secret.
  const output = json(child.stdout).catch(() => undefined);
  const [code] = await once(child, 'close').catch((error: unknown) => {
    throw new Error(`${messageOf(error)}. ${plugin.installHint ?? ''}`.trim());
  });
  if (code !== 0) throw new Error(`${plugin.command} exited with code ${code}`);
  const credential = execCredential.safeParse(await output);
  if (!credential.success) throw new Error(`${plugin.command} did not print an ExecCredential`);
  return credential.data.status;
}
