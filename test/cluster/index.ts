import { delimiter, join } from 'node:path';
import { type Api, apiOf } from './api.js';
import { type AuditEntry, followAuditLog } from './audit-log.js';
import { type GATEWAY, startGateway } from './gateway.js';
import type { ClusterHandle, Provider, StartedCluster } from './provider.js';
import { restartApiServer } from './restart.js';
import { run } from './run.js';
import { startTraffic, type Traffic, type TrafficOptions } from './traffic.js';

export type { AuditEntry } from './audit-log.js';
export type { ClusterHandle, StartedCluster } from './provider.js';
export type { Traffic, TrafficOptions, TrafficReport } from './traffic.js';

export interface TestCluster {
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
  nodes: [string, string];
  /** For child processes: kubectl and helm are on its PATH, and reach this cluster and no other. */
  env: NodeJS.ProcessEnv;
  /** Put first on the PATH, it makes `helm` Helm 3. */
  helm3Directory: string;
  /** One request as the administrator. Rejects unless it succeeds. */
  api: Api;
  /** Makes `name` pullable, as a web.sh steered by `variables`, and resolves to its digest. */
  publishImage(name: string, variables?: Record<string, string | number>): Promise<string>;
  /** Installs the Gateway API and starts a gateway, unless that is done. Resolves to a route's `parentRef`. */
  gateway(): Promise<typeof GATEWAY>;
  /** Resolves once the Service or the route answers and requests are being counted. */
  startTraffic(options: TrafficOptions): Promise<Traffic>;
  /** Kills the API server, and resolves when it is back and new Services work again. */
  restartApiServer(): Promise<void>;
  /** Every request since `connectCluster`, except those of the cluster's own components. */
  auditLog(namespace?: string): Promise<AuditEntry[]>;
}

// In order of preference. Loaded on demand, because testcontainers is slow to import.
const providers: Record<string, () => Promise<Provider>> = {
  lab: async () => (await import('./lab.js')).lab,
  kind: async () => (await import('./kind.js')).kind,
};

/** Starts the provider that ROLLOUT_TEST_CLUSTER names, or else the first that this machine can run. */
export async function startCluster(options: { isSecond?: boolean } = {}): Promise<StartedCluster> {
  const wanted = process.env.ROLLOUT_TEST_CLUSTER;
  const candidates = Object.entries(providers).filter(([name]) => !wanted || name === wanted);
  if (candidates.length === 0) {
    throw new Error(`ROLLOUT_TEST_CLUSTER must be ${Object.keys(providers).join(' or ')}, not "${wanted}"`);
  }
  const obstacles: string[] = [];
  for (const [name, load] of candidates) {
    const provider = await load();
    const obstacle = await provider.obstacle();
    if (!obstacle) return provider.start(options);
    obstacles.push(`  ${name}: ${obstacle}`);
  }
  throw new Error(['No test cluster can run on this machine (see docs/contributing.md):', ...obstacles].join('\n'));
}

export function connectCluster(handle: ClusterHandle): TestCluster {
  const { kubeconfig, nodes, commands, helm3Directory } = handle;
  const env = environmentFor(handle);
  const api = apiOf(kubeconfig);
  let gateway: Promise<typeof GATEWAY> | undefined;
  return {
    kubeconfig,
    nodes,
    env,
    helm3Directory,
    api,
    publishImage: (name, variables = {}) =>
      run([...commands.publishImage, name, ...Object.entries(variables).map(([key, value]) => `${key}=${value}`)]),
    gateway() {
      gateway ??= startGateway(commands.startGateway, env, api);
      return gateway;
    },
    startTraffic: (options) => startTraffic(handle, api, options),
    restartApiServer: () => restartApiServer(handle, api, env),
    auditLog: followAuditLog(handle.auditLogFile),
  };
}

/** Variables that win over KUBECONFIG, or stand in for it, and so could lead to somebody's real cluster; and a CI runner's. */
const LEADS_ELSEWHERE = /^(HELM_(KUBE|NAMESPACE|DRIVER)|KUBERNETES_|GITHUB_|CI$)/;

function environmentFor({ kubeconfig, directory, toolsDirectory }: ClusterHandle): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !LEADS_ELSEWHERE.test(name))),
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(directory, 'kubectl-cache'),
    NODE_EXTRA_CA_CERTS: undefined, // With it, Node reads every authority that it trusts at each start.
    ...{ GOGC: 'off', GOMAXPROCS: '1' }, // kubectl and helm then start for two thirds of the processor time.
    KUBERC: 'off', // The user's kubectl preferences could change what a test's command does.
    PATH: [toolsDirectory, process.env.PATH].filter(Boolean).join(delimiter),
  };
}
