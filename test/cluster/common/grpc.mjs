#!/bin/node
// The entry point of an image with WITH=grpc: a gRPC server without TLS, steered by the variables of web.sh.
//   /grpc.health.v1.Health/Check   the standard health service, which knows the services "" and "lab.Web"
//   /lab.Web/Version               answers "VERSION POD" in field 1
import http2 from 'node:http2';
import { hostname } from 'node:os';
import { buffer } from 'node:stream/consumers';

const { VERSION, MODE, PORT = '80', ERROR_PERCENT = '0' } = process.env;
const [OK, NOT_FOUND, UNIMPLEMENTED, UNAVAILABLE] = [0, 5, 12, 14];
const [SERVING, NOT_SERVING] = [1, 2];

// Every message here is shorter than 128 bytes, so each length takes one.
const framed = (message) => Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]);
const textIn = (frame) => frame.subarray(7).toString();
const textMessage = (text) => Buffer.concat([Buffer.from([0x0a, text.length]), Buffer.from(text)]);

/** A message, or the status of a call that fails. */
function answer(method, request) {
  if (Math.random() * 100 < Number(ERROR_PERCENT)) return UNAVAILABLE;
  if (method === '/lab.Web/Version') return textMessage(`${VERSION} ${hostname()}`);
  if (method !== '/grpc.health.v1.Health/Check') return UNIMPLEMENTED;
  if (!['', 'lab.Web'].includes(textIn(request))) return NOT_FOUND;
  return Buffer.from([0x08, MODE === 'unready' ? NOT_SERVING : SERVING]);
}

async function serve(stream, headers) {
  const reply = answer(headers[':path'], await buffer(stream.iterator({ destroyOnReturn: false })));
  const opening = { ':status': 200, 'content-type': 'application/grpc' };
  if (typeof reply === 'number') return stream.respond({ ...opening, 'grpc-status': reply }, { endStream: true });
  stream.respond(opening, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': OK }));
  stream.end(framed(reply));
}

for (const port of PORT.split(' ')) {
  const server = http2.createServer().listen(Number(port));
  server.on('stream', (stream, headers) => {
    const giveUp = () => stream.destroy();
    serve(stream.on('error', giveUp), headers).catch(giveUp);
  });
}
console.log(`serving ${VERSION} on ${PORT}`);
// It has no pause for draining, and drops its connections the moment that it is told to stop.
process.on('SIGTERM', () => process.exit(0));
