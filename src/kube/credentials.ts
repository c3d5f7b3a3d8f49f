import { readFile } from 'node:fs/promises';
import type { Agent, RequestOptions } from 'node:https';
import { type ConnectionOptions, checkServerIdentity, createSecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { type Issued, runPlugin } from './exec-plugin.js';
import type { Context } from './kubeconfig.js';
import { oidcToken } from './oidc.js';
import { proxyFor } from './proxy.js';
import { systemRoots } from './trust.js';

/** The kubelet, or an agent such as Teleport's, replaces tokens and certificates on disk. */
const REREAD_FILES_MS = 60_000;

type Server = Context['cluster'];
type User = Context['user'];

/** What every request needs: proof of who we are, and one pool of kept-alive connections. */
export type Credentials = Pick<RequestOptions, 'headers' | 'auth'> &
  Pick<ConnectionOptions, 'secureContext' | 'rejectUnauthorized' | 'servername' | 'checkServerIdentity'> & {
    agent: Agent;
    /** When to obtain new ones, by this machine's clock. */
    expiresAt: number;
  };

export async function obtainCredentials(server: Server, user: User = {}): Promise<Credentials> {
  const issued = await issuedTo(user, server);
  const options: RequestOptions = {};
  await toKubeConfig(server, user, issued).applyToHTTPSOptions(options);
  const { cert, key, auth, rejectUnauthorized, servername } = options;
  // OpenSSL would pass over it, and blame the server's certificate.
  if (options.ca && rejectUnauthorized !== false && !String(options.ca).includes('CERTIFICATE-----'))
    throw new Error('the certificate authority is not a certificate in PEM form');
  const ca = options.ca ?? (rejectUnauthorized === false ? undefined : await systemRoots(process.env));
  const hasFiles = Boolean(user.tokenFile || user['client-certificate']);
  return {
    // client-node builds an agent that would open a TLS connection for each request.
    agent: Object.assign(options.agent as Agent, { keepAlive: true }),
    // Go trusts any certificate that it is given, and OpenSSL by default only one that signed itself.
    secureContext: createSecureContext({ ca, cert, key, allowPartialTrustChain: true }),
    ...(proxyOf(server)?.startsWith('socks') && tlsThroughSocks(server, servername, rejectUnauthorized)),
    auth,
    headers: { ...options.headers, ...impersonation(user) },
    expiresAt: issued.expiresAt ?? (hasFiles ? Date.now() + REREAD_FILES_MS : Number.POSITIVE_INFINITY),
  };
}

/** As in client-go, no plugin is run for a user who has other credentials. */
async function issuedTo(user: User, server: Server): Promise<Issued> {
  if (user.tokenFile) return { token: legacyHookDecode(await readFile(user.tokenFile)) };
  if (user.token) return { token: user.token };
  if (user['auth-provider']?.name === 'oidc') return oidcToken(user, obtainCredentials);
  const hasOthers = user.username || user['client-certificate'] || user['client-certificate-data'];
  return user.exec && !hasOthers ? runPlugin(user.exec, server) : {};
}

function impersonation(user: User): RequestOptions['headers'] {
  const { 'as-groups': groups, 'as-uid': uid, 'as-user-extra': extra } = user;
  const extras = Object.entries(extra ?? {}).map(([key, values]) => [
    `Impersonate-Extra-${encodeURIComponent(key)}`,
    values,
  ]);
  return {
    ...(groups && { 'Impersonate-Group': groups }),
    ...(uid && { 'Impersonate-Uid': uid }),
    ...Object.fromEntries(extras),
  };
}

/** kubectl leaves it to a SOCKS proxy to look the server up, which here takes `socks5h`. */
function proxyOf(server: Server): string | undefined {
  return (server['proxy-url'] || proxyFor(new URL(server.server), process.env))?.replace(/^socks5:/, 'socks5h:');
}

/** The SOCKS agent ignores the options that it was built with, and takes an IP address for `localhost`. */
function tlsThroughSocks({ server }: Server, servername?: string, rejectUnauthorized = true): Partial<Credentials> {
  const name = servername ?? urlToHttpOptions(new URL(server)).hostname ?? '';
  return { rejectUnauthorized, servername, checkServerIdentity: (_, peer) => checkServerIdentity(name, peer) };
}

function toKubeConfig(server: Server, user: User, issued: Issued): KubeConfig {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: 'cluster',
      server: server.server,
      caFile: server['certificate-authority'] ?? undefined,
      caData: server['certificate-authority-data'] ?? undefined,
      skipTLSVerify: server['insecure-skip-tls-verify'] || new URL(server.server).protocol === 'http:',
      tlsServerName: server['tls-server-name'] ?? undefined,
      proxyUrl: proxyOf(server),
    },
    {
      name: 'user',
      token: issued.token?.trim(),
      username: user.username ?? undefined,
      password: user.password ?? undefined,
      certFile: user['client-certificate'] ?? undefined,
      keyFile: user['client-key'] ?? undefined,
      certData: user['client-certificate-data'] || btoa(issued.clientCertificateData ?? ''),
      keyData: user['client-key-data'] || btoa(issued.clientKeyData ?? ''),
      authProvider: issued.token ? undefined : user['auth-provider'],
      impersonateUser: user.as || undefined,
    },
  );
  return config;
}
