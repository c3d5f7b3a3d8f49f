import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isIPv4 } from 'node:net';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import type { Api } from './api.js';
import { GATEWAY_PORT } from './gateway.js';
import type { ClusterHandle } from './provider.js';

const LONGEST_RUN_SECONDS = 300;

/** A Service, or the host name of a route on the gateway. */
type Destination = { namespace: string; service: string; port?: number } | { host: string; port?: number };

export type TrafficOptions = Destination & {
  path?: string;
  headers?: Record<string, string>;
  /** Requests a second. */
  rate?: number;
  /** Reuse connections, where the default is a new one for each request. */
  keepAlive?: boolean;
  /** Call `/lab.Web/Version` of an image with `WITH=grpc`, all on one connection. */
  grpc?: boolean;
};

export interface TrafficReport {
  sent: number;
  failed: number;
  /** When each request that failed was sent, as `Date.now()`. */
  failedAt: number[];
  /** Failures by kind, such as `ECONNREFUSED`, `timeout` or `HTTP 500`. */
  errors: Record<string, number>;
  /** Answers by version, with the times (as `Date.now()`) at which the first and the last were asked for. */
  versions: Record<string, { count: number; first: number; last: number }>;
  /** The longest wait for an answer. */
  slowestMs: number;
}

export interface Traffic {
  /** Waits for the requests in flight. A second call gives the same report. */
  stop(): Promise<TrafficReport>;
}

async function locate(destination: Destination, { gatewayAddress }: ClusterHandle, api: Api) {
  if ('host' in destination) {
    const { host, port = GATEWAY_PORT } = destination;
    // Until it has the route and its endpoints, the gateway answers by itself.
    const flags = [`--header=Host:${host}`, '--await-success'];
    return { title: host, origin: `http://${gatewayAddress}:${port}`, flags };
  }
  const { namespace, service, port = 80 } = destination;
  const title = `service ${namespace}/${service}`;
  const address = (await api('GET', `/api/v1/namespaces/${namespace}/services/${service}`)).spec.clusterIP ?? '';
  if (!isIPv4(address)) throw new Error(`${title} has no cluster IP to send traffic to`);
  return { title, origin: `http://${address}:${port}`, flags: [] };
}

export async function startTraffic(handle: ClusterHandle, api: Api, options: TrafficOptions): Promise<Traffic> {
  const { grpc, path = grpc ? '/lab.Web/Version' : '/', headers = {}, rate = 200, keepAlive = false } = options;
  const { title, origin, flags } = await locate(options, handle, api);
  const [program, ...programArgs] = handle.commands.sendTraffic;
  const generator = spawn(
    program,
    [
      ...programArgs,
      origin + path,
      ...flags,
      ...Object.entries(headers).map(([name, value]) => `--header=${name}:${value}`),
      `--rate=${rate}`,
      `--seconds=${LONGEST_RUN_SECONDS}`,
      '--until-stdin-ends',
      ...(keepAlive ? ['--keep-alive'] : []),
      ...(grpc ? ['--grpc'] : []),
    ],
    { env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined } },
  );
  const lines = createInterface(generator.stdout)[Symbol.asyncIterator]();
  const complaints = text(generator.stderr);
  await once(generator, 'spawn');

  async function nextLine(): Promise<string> {
    const { done, value } = await lines.next();
    if (done) throw new Error(`traffic to ${title} failed: ${(await complaints).trim()}`);
    return value;
  }

  await nextLine(); // "counting"
  let report: Promise<TrafficReport> | undefined;
  return {
    stop() {
      generator.stdin.destroy();
      report ??= nextLine().then(JSON.parse);
      return report;
    },
  };
}
