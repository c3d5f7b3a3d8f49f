import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { GenericContainer, getContainerRuntimeClient, Network, type StartedTestContainer } from 'testcontainers';
import { parse, stringify } from 'yaml';
import { NodeContainer } from './kind/node-container.js';
import type { ClusterHandle, CommandLine, Provider } from './provider.js';
import { run, succeeds } from './run.js';

const API_PORT = 6443;
const REGISTRY_HOSTS = '/etc/containerd/certs.d';

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const commonFiles = [{ source: source('common'), target: '/test-cluster', mode: 0o755 }];
const inside = (container: StartedTestContainer, ...command: string[]): CommandLine => [
  'docker',
  'exec',
  container.getId(),
  ...command,
];

/** Two kind nodes, a registry and a toolbox, all started by testcontainers. */
export const kind: Provider = {
  async obstacle() {
    if (!(await getContainerRuntimeClient().catch(() => undefined))) return 'needs a running Docker engine';
    if (!(await succeeds(['docker', '--version']))) return 'needs docker on the PATH';
    if (!(await succeeds(['kubectl', 'version', '--client']))) return 'needs kubectl on the PATH';
    if (!(await succeeds(['helm', 'version']))) return 'needs helm on the PATH';
    if (!process.env.HELM3_DIR) return 'needs HELM3_DIR, a folder with a helm of version 3';
    return undefined;
  },

  async start() {
    const cleanUps: CleanUp[] = [];
    async function stop() {
      for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
    }
    try {
      return { handle: await createCluster(cleanUps), stop };
    } catch (error) {
      await stop().catch(console.error);
      throw error;
    }
  },
};

type CleanUp = () => Promise<unknown>;

async function createCluster(cleanUps: CleanUp[]): Promise<ClusterHandle> {
  async function start<Started extends { stop: CleanUp }>(resource: { start(): Promise<Started> }) {
    const started = await resource.start();
    cleanUps.push(() => started.stop());
    return started;
  }

  const directory = await mkdtemp(join(tmpdir(), 'rollout-kind-'));
  cleanUps.push(() => rm(directory, { recursive: true, force: true }));
  // Made here, since the API server would make it readable by root alone.
  const auditLogFile = join(directory, 'audit/audit.jsonl');
  await mkdir(join(directory, 'audit'));
  await writeFile(auditLogFile, '');
  await mkdir(join(directory, 'hosts'));
  const registryHosts = { source: join(directory, 'hosts'), target: REGISTRY_HOSTS };

  const network = await start(new Network());
  await start(new GenericContainer('registry:2').withNetwork(network).withHostname('registry'));

  const node = (name: string) =>
    new NodeContainer(name)
      .withNetwork(network)
      .withBindMounts([
        registryHosts,
        { source: join(directory, 'audit'), target: '/audit' },
        { source: '/lib/modules', target: '/lib/modules', mode: 'ro' },
      ])
      .withCopyDirectoriesToContainer(commonFiles)
      .withCopyFilesToContainer([
        { source: source('kind/kubeadm.yaml'), target: '/kind/test-kubeadm.yaml' },
        { source: source('kind/set-up-node.sh'), target: '/kind/set-up-node.sh' },
        { source: source('kind/start-gateway.sh'), target: '/kind/start-gateway.sh' },
      ]);
  const node1 = await start(node('node1').withExposedPorts(API_PORT));
  // The containers write there as root, so only they can empty it.
  cleanUps.push(() => run(inside(node1, 'find', REGISTRY_HOSTS, '-mindepth', '1', '-delete')));
  const node2 = await start(node('node2'));
  await run(inside(node1, 'bash', '/kind/set-up-node.sh', 'init'));
  await run(inside(node2, 'bash', '/kind/set-up-node.sh', 'join'));

  // It shares node1's network, where kube-proxy's rules lead to the Services.
  const toolbox = await start(
    (await GenericContainer.fromDockerfile(source('kind')).build())
      .withNetworkMode(`container:${node1.getId()}`)
      .withBindMounts([registryHosts])
      .withCopyDirectoriesToContainer(commonFiles)
      .withEnvironment({ REGISTRY: 'registry:5000', REGISTRY_HOSTS, IMAGE_DIR: '/var/tmp/images' }),
  );
  await run(inside(toolbox, '/test-cluster/images.sh', 'stock'));

  const kubeconfig = join(directory, 'kubeconfig');
  await exportKubeconfig(node1, kubeconfig);
  await run([
    'kubectl',
    '--kubeconfig',
    kubeconfig,
    'wait',
    'node/node1',
    'node/node2',
    '--for=condition=Ready',
    '--timeout=3m',
  ]);

  return {
    provider: 'kind',
    directory,
    kubeconfig,
    nodes: ['node1', 'node2'],
    auditLogFile,
    helm3Directory: String(process.env.HELM3_DIR),
    gatewayAddress: '127.0.0.1',
    commands: {
      startGateway: inside(node1, 'bash', '/kind/start-gateway.sh'),
      publishImage: inside(toolbox, '/test-cluster/images.sh', 'publish'),
      sendTraffic: ['docker', 'exec', '--interactive', toolbox.getId(), 'node', '/test-cluster/traffic.mjs'],
      killApiServer: inside(node1, 'sh', '-c', 'crictl stop --timeout 0 $(crictl ps --quiet --name kube-apiserver)'),
    },
  };
}

async function exportKubeconfig(controlPlane: StartedTestContainer, path: string): Promise<void> {
  const config = parse(await run(inside(controlPlane, 'cat', '/etc/kubernetes/admin.conf')));
  config.clusters[0].cluster.server = `https://127.0.0.1:${controlPlane.getMappedPort(API_PORT)}`;
  await writeFile(path, stringify(config), { mode: 0o600 });
}
