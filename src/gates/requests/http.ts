import type { Duplex } from 'node:stream';
import { quietly } from '../../kube/errors.js';
import { exchange, type Reply } from '../../kube/exchange.js';
import type { RequestOptions } from '../shared-options.js';
import { type Answer, RESPONSE_MS } from './answer.js';

const MOST_BYTES = 2 ** 20;

export async function askByHttp(
  request: { method: string; path: string; headers: Record<string, string> },
  options: RequestOptions,
  over: Duplex,
  port: number,
  signal: AbortSignal,
): Promise<Answer> {
  const { checkHttpData: body } = options;
  const type = quietly(() => JSON.parse(body ?? '')) === undefined ? 'text/plain' : 'application/json';
  const ofBody = body !== undefined && { 'content-type': type, 'content-length': String(Buffer.byteLength(body)) };
  const reply = await exchange(new URL(`http://localhost:${port}`), {
    ...{ ...request, headers: { ...ofBody, ...request.headers }, body },
    ...{ over, signal, timeoutMs: RESPONSE_MS, mostBytes: MOST_BYTES },
    // Browsers, curl and the kubelet all take a header that ends in a bare line feed.
    insecureHTTPParser: true,
  });
  const fault = faultOf(reply, options);
  return { ...reply, fault, body: fault && reply.body.slice(0, 4096) };
}

function faultOf(
  { status, body }: Reply,
  { checkHttpStatus = '2xx', checkHttpBody = '' }: RequestOptions,
): string | undefined {
  const isExpected = checkHttpStatus.split(',').some((code) => String(status).startsWith(code.replace('xx', '')));
  if (!isExpected) return `status ${status}`;
  return body.includes(checkHttpBody) ? undefined : 'the body lacks the expected text';
}
