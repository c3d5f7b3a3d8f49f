import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isIPv4 } from 'node:net';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import type { CommandLine } from './provider.js';
import { run } from './run.js';

const LONGEST_RUN_SECONDS = 300;

export interface TrafficOptions {
  namespace: string;
  service: string;
  port?: number;
  /** Requests a second. */
  rate?: number;
  /** Reuse connections, where the default is a new one for each request. */
  keepAlive?: boolean;
}

export interface TrafficReport {
  sent: number;
  failed: number;
  /** Failures by kind, such as `ECONNREFUSED`, `timeout` or `HTTP 500`. */
  errors: Record<string, number>;
  /** Answers by version, with the times (as `Date.now()`) at which the first and the last were asked for. */
  versions: Record<string, { count: number; first: number; last: number }>;
}

export interface Traffic {
  /** Waits for the requests in flight. A second call gives the same report. */
  stop(): Promise<TrafficReport>;
}

export async function startTraffic(
  [program, ...programArgs]: CommandLine,
  env: NodeJS.ProcessEnv,
  { namespace, service, port = 80, rate = 200, keepAlive = false }: TrafficOptions,
): Promise<Traffic> {
  const address = await run(
    ['kubectl', 'get', 'service', service, '-n', namespace, '-o', 'jsonpath={.spec.clusterIP}'],
    env,
  );
  if (!isIPv4(address)) throw new Error(`service ${namespace}/${service} has no cluster IP to send traffic to`);

  const generator = spawn(program, [
    ...programArgs,
    `http://${address}:${port}/`,
    `--rate=${rate}`,
    `--seconds=${LONGEST_RUN_SECONDS}`,
    '--until-stdin-ends',
    ...(keepAlive ? ['--keep-alive'] : []),
  ]);
  const lines = createInterface(generator.stdout)[Symbol.asyncIterator]();
  const complaints = text(generator.stderr);
  await once(generator, 'spawn');

  async function nextLine(): Promise<string> {
    const { done, value } = await lines.next();
    if (done) throw new Error(`traffic to service ${namespace}/${service} failed: ${(await complaints).trim()}`);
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
