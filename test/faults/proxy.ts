import type { ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import http, { type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { seeded } from './seeded.js';
import { connectUpstream, relay } from './upstream.js';

const REQUEST_FAULTS = ['429', '500', 'reset', 'lost reply'] as const;
const WATCH_FAULTS = ['silence', '410'] as const;
export type Fault = (typeof REQUEST_FAULTS)[number] | (typeof WATCH_FAULTS)[number] | '403';

/** One request, and what became of it. */
export interface Call {
  method: string;
  /** Such as `deployments`. */
  resource: string;
  name?: string;
  isWatch: boolean;
  /** Dry runs, access reviews and Lease renewals are no writes. */
  isWrite: boolean;
  fault?: Fault;
  /** The API server's answer, if the request got there. */
  status?: number;
}

/** Chooses what goes wrong with a request, if anything. */
export type Saboteur = (call: Call) => Fault | undefined;

export function randomFaults(share: number, purpose: string): Saboteur {
  const { fraction, pick } = seeded(purpose);
  return ({ isWatch }) =>
    fraction() < share ? pick<Fault>([...REQUEST_FAULTS, ...(isWatch ? WATCH_FAULTS : [])]) : undefined;
}

/** Kills the process when its `nth` write arrives, and lets nothing after that through. Collects its `writes`. */
export function killer(child: ChildProcess, nth: number, applied: boolean, writes: Call[]): Saboteur {
  return (call) => {
    if (writes.length === nth) return 'reset';
    if (!call.isWrite || writes.push(call) < nth) return undefined;
    child.kill('SIGKILL');
    return applied ? 'lost reply' : 'reset';
  };
}

export type FaultProxy = Awaited<ReturnType<typeof startProxy>>;

/** Stands on loopback between the command and the real API server. */
export async function startProxy(clusterKubeconfig: string) {
  const upstream = connectUpstream(clusterKubeconfig);
  // The proxy acts as the administrator, so it serves only those who can read its kubeconfig.
  const token = randomUUID();
  const calls: Call[] = [];
  const writesInFlight = new Set<Promise<unknown>>();
  let saboteur: Saboteur = () => undefined;
  let isDown = false;

  async function serve(request: IncomingMessage, response: ServerResponse) {
    if (request.headers.authorization !== `Bearer ${token}`) return refuse(response, 401);
    const body = await buffer(request);
    const call = describe(request);
    calls.push(call);
    call.fault = saboteur(call);
    if (call.fault === '429') return refuse(response, 429, { 'Retry-After': '1' });
    if (call.fault === '500') return refuse(response, 500);
    if (call.fault === '403') return refuse(response, 403);
    if (call.fault === 'reset') return request.socket.resetAndDestroy();

    const forwarded = upstream.forward(request, body).then((reply) => {
      call.status = reply.statusCode;
      return reply;
    });
    if (call.isWrite) writesInFlight.add(forwarded);
    const reply = await forwarded.finally(() => writesInFlight.delete(forwarded));
    if (!call.fault) return relay(reply, response);
    if (call.fault === 'lost reply') response.destroy();
    else response.writeHead(200, { 'Content-Type': 'application/json' }).flushHeaders();
    if (call.fault === '410') {
      // In place of the first event, which a client can then learn only by listing again.
      await once(reply, 'data');
      response.end(`${JSON.stringify({ type: 'ERROR', object: failure(410) })}\n`);
    }
    reply.destroy();
  }

  const server = http.createServer((request, response) => serve(request, response).catch(() => response.destroy()));
  server.keepAliveTimeout = 0;
  server.on('connection', (socket) => isDown && socket.resetAndDestroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const folder = await mkdtemp(join(tmpdir(), 'rollout-proxy-'));
  const kubeconfig = join(folder, 'kubeconfig');
  await writeFile(kubeconfig, kubeconfigFor((server.address() as AddressInfo).port, token));

  return {
    /** Sends a command through the proxy. */
    env: { KUBECONFIG: kubeconfig },
    calls,

    inject(next: Saboteur) {
      saboteur = next;
    },

    /** Resolves to the command's writes, once it has ended and the API server has answered them. */
    async killAtWrite(command, nth: number, applied: boolean): Promise<Call[]> {
      const writes: Call[] = [];
      saboteur = killer(command.child, nth, applied, writes);
      await command.ended;
      await Promise.allSettled(writesInFlight);
      return writes;
    },

    /** Cuts every connection, and resets new ones until `comeBack`. */
    goDown() {
      isDown = true;
      server.closeAllConnections();
    },

    comeBack() {
      isDown = false;
    },

    async close() {
      server.close().closeAllConnections();
      upstream.close();
      await rm(folder, { recursive: true });
    },
  };
}

export const isLock = (name?: string) => name?.startsWith('rollout-lock-') ?? false;

export const isRenewal = ({ method, resource, name }) => method === 'PUT' && (resource === 'leases' || isLock(name));

function describe({ method = 'GET', url = '' }: IncomingMessage): Call {
  const { pathname, searchParams } = new URL(url, 'http://proxy');
  const [resource, name] = pathname.replace(/^\/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/[^/]+\/)?/, '').split('/');
  const isWrite =
    method !== 'GET' &&
    !searchParams.has('dryRun') &&
    !resource.endsWith('reviews') &&
    !isRenewal({ method, resource, name });
  return { method, resource, name, isWatch: searchParams.has('watch'), isWrite };
}

function failure(code: number) {
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, message: `${code} from the fault proxy` };
}

function refuse(response: ServerResponse, code: number, headers = {}) {
  response.writeHead(code, { 'Content-Type': 'application/json', ...headers }).end(JSON.stringify(failure(code)));
}

function kubeconfigFor(port: number, token: string) {
  return JSON.stringify({
    'current-context': 'proxy',
    clusters: [{ name: 'proxy', cluster: { server: `http://127.0.0.1:${port}` } }],
    users: [{ name: 'proxy', user: { token } }],
    contexts: [{ name: 'proxy', context: { cluster: 'proxy', user: 'proxy' } }],
  });
}
