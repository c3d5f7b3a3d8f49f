// Freezes releases under way, as a built command leaves them in the test cluster. A fixture that exists is kept.
//   npx tsx test/stored/capture.ts PATH/dist/rollout.js test/fixtures/format-1 [NAME...]
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { hostname, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import pRetry from 'p-retry';
import { connectCluster, startCluster } from '../cluster/index.js';
import { asList, awkward } from '../support/manifests.js';
import { NAMESPACES, type Release, releases } from './releases.js';

const [bin, folder, ...names] = process.argv.slice(2);
if (!folder) throw new Error('Give the path of a built rollout.js, and the folder for the fixtures.');

const WORKLOADS = 'deployments,statefulsets,daemonsets';
const KINDS = `${WORKLOADS},replicasets,controllerrevisions,pods,services,httproutes,configmaps,secrets,leases`;

const { handle, stop } = await startCluster();
const cluster = connectCluster(handle);

function start(program: string, args: string[], input: object[] = [], cwd?: string) {
  const call = promisify(execFile)(program, args, { env: cluster.env, cwd, maxBuffer: 2 ** 26 });
  call.child.stdin.on('error', () => undefined).end(asList(input));
  return call;
}

const kubectl = async (line: string, input?: object[]) => (await start('kubectl', line.split(' '), input)).stdout;

async function list(kinds: string) {
  const lists = NAMESPACES.map((each) => kubectl(`get ${kinds} -n ${each} -o json --show-managed-fields`));
  return (await Promise.all(lists)).flatMap((text) => JSON.parse(text).items);
}

async function release({ command, manifests, files = {}, isKilled }: Release, cwd: string) {
  for (const [name, content] of Object.entries(files)) await writeFile(join(cwd, name), JSON.stringify(content));
  const [verb, ...words] = command.split(' ');
  const args = [verb, '--id', 'stored', '-m', awkward(command), '--settle', '0', ...words, '-o', 'json'];
  if (verb !== 'rolling') args.push('--drain', '0');
  if (manifests) args.push('-f', '-');
  if (!manifests?.some(({ metadata }) => metadata.namespace)) args.push('-n', NAMESPACES[0]);
  const call = start(process.execPath, [resolve(bin), ...args], manifests, cwd);
  if (isKilled) {
    await Promise.race([call, pRetry(requireVerifying, { retries: 120, factor: 1 })]);
    call.child.kill('SIGKILL');
    await call.catch(() => undefined);
  } else if (JSON.parse((await call).stdout).outcome !== 'paused') throw new Error(`${command} did not pause`);
  return call.child.pid;
}

async function requireVerifying() {
  const states = (await list('configmaps')).map(({ data }) => JSON.parse(data['release.json'] ?? '{}'));
  if (!states.some(({ plan, place }) => plan?.[place]?.kind === 'verify')) throw new Error('It does not verify');
}

/** A ReplicaSet makes its pods again. A StatefulSet or a DaemonSet could not, since its pods differ. */
function isKept({ kind, metadata }) {
  if (metadata.deletionTimestamp || metadata.name === 'kube-root-ca.crt') return false;
  return kind !== 'Pod' || ['StatefulSet', 'DaemonSet'].includes(metadata.ownerReferences?.[0].kind);
}

function withoutServerFields({ status, ...object }) {
  const { resourceVersion, creationTimestamp, generation, managedFields, ...metadata } = object.metadata;
  if (object.kind !== 'Pod') metadata.managedFields = managedFields?.filter((each) => each.subresource !== 'status');
  if (object.kind === 'Service') for (const key of ['clusterIP', 'clusterIPs']) delete object.spec[key];
  return {
    ...object,
    metadata,
    ...(status?.currentRevision && { status: { currentRevision: status.currentRevision } }),
  };
}

async function capture(wanted: Release) {
  for (const namespace of NAMESPACES) await kubectl(`create namespace ${namespace}`);
  const cwd = await mkdtemp(join(tmpdir(), 'rollout-capture-'));
  try {
    for (const object of wanted.before)
      await kubectl(`apply -n ${object.metadata.namespace ?? NAMESPACES[0]} -f -`, [object]);
    for (const { kind, metadata } of await list(WORKLOADS))
      await kubectl(`rollout status ${kind}/${metadata.name} -n ${metadata.namespace} --timeout 3m`);
    const pid = await release(wanted, cwd);
    const items = (await list(KINDS)).filter(isKept).map(withoutServerFields);
    const { command, before, manifests } = wanted;
    const text = JSON.stringify({ command, before, manifests, nodes: cluster.nodes, items });
    return text.replaceAll(`${hostname()}/${pid}/`, 'pipeline/1/');
  } finally {
    await rm(cwd, { recursive: true });
    await kubectl(`delete namespace ${NAMESPACES.join(' ')}`);
  }
}

try {
  const version = (await start(process.execPath, [bin, '--version'])).stdout.trim();
  await cluster.gateway();
  for (const name of names.length > 0 ? names : Object.keys(releases)) {
    const file = join(folder, `${name}@${version}.json`);
    if (existsSync(file)) continue;
    await writeFile(file, await capture(releases[name]));
    await start('npx', ['biome', 'format', '--write', file]);
    console.log(`Wrote ${file}`);
  }
} finally {
  await stop();
}
