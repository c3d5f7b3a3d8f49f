import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { type Credentials, obtainCredentials } from './credentials.js';
import { ApiError, hasStatus, messageOf, NoCredentials, quietly, Unreachable } from './errors.js';
import type { Context } from './kubeconfig.js';
import type { Log } from './log.js';
import { FIELD_MANAGER } from './marks.js';

/** How long an attempt may stay silent. Admission webhooks may take 30 s over a write. */
const READ_SILENCE_MS = 10_000;
const WRITE_SILENCE_MS = 35_000;
/** A cluster that has never answered is given up on sooner: its address is probably wrong. */
const FIRST_CONTACT_MS = 7_000;
const STARTUP_MS = 3_000;
/** Long enough for a webhook's pod to be replaced. */
const FAILING_WRITE_MS = 15_000;

/** Runs before every attempt, and stops the request by throwing. */
export type Fence = (lastError?: unknown) => Promise<void>;

/** Carries a request in place of Node's HTTP client, as to a model of the API server. */
export type Transport = (url: URL, options: https.RequestOptions) => http.ClientRequest;

export interface Request {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  body?: unknown;
  contentType?: string;
  signal?: AbortSignal;
  silenceMs?: number;
  fence?: Fence;
}

/** Requests to one API server, with deadlines and retries. */
export class Connection {
  /** How long an outage may last before a request fails. */
  patienceMs = FIRST_CONTACT_MS;
  private answered = false;
  private lastCutOff = Number.NEGATIVE_INFINITY;
  private credentials?: Promise<Credentials>;
  private readonly warned = new Set<string>();

  constructor(
    readonly context: Context,
    readonly log: Log,
    private readonly onWarning?: (text: string) => void,
    private readonly transport?: Transport,
  ) {}

