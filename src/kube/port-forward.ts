import { addAbortListener, once } from 'node:events';
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { type ConnectionOptions, connect } from 'node:tls';
import WebSocket from 'ws';
import { collectionPath } from './client.js';
import { type Connection, statusMessage } from './connection.js';
import type { Credentials } from './credentials.js';
import { ApiError, messageOf } from './errors.js';
import { type Address, RESOURCES } from './kinds.js';
import { FIELD_MANAGER } from './marks.js';

const HANDSHAKE_MS = 15_000;
const PROTOCOL = 'v4.channel.k8s.io';
const DATA_CHANNEL = 0;
const CUT_OFF = 1006;

/** The way to the pod has failed, which says nothing about how the pod answers. */
export class ForwardFailed extends Error {
  override readonly name = 'ForwardFailed';
}

/**
 * One TCP connection to a port of a pod, through the API server. client-node's own forwarding has no deadline, never
 * ends its output, and would not use our credentials.
 */
export async function forward(
  connection: Connection,
  pod: Address,
  port: number,
  signal: AbortSignal,
): Promise<Duplex> {
  const { namespace, name } = pod.metadata;
  const path = `${collectionPath(RESOURCES.Pod, namespace)}/${encodeURIComponent(name)}/portforward?ports=${port}`;
  try {
    return await connection.upgrade(path, (url, credentials) => open(url, credentials, signal));
  } catch (cause) {
    throw new ForwardFailed(`cannot forward to pod ${name}: ${messageOf(cause)}`, { cause });
  }
}

async function open(url: URL, { headers, ...access }: Credentials, signal: AbortSignal): Promise<Duplex> {
  signal.throwIfAborted();
  const socket = new WebSocket(url, PROTOCOL, {
    ...(access as WebSocket.ClientOptions),
    headers: { ...(headers as Record<string, string>), 'User-Agent': FIELD_MANAGER },
    perMessageDeflate: false,
  });
  let giveUp = (_error: unknown): void => undefined;
  using _deadline = setTimeout(() => giveUp(new Error(`no answer for ${HANDSHAKE_MS / 1000}s`)), HANDSHAKE_MS);
  using _interruption = addAbortListener(signal, () => giveUp(signal.reason));
  return await new Promise<Duplex>((resolve, reject) => {
    giveUp = (error) => {
      reject(error);
      socket.terminate();
    };
    socket.on('error', reject);
    socket.on('open', () => resolve(streamOf(socket)));
    socket.on('unexpected-response', async (_request, response) => {
      const status = response.statusCode ?? 0;
      giveUp(new ApiError(status, statusMessage(status, await text(response).catch(() => ''))));
    });
  });
}

/** Each message begins with its channel: data or errors. The first of each channel only repeats the port. */
function streamOf(socket: WebSocket): Duplex {
  const greeted = new Set<number | undefined>();
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    // A write to a socket that has closed is lost, as with TCP, and the close says why.
    write: (chunk: Buffer, _encoding, done) =>
      socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), () => done()),
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  // Whoever reads the stream hears of an error. One that comes before that must not end the process.
  stream.on('error', () => undefined);
  socket.on('message', (message: Buffer) => {
    const [channel] = message;
    const payload = message.subarray(greeted.has(channel) ? 1 : 3);
    greeted.add(channel);
    if (payload.length === 0) return;
    if (channel !== DATA_CHANNEL) stream.destroy(errorFrom(String(payload)));
    else if (!stream.push(payload)) socket.pause();
  });
  socket.on('close', (code) => {
    if (code === CUT_OFF) stream.destroy(new ForwardFailed('the port-forward was cut off'));
    else stream.push(null);
  });
  return stream;
}

/** A connection that the app has accepted and then dropped is the app's own answer. */
function errorFrom(words: string): Error {
  if (/connection reset|broken pipe/.test(words)) return new Error('connection reset');
  const port = /^error forwarding port (\d+).*connection refused/s.exec(words)?.[1];
  return new ForwardFailed(port ? `nothing listens on localhost:${port} in the pod` : words);
}

/** The same connection with TLS. A failure of the way there stays what it was. */
export async function secured(stream: Duplex, options: ConnectionOptions, signal: AbortSignal): Promise<Duplex> {
  const socket = connect({ ...options, socket: stream }).on('error', () => undefined);
  socket.once('close', () => stream.destroy());
  using _deadline = setTimeout(
    () => socket.destroy(new Error(`no TLS handshake within ${HANDSHAKE_MS / 1000}s`)),
    HANDSHAKE_MS,
  );
  try {
    if (stream.destroyed) throw new Error('socket hang up');
    await once(socket, 'secureConnect', { signal });
    return socket;
  } catch (error) {
    const cause = stream.errored ?? error;
    socket.destroy();
    throw cause;
  }
}
