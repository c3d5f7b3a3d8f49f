import { once } from 'node:events';
import http from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { quietly } from './errors.js';
import { type Context, changeProviderConfig, type ProviderConfig, readProviderConfig } from './kubeconfig.js';

/** As in client-go, so that a token does not run out on its way. */
const EARLY_MS = 10_000;
const DEADLINE_MS = 30_000;

const claims = z.object({ exp: z.number() });
const discovery = z.object({ token_endpoint: z.url() });
const grant = z.object({ id_token: z.string(), refresh_token: z.string(), error: z.string() }).partial();

/** The options of a request to this server: its proxy, and whom to trust. */
type Reach = (server: Context['cluster']) => Promise<RequestOptions>;
type Reply = { status: number; body: unknown };

/** A refresh token may be good for one use, and several contexts may share it. */
let lastRefresh: Promise<unknown> = Promise.resolve();

/**
 * The token of an `oidc` auth-provider, which is refreshed and saved if it has run out. client-node's own refresh sends
 * no client secret, ignores the provider's CA and saves nothing.
 */
export async function oidcToken(user: Context['user'], reach: Reach): Promise<{ token: string; expiresAt: number }> {
  const turn = lastRefresh.then(async () => {
    // kubectl may have refreshed it since the kubeconfig was read.
    const known = user['auth-provider']?.config ?? {};
    const config = expiryOf(known['id-token']) > Date.now() ? known : readProviderConfig(user);
    if (config['id-token'] && expiryOf(config['id-token']) > Date.now()) return config['id-token'];
    const tokens = await refresh(config, reach);
    changeProviderConfig(user, tokens);
    return tokens['id-token'];
  });
  lastRefresh = turn.catch(() => undefined);
  const token = await turn;
  return { token, expiresAt: expiryOf(token) };
}

function expiryOf(token: string | null | undefined): number {
  const payload = Buffer.from(token?.split('.')[1] ?? '', 'base64url').toString();
  return quietly(() => claims.parse(JSON.parse(payload)).exp * 1000 - EARLY_MS) ?? 0;
}

async function refresh(config: ProviderConfig, reach: Reach): Promise<Record<'id-token' | 'refresh-token', string>> {
  const { 'idp-issuer-url': issuer, 'client-id': id, 'refresh-token': refreshToken } = config;
  if (!issuer || !id || !refreshToken)
    throw new Error(
      'there is no valid id-token, and a refresh takes refresh-token, client-id and idp-issuer-url. Sign in again',
    );
  const ask = async (server: string, form?: Record<string, string>, auth?: string): Promise<Reply> => {
    const options = await reach({
      server,
      'certificate-authority': config['idp-certificate-authority'],
      'certificate-authority-data': config['idp-certificate-authority-data'],
    });
    const request = (server.startsWith('http:') ? http : https).request(server, {
      ...options,
      auth,
      method: form ? 'POST' : 'GET',
      headers: { Connection: 'close', ...(form && { 'Content-Type': 'application/x-www-form-urlencoded' }) },
      signal: AbortSignal.timeout(DEADLINE_MS),
    });
    const [response] = await once(request.end(form && String(new URLSearchParams(form))), 'response');
    return { status: response.statusCode, body: await json(response).catch(() => undefined) };
  };
  const described = await ask(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`);
  const endpoint = discovery.safeParse(described.body).data?.token_endpoint;
  if (!endpoint) throw new Error(`${issuer} names no token endpoint (HTTP ${described.status})`);

  const secret = config['client-secret'] ?? '';
  const form = { grant_type: 'refresh_token', refresh_token: refreshToken };
  // Providers take the client's name in a header or in the form, and client-go tries them in this order.
  let reply = await ask(endpoint, form, [id, secret].map(encodeURIComponent).join(':'));
  if (reply.status >= 300 && grant.safeParse(reply.body).data?.error !== 'invalid_grant')
    reply = await ask(endpoint, { ...form, client_id: id, ...(secret && { client_secret: secret }) });
  const granted = grant.safeParse(reply.body).data;
  if (granted?.id_token)
    return { 'id-token': granted.id_token, 'refresh-token': granted.refresh_token || refreshToken };
  // A description of the error could repeat the token.
  const code = granted?.error?.match(/^[a-z_]+$/)?.[0] ?? `HTTP ${reply.status}`;
  throw new Error(`${issuer} gave no id_token for the refresh-token (${code}). Sign in again`);
}
