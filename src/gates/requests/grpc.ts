/** gRPC's standard health service. Its two messages have one field each, so they need no library. */
import { type ClientHttp2Session, connect } from 'node:http2';
import type { Duplex } from 'node:stream';
import { quietly } from '../../kube/errors.js';
import { FIELD_MANAGER } from '../../kube/marks.js';
import { type Answer, RESPONSE_MS } from './answer.js';

const STATES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];
const CODES: Record<string, string> = {
  5: 'the server does not know this service',
  12: 'the server has no health service',
};
/** A flag for compression, and the message's length. */
const PREFIX_BYTES = 5;
const TAGS = { service: 0x0a, status: 0x08 };

const sessions = new WeakMap<Duplex, ClientHttp2Session>();

export async function askForHealth(
  service: string,
  { host, ...metadata }: Record<string, string>,
  over: Duplex,
  port: number,
  signal: AbortSignal,
): Promise<Answer> {
  if (over.destroyed) throw over.errored ?? new Error('socket hang up');
  const session =
    sessions.get(over) ??
    connect(`http://localhost:${port}`, { createConnection: () => over }).on('error', () => undefined);
  sessions.set(over, session);
  const call = session.request(
    {
      ...{ ':method': 'POST', ':path': '/grpc.health.v1.Health/Check', ':authority': host ?? `localhost:${port}` },
      ...{ ':scheme': 'encrypted' in over ? 'https' : 'http', 'user-agent': FIELD_MANAGER, ...metadata },
      ...{ 'content-type': 'application/grpc', te: 'trailers' },
    },
    { signal },
  );
  using _deadline = setTimeout(() => call.destroy(new Error(`no response within ${RESPONSE_MS / 1000}s`)), RESPONSE_MS);
  const fields: Record<string, unknown> = {};
  for (const event of ['response', 'trailers']) call.on(event, (headers) => Object.assign(fields, headers));
  let message = Buffer.alloc(0);
  try {
    for await (const chunk of call.end(requestFor(service)))
      message = Buffer.concat([message, chunk], Math.min(64, message.length + chunk.length));
  } catch (error) {
    throw over.errored ?? error;
  }
  if (fields[':status'] === undefined) throw over.errored ?? new Error('the connection ended without an answer');
  const body = quietly(() => decodeURIComponent(String(fields['grpc-message'] ?? '')));
  return {
    receivedAt: performance.now(),
    isReusable: !session.closed && !session.destroyed,
    fault: faultOf(fields, message),
    body,
  };
}

/** The name has fewer than 128 bytes, so each length takes one. */
function requestFor(service: string): Buffer {
  const message = service ? [TAGS.service, service.length, ...Buffer.from(service)] : [];
  return Buffer.from([0, 0, 0, 0, message.length, ...message]);
}

function faultOf(fields: Record<string, unknown>, message: Buffer): string | undefined {
  const code = fields['grpc-status'];
  if (code === undefined) return `HTTP status ${fields[':status']}, and no gRPC status`;
  if (code !== '0') return `gRPC status ${[code, CODES[String(code)]].filter(Boolean).join(', ')}`;
  const state = message[PREFIX_BYTES] === TAGS.status ? (message[PREFIX_BYTES + 1] ?? 0) : 0;
  return STATES[state] === 'SERVING' ? undefined : (STATES[state] ?? `state ${state}`);
}
