import { once } from 'node:events';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import pino from 'pino';
import { afterAll, afterEach, describe, expect, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { Connection } from '../../../src/kube/connection.js';
import { loadContext } from '../../../src/kube/kubeconfig.js';
import { certificate } from '../../support/certificates.js';

const folder = await mkdtemp(join(tmpdir(), 'connection-'));
const root = await certificate(folder, 'root');
const intermediate = await certificate(folder, 'intermediate', root);
const leaf = await certificate(folder, 'leaf', intermediate);
const stranger = await certificate(folder, 'stranger');
const closers = [];

afterAll(async () => {
  await Promise.all(closers.map((close) => close()));
  await rm(folder, { recursive: true });
});
afterEach(() => vi.unstubAllEnvs().restoreAllMocks());

/** An https server on loopback. `answer` gives a status and a body, or nothing to drop the connection. */
async function serve(
  answer = ({ headers }) => [200, headers],
  identity = { ...leaf, cert: leaf.cert + intermediate.cert },
) {
  const options = { cert: identity.cert, key: identity.key, requestCert: true, rejectUnauthorized: false };
  const server = https.createServer(options, async (request, response) => {
    const [status, body] = (await answer(request)) ?? [];
    if (status) response.writeHead(status).end(JSON.stringify(body));
    else response.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  closers.push(() => server.close().closeAllConnections());
  return `https://127.0.0.1:${server.address().port}`;
}

async function kubeconfigFor(server, user = {}, trust = { 'certificate-authority': root.file }) {
  const file = join(await mkdtemp(join(folder, 'home-')), 'config');
  const config = {
    'current-context': 'test',
    preferences: { colors: true },
    clusters: [{ name: 'test', cluster: { server, ...trust } }],
    users: [
      { name: 'other', user: { token: 'no' } },
      { name: 'test', user },
    ],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  };
  await writeFile(file, stringify(config, { version: '1.1' }));
  return file;
}

function connect(kubeconfig) {
  const connection = new Connection(loadContext({ kubeconfig }), pino({ enabled: false }));
  closers.push(() => connection.close());
  return connection;
}

const ask = async (connection) => JSON.parse(await connection.send({ path: '/version' }));
const moveClockBy = (ms) => vi.spyOn(Date, 'now').mockReturnValue(Date.now() + ms);

describe("the server's certificate", () => {
  const trusting = async (trust) => ask(connect(await kubeconfigFor(await serve(), {}, trust)));

  test.each([root, intermediate, leaf])('is trusted by any link of its chain, such as link %#', async ({ file }) => {
    expect(await trusting({ 'certificate-authority': file })).toHaveProperty('host');
  });

  test("is trusted by the system's store, only if the kubeconfig names no CA", async () => {
    await expect(trusting({})).rejects.toThrow('certificate');
    vi.stubEnv('SSL_CERT_FILE', root.file);
    expect(await trusting({})).toHaveProperty('host');
    await expect(trusting({ 'certificate-authority': stranger.file })).rejects.toThrow('certificate');
  });

  test('is not blamed for a CA that is no certificate', async () => {
    await expect(trusting({ 'certificate-authority-data': 'bm9uZQ==' })).rejects.toThrow(
      'not a certificate in PEM form',
    );
  });

  test.each(['SSL_CERT_DIR', 'NODE_EXTRA_CA_CERTS'])('is trusted by a root in %s', async (variable) => {
    const store = join(folder, variable);
    await mkdir(store);
    await writeFile(join(store, 'company.pem'), root.cert);
    vi.stubEnv(variable, variable === 'SSL_CERT_DIR' ? store : join(store, 'company.pem'));
    expect(await trusting({})).toHaveProperty('host');
  });
});

describe('credentials', () => {
  /** A plugin that prints what the returned function last gave it. */
  async function plugin() {
    const file = join(await mkdtemp(join(folder, 'plugin-')), 'credential');
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'cat', args: [file] };
    return { exec, issue: (status) => writeFile(file, JSON.stringify({ status })) };
  }

  test('of a plugin are renewed when they expire, though the server sends no 401', async () => {
    const server = await serve(({ socket }) => [200, socket.getPeerCertificate().subject.CN]);
    const { exec, issue } = await plugin();
    const expirationTimestamp = new Date(Date.now() + 3_600_000).toISOString();
    await issue({ clientCertificateData: leaf.cert, clientKeyData: leaf.key, expirationTimestamp });
    const connection = connect(await kubeconfigFor(server, { exec }));
    expect(await ask(connection)).toBe('leaf');

    await issue({ clientCertificateData: stranger.cert, clientKeyData: stranger.key });
    expect(await ask(connection)).toBe('leaf');
    moveClockBy(3_600_000);
    expect(await ask(connection)).toBe('stranger');
  });

  test('of a plugin are used though they have expired by our clock', async () => {
    const { exec, issue } = await plugin();
    await issue({ token: 'early', expirationTimestamp: '2001-01-01T00:00:00Z' });
    expect(await ask(connect(await kubeconfigFor(await serve(), { exec })))).toMatchObject({
      authorization: 'Bearer early',
    });
  });

  test('in a file are read again after a minute', async () => {
    const tokenFile = join(folder, 'token');
    await writeFile(tokenFile, '\uFEFFfirst\r\n', 'utf16le');
    const connection = connect(await kubeconfigFor(await serve(), { tokenFile }));
    expect((await ask(connection)).authorization).toBe('Bearer first');

    await writeFile(tokenFile, 'second');
    moveClockBy(61_000);
    expect((await ask(connection)).authorization).toBe('Bearer second');
  });

  test('in the kubeconfig keep its plugin from running, and carry whom to act as', async () => {
    const { exec } = await plugin();
    const user = { exec, token: 'own', as: 'jo', 'as-user-extra': { 'a.b/reason': ['test'] } };
    expect(await ask(connect(await kubeconfigFor(await serve(), user)))).toMatchObject({
      authorization: 'Bearer own',
      'impersonate-user': 'jo',
      'impersonate-extra-a.b%2freason': 'test',
    });
  });
});

describe('an OIDC token', () => {
  const jwt = (seconds) =>
    `e30.${Buffer.from(JSON.stringify({ exp: Math.floor(Date.now() / 1000) + seconds })).toString('base64url')}.x`;

  /** A provider under a CA of its own, whose refresh tokens are good for one use. */
  async function signedIn(settings = {}, secretIn = 'header') {
    const issued = [];
    const issuer = await serve(async (request) => {
      if (request.url === '/.well-known/openid-configuration') return [200, { token_endpoint: `${issuer}/token` }];
      const form = new URLSearchParams(await text(request));
      const isClient =
        secretIn === 'header'
          ? request.headers.authorization === `Basic ${btoa('cli:s%2Bcret')}`
          : form.get('client_id') === 'cli' && form.get('client_secret') === 's+cret';
      if (!isClient) return [401, { error: 'invalid_client' }];
      const given = form.get('refresh_token');
      if (given !== `refresh-${issued.length}`) return [400, { error: 'invalid_grant', error_description: given }];
      issued.push(jwt(600));
      return [200, { id_token: issued.at(-1), refresh_token: `refresh-${issued.length}` }];
    }, stranger);
    const config = {
      ...{ 'idp-issuer-url': issuer, 'idp-certificate-authority-data': btoa(stranger.cert) },
      ...{ 'client-id': 'cli', 'client-secret': 's+cret', 'id-token': jwt(-60), 'refresh-token': 'refresh-0' },
      ...settings,
    };
    return { issued, file: await kubeconfigFor(await serve(), { 'auth-provider': { name: 'oidc', config } }) };
  }
  const saved = async (file) => parse(await readFile(file, 'utf8'), { version: '1.1' });

  test.each(['header', 'form'])('is refreshed once, with the secret in the %s, and saved', async (secretIn) => {
    const { issued, file } = await signedIn({}, secretIn);
    const expected = await saved(file);

    const answers = await Promise.all([connect(file), connect(file)].map(ask));

    expect(answers.map(({ authorization }) => authorization)).toEqual(Array(2).fill(`Bearer ${issued[0]}`));
    Object.assign(expected.users[1].user['auth-provider'].config, {
      'id-token': issued[0],
      'refresh-token': 'refresh-1',
    });
    expect(await saved(file)).toEqual(expected);
  });

  test('is used while it is valid, and refreshed whenever it has run out', async () => {
    const valid = jwt(600);
    const { issued, file } = await signedIn({
      'id-token': valid,
      'idp-certificate-authority-data': undefined,
      'idp-certificate-authority': stranger.file,
    });
    const connection = connect(file);
    expect((await ask(connection)).authorization).toBe(`Bearer ${valid}`);
    for (const round of [0, 1]) {
      moveClockBy(600_000);
      expect((await ask(connection)).authorization).toBe(`Bearer ${issued[round]}`);
    }
  });

  test.each([
    [{ 'refresh-token': 'hunter2' }, /gave no id_token .*\(invalid_grant\)\. Sign in again$/],
    [{ 'refresh-token': undefined }, /no valid id-token/],
    [{ 'idp-certificate-authority-data': btoa(root.cert) }, /certificate/],
  ])('that cannot be refreshed is an error that shows no token: %#', async (settings, words) => {
    const { message } = await ask(connect((await signedIn(settings)).file)).catch((error) => error);
    expect(message).toMatch(words);
    expect(message).not.toContain('hunter2');
  });
});

test.each([
  [200, 'ApiError'],
  [500, 'Unreachable'],
])('a write that keeps getting a 500, while /readyz answers %i, ends in an %s', async (readiness, name) => {
  const server = await serve(({ url }) => [url === '/readyz' ? readiness : 500, { message: 'failed calling webhook' }]);
  const connection = Object.assign(connect(await kubeconfigFor(server)), { patienceMs: 200 });
  await expect(connection.send({ method: 'POST', path: '/jobs' })).rejects.toMatchObject({
    name,
    message: expect.stringContaining('failed calling webhook'),
  });
});
