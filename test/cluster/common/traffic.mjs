#!/usr/bin/env node
// Steady requests to one address, from inside the test cluster.
//   traffic.mjs URL [--seconds 60] [--rate 200] [--keep-alive] [--grpc] [--header NAME:VALUE]... [--await-success] [--until-stdin-ends]
// It waits for steady answers (ending in a 200, if asked), prints the line "counting", and prints a JSON report when it ends:
// after --seconds, at SIGTERM or SIGINT, or, if asked, when its standard input ends.
import http from 'node:http';
import http2 from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';

const WARM_UP_LIMIT_MS = 30_000;
const WARM_UP_ANSWERS = 40;
// A busy machine can hold a pod, or this process, up for seconds. That is not a lost request: one that went to a pod
// which is gone stays bound to that pod, and gets no answer however long it waits.
const REQUEST_TIMEOUT_MS = 20_000;
const LONGEST_CATCH_UP_SECONDS = 0.25;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    seconds: { type: 'string', default: '60' },
    rate: { type: 'string', default: '200' },
    'keep-alive': { type: 'boolean', default: false },
    grpc: { type: 'boolean', default: false },
    header: { type: 'string', multiple: true, default: [] },
    'await-success': { type: 'boolean', default: false },
    'until-stdin-ends': { type: 'boolean', default: false },
  },
});
// Requests leave in small batches: waking for each one costs more than sending it.
const tickMs = Math.min(100, 4000 / Number(values.rate));
const url = new URL(positionals[0]);
const headers = Object.fromEntries(values.header.map((header) => header.split(/:(.*)/, 2)));
const target = { host: url.hostname, port: url.port, path: url.pathname + url.search, headers };
const agent = new http.Agent({ keepAlive: values['keep-alive'] });

// A connection that reuses the address and port of a lost one is sent to the same dead pod, which
// would count one failure twice. So each comes from an address of its own.
const octet = () => 1 + Math.floor(Math.random() * 254);
const anyClient = () => `10.201.${octet()}.${octet()}`;
const oneClient = anyClient();

/** Resolves to `{ status, body }`, or to `{ error }` when there was no whole answer. */
function get(timeout) {
  if (values.grpc) return call(timeout);
  const localAddress = values['keep-alive'] ? oneClient : anyClient();
  return new Promise((resolve) => {
    const fail = (error) => resolve({ error: error.code });
    const request = http.get({ ...target, agent, localAddress, timeout }, (response) => {
      let body = '';
      response.on('data', (chunk) => {
        body += chunk;
      });
      response.on('error', fail).on('end', () => resolve({ status: response.statusCode, body }));
    });
    request.on('error', fail).on('timeout', () => {
      resolve({ error: 'timeout' });
      request.destroy();
    });
  });
}

let session;

/** The same for a gRPC call with an empty message. All calls share one connection, as those of a real client do. */
function call(timeout) {
  if (!session || session.closed || session.destroyed) session = http2.connect(url.origin).on('error', () => undefined);
  const { Host = url.host, ...metadata } = headers;
  const opening = { ':method': 'POST', ':path': url.pathname, ':authority': Host, 'content-type': 'application/grpc' };
  return new Promise((resolve) => {
    const stream = session.request({ ...opening, te: 'trailers', ...metadata });
    const [chunks, said] = [[], {}];
    const note = (more) => Object.assign(said, more);
    stream
      .on('response', note)
      .on('trailers', note)
      .on('data', (chunk) => chunks.push(chunk));
    stream.on('error', (error) => resolve({ error: error.message }));
    stream.setTimeout(timeout, () => stream.destroy(new Error('timeout')));
    stream.on('close', () => {
      if (said['grpc-status'] !== '0') resolve({ error: `gRPC ${said['grpc-status']}, HTTP ${said[':status']}` });
      else resolve({ status: 200, body: Buffer.concat(chunks).subarray(7).toString() });
    });
    stream.end(Buffer.alloc(5));
  });
}

/**
 * kube-proxy learns of a new Service, and of a pod that a test's set-up has stopped, a moment after the API server does,
 * which is nobody's failure. One answer could come from any pod, so it takes many in a row.
 */
async function warmUp(signal) {
  const deadline = Date.now() + WARM_UP_LIMIT_MS;
  let inARow = 0;
  while (!signal.aborted) {
    const answer = await get(1000);
    inARow = answer.error ? 0 : inARow + 1;
    if (inARow > 0 && inARow < WARM_UP_ANSWERS) continue;
    const error = answer.error ?? (values['await-success'] && answer.status !== 200 && `HTTP ${answer.status}`);
    if (!error) return;
    if (Date.now() > deadline) {
      console.error(`${url} gave no answer in ${WARM_UP_LIMIT_MS / 1000} s; the last error was ${error}`);
      process.exit(1);
    }
    await sleep(100);
  }
}

const report = { sent: 0, failed: 0, failedAt: [], errors: {}, versions: {}, slowestMs: 0 };
let answered = 0;

async function sendAndCount() {
  const at = Date.now();
  report.sent++;
  const { error, status, body } = await get(REQUEST_TIMEOUT_MS);
  answered++;
  if (status !== 200) {
    const why = error ?? `HTTP ${status}`;
    report.failed++;
    report.failedAt.push(at);
    report.errors[why] = (report.errors[why] ?? 0) + 1;
    return;
  }
  report.slowestMs = Math.max(report.slowestMs, Date.now() - at);
  const [version] = body.split(' ');
  report.versions[version] ??= { count: 0, first: at, last: at };
  const seen = report.versions[version];
  seen.count++;
  seen.first = Math.min(seen.first, at);
  seen.last = Math.max(seen.last, at);
}

async function sendSteadily(signal) {
  const started = performance.now();
  const elapsedSeconds = () => (performance.now() - started) / 1000;
  let forgone = 0;
  sendAndCount();
  console.log('counting');
  while (!signal.aborted && elapsedSeconds() < Number(values.seconds)) {
    const due = elapsedSeconds() * Number(values.rate) - forgone;
    // Catching up on a stall all at once would time out here, and be blamed on the cluster.
    const excess = Math.max(0, due - report.sent - Number(values.rate) * LONGEST_CATCH_UP_SECONDS);
    forgone += excess;
    while (report.sent < due - excess) sendAndCount();
    await sleep(tickMs);
  }
}

const stopping = new AbortController();
const stop = () => stopping.abort();
process.on('SIGTERM', stop).on('SIGINT', stop);
// A pipe also ends when the process at its other end is killed, and it reaches through `docker exec`.
if (values['until-stdin-ends']) process.stdin.on('end', stop).resume();

await warmUp(stopping.signal);
await sendSteadily(stopping.signal);
if (values['until-stdin-ends']) process.stdin.destroy();
// Closing a session refuses the calls that it has not sent yet.
while (session && answered < report.sent) await sleep(20);
session?.close();
// By then every request in flight has been answered or has timed out.
process.once('beforeExit', () => console.log(JSON.stringify(report)));