  /**
   * Sends a request until it is answered. Writes may be repeated too, because each carries a precondition
   * or a name: if the first attempt took effect and only its reply was lost, the second gets a conflict.
   *
   * A write that keeps getting a 5xx from a server that is ready is no outage, but something like a webhook that is
   * down, and ends in that error. It does so soon, unless the caller keeps the time with a fence or a signal.
   */
  async send(request: Request): Promise<string> {
    // Signing in may take a person a while, and a first attempt that fails is not worth repeating.
    if (!this.answered) await (this.credentials ?? this.currentCredentials());
    let lastError: unknown;
    let failedWrite: { error: ApiError; since: number } | undefined;
    const isBrief = request.query?.dryRun || !(request.fence ?? request.signal);
    const patience = this.answered ? this.patienceMs : Math.min(this.patienceMs, FIRST_CONTACT_MS);
    const deadline = performance.now() + patience;
    const attempt = async (): Promise<string> => {
      await request.fence?.(lastError);
      const usual = request.silenceMs ?? (request.method ? WRITE_SILENCE_MS : READ_SILENCE_MS);
      const silenceMs = Math.min(usual, Math.max(1000, deadline - performance.now()));
      return text(await this.open({ ...request, silenceMs }));
    };
    const worthRetrying = (error: Error): boolean =>
      isTransient(error) || (hasStatus(error, 403) && this.mayBeStarting());
    try {
      return await pRetry(attempt, {
        retries: Number.POSITIVE_INFINITY,
        maxRetryTime: patience,
        minTimeout: 50,
        maxTimeout: 1000,
        randomize: true,
        signal: request.signal,
        shouldRetry: async ({ error, attemptNumber }) => {
          if (!worthRetrying(error)) return false;
          lastError = error;
          this.log.warn({ path: request.path, attemptNumber, error: messageOf(error) }, 'retrying');
          if (request.method && error instanceof ApiError && error.status >= 500) {
            failedWrite = { error, since: failedWrite?.since ?? performance.now() };
            if (isBrief && performance.now() - failedWrite.since > FAILING_WRITE_MS) {
              if (await this.isServerReady()) return false;
              failedWrite = undefined;
            }
          }
          const asked = error instanceof ApiError ? error.retryAfterMs : 0;
          await sleep(Math.max(0, Math.min(asked, deadline - performance.now())), null, { signal: request.signal });
          return true;
        },
      });
    } catch (cause) {
      if (request.signal?.aborted || !(isTransient(cause) || isTlsFailure(cause))) throw cause;
      if (failedWrite && (await this.isServerReady())) throw failedWrite.error;
      const { name, cluster } = this.context;
      const server = new URL(cluster.server).origin;
      throw new Unreachable(`Cannot reach the cluster of context "${name}" at ${server}: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  /** One attempt, which resolves when a successful response begins. */
  open(request: Request): Promise<IncomingMessage> {
    return this.authenticated(async (credentials) => {
      const response = await this.transmit(request, credentials);
      const status = response.statusCode ?? 0;
      if (status < 300) return response;
      const retryAfterMs = Number(response.headers['retry-after'] ?? 0) * 1000 || 0;
      throw new ApiError(status, statusMessage(status, await text(response)), retryAfterMs);
    });
  }

  /** For a protocol of its own, such as a WebSocket. */
  upgrade<T>(path: string, attempt: (url: URL, credentials: Credentials) => Promise<T>): Promise<T> {
    this.log.debug({ path }, 'upgrade');
    return this.authenticated((credentials) => attempt(this.urlOf(path), credentials));
  }

  /** Tells the user, once. */
  warn(text: string): void {
    if (!this.warned.has(text)) this.onWarning?.(text);
    this.warned.add(text);
  }

  async close(): Promise<void> {
    (await this.credentials?.catch(() => undefined))?.agent.destroy();
  }

  /** An API server that has just come back refuses everyone until it has read its roles. */
  mayBeStarting(): boolean {
    return performance.now() - this.lastCutOff < STARTUP_MS;
  }

  /** Its own check covers etcd. Whoever may not ask has been answered all the same. */
  private isServerReady(): Promise<boolean> {
    return this.open({ path: '/readyz' })
      .then(text)
      .then(
        () => true,
        (error: unknown) => hasStatus(error, 403, 404),
      );
  }

  /** Tries once more with new credentials after a 401, or if those that it had ran out on the way. */
  private async authenticated<T>(attempt: (credentials: Credentials) => Promise<T>): Promise<T> {
    const used = await this.currentCredentials();
    try {
      return await attempt(used);
    } catch (error) {
      const hasRunOut = isTlsFailure(error) && Date.now() >= used.expiresAt;
      if (!hasStatus(error, 401) && !hasRunOut) throw error;
      used.expiresAt = 0;
      return attempt(await this.currentCredentials());
    }
  }

  private async currentCredentials(): Promise<Credentials> {
    const known = this.credentials;
    const current = await known;
    if (current && Date.now() < current.expiresAt) return current;
    if (this.credentials === known || !this.credentials) {
      if (current) retire(current.agent);
      const { name, cluster, user } = this.context;
      this.credentials = obtainCredentials(cluster, user).catch((cause: unknown) => {
        this.credentials = undefined;
        throw new NoCredentials(`Cannot get credentials for context "${name}": ${messageOf(cause)}`, { cause });
      });
    }
    return this.credentials;
  }

  private urlOf(path: string): URL {
    return new URL(this.context.cluster.server.replace(/\/$/, '') + path);
  }

  private transmit(request: Request, credentials: Credentials): Promise<IncomingMessage> {
    const { method = 'GET', path, query = {}, body, contentType = 'application/json', signal } = request;
    const url = this.urlOf(path);
    for (const [key, value] of Object.entries(query)) if (value) url.searchParams.set(key, value);
    const payload = body === undefined ? undefined : Buffer.from(JSON.stringify(body));
    const headers = {
      ...credentials.headers,
      'User-Agent': FIELD_MANAGER,
      Accept: 'application/json, */*',
      ...(payload && { 'Content-Type': contentType, 'Content-Length': payload.length }),
    };
    const silenceMs = request.silenceMs ?? READ_SILENCE_MS;
    const started = performance.now();
    return new Promise((resolve, reject) => {
      const silence = Object.assign(new Error(`no answer for ${Math.round(silenceMs / 1000)}s`), { code: 'ETIMEDOUT' });
      const transport = this.transport ?? (url.protocol === 'http:' ? http : https).request;
      const outgoing = transport(url, { ...credentials, method, headers, signal });
      // A socket's own timeout does not cover a proxy or a TLS handshake that hangs.
      const timer = setTimeout(() => {
        reject(silence);
        outgoing.destroy();
      }, silenceMs);
      outgoing.on('error', (error) => {
        clearTimeout(timer);
        if (!signal?.aborted) this.lastCutOff = performance.now();
        reject(error);
      });
      outgoing.on('response', (response) => {
        clearTimeout(timer);
        response.setTimeout(silenceMs, () => response.destroy(silence));
        this.answered = true;
        const ms = Math.round(performance.now() - started);
        this.log.debug({ method, path: url.pathname + url.search, status: response.statusCode, ms }, 'request');
        resolve(response);
      });
      outgoing.end(payload);
    });
  }
}

/** Requests that are under way may end, and no connection outlives them. */
function retire(agent: https.Agent): void {
  Object.assign(agent, { keepAlive: false });
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}

function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : '';
}

function isTlsFailure(error: unknown): boolean {
  return /CERT|TLS|SSL|SIGNATURE|EPROTO/.test(codeOf(error));
}

function isTransient(error: unknown): boolean {
  if (error instanceof ApiError) return error.status === 429 || error.status >= 500;
  if (error instanceof NoCredentials) return true;
  // Errors of a SOCKS or HTTP proxy's handshake carry no code.
  const fromProxy =
    error instanceof Error && error.name === 'Error' && /^Bad response: |proxy|socket closed/i.test(error.message);
  return fromProxy || (/^E(?!RR_)|^ERR_STREAM_PREMATURE_CLOSE/.test(codeOf(error)) && !isTlsFailure(error));
}

export function statusMessage(status: number, body: string): string {
  const message = quietly(() => String(JSON.parse(body).message ?? `HTTP ${status}`));
  return message ?? `HTTP ${status} ${body.slice(0, 200)}`.trim();
}
