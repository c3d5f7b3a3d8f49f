import { addAbortListener, once } from 'node:events';
import http, { type IncomingMessage, type RequestOptions } from 'node:http';
import https from 'node:https';
import type { Duplex } from 'node:stream';
import { FIELD_MANAGER } from './marks.js';

export interface Exchange extends Pick<RequestOptions, 'method' | 'path' | 'insecureHTTPParser'> {
  headers: Record<string, string>;
  body?: string;
  /** The authorities to trust, in place of Node's own. */
  ca?: string;
  /** A connection that is open already, and that stays open if it can. */
  over?: Duplex;
  timeoutMs: number;
  /** What is longer is cut off, with its connection. */
  mostBytes: number;
  signal: AbortSignal;
}

export interface Reply {
  status: number;
  body: string;
  /** When its last byte came. */
  receivedAt: number;
  /** The connection can take another request. */
  isReusable: boolean;
}

/** One HTTP request and its whole response, within a deadline. Redirects are not followed. */
export async function exchange(
  url: URL,
  { over, body, timeoutMs, mostBytes, signal, ...rest }: Exchange,
): Promise<Reply> {
  signal.throwIfAborted();
  // A request over a connection that has failed already emits nothing, not even when it is destroyed.
  if (over?.destroyed) throw over.errored ?? new Error('socket hang up');
  const request = (url.protocol === 'https:' ? https : http).request(url, {
    ...rest,
    headers: { 'user-agent': FIELD_MANAGER, ...(over && { connection: 'keep-alive' }), ...rest.headers },
    ...(over ? { createConnection: () => over } : { agent: false }),
  });
  let cause: unknown;
  const cut = (error: unknown): void => {
    cause ??= error;
    request.destroy();
  };
  using _deadline = setTimeout(() => cut(new Error(`no response within ${timeoutMs / 1000}s`)), timeoutMs);
  using _interruption = addAbortListener(signal, () => cut(signal.reason));
  request.on('error', cut);
  const closed = new Promise((resolve) => request.once('close', resolve));
  try {
    const [response] = (await once(request.end(body), 'response')) as [IncomingMessage];
    const chunks: Buffer[] = [];
    let [bytes, receivedAt] = [0, performance.now()];
    for await (const chunk of response) {
      receivedAt = performance.now();
      bytes += chunk.length;
      chunks.push(chunk);
      if (bytes > mostBytes) break;
    }
    const mayKeep = bytes <= mostBytes && request.shouldKeepAlive;
    // Until then it has listeners on the connection, and as it removes them it would remove the next request's.
    if (over && mayKeep) await closed;
    const isReusable = mayKeep && cause === undefined;
    return { status: response.statusCode ?? 0, body: Buffer.concat(chunks).toString(), receivedAt, isReusable };
  } catch (error) {
    throw cause ?? over?.errored ?? error;
  }
}
