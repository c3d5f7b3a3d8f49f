import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { sharedPath } from '../cluster/third-party.js';

export const PUBLIC_MANIFESTS = sharedPath('manifests');
export const PODINFO = sharedPath('podinfo');

export const podSpecsOf = (items) => items.flatMap(({ spec }) => spec?.template?.spec ?? []);

export const objectsIn = (text: string) =>
  parseAllDocuments(text, { version: '1.1' }).flatMap((one) => one.toJS() ?? []);

/** Takes away the commands and probes that only the real images answer. */
export function fitToStandIns(pod) {
  pod.terminationGracePeriodSeconds = 1;
  for (const container of [...(pod.initContainers ?? []), ...pod.containers]) {
    for (const key of ['command', 'args', 'lifecycle', 'livenessProbe', 'readinessProbe', 'resources'])
      delete container[key];
    container.image = container.image.replace(/@.*/, '');
    const port = container.ports?.[0].containerPort;
    if (pod.initContainers?.includes(container)) container.command = ['true'];
    else if (port) container.readinessProbe = { tcpSocket: { port }, periodSeconds: 1, timeoutSeconds: 10 };
    else container.env = [...(container.env ?? []), { name: 'MODE', value: 'pause' }];
  }
}

/** A copy of an application that the test cluster can run: one replica of each workload, and stand-ins for its images. */
export async function standInFor(app, name: string) {
  const folder = join(PUBLIC_MANIFESTS, name);
  const texts = await Promise.all((await readdir(folder)).map((file) => readFile(join(folder, file), 'utf8')));
  const items = texts.flatMap(objectsIn);
  for (const { spec } of items) if (spec?.replicas) spec.replicas = 1;
  for (const pod of podSpecsOf(items)) fitToStandIns(pod);
  await publish(
    app,
    podSpecsOf(items).flatMap((pod) => [...(pod.initContainers ?? []), ...pod.containers]),
  );
  return items;
}

/** A volume for this claim, since the test cluster has no provisioner. It is named as the namespace is. */
export const volumeFor = (namespace: string, claim: string) => ({
  ...{ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: namespace } },
  spec: {
    ...{ accessModes: ['ReadWriteOnce'], capacity: { storage: '1Gi' } },
    hostPath: { path: '/tmp/rollout-test-volume', type: 'DirectoryOrCreate' },
    claimRef: { namespace, name: claim },
  },
});

/** The same with this tag on every image but those of init containers. */
export async function atVersion(app, items, tag: string) {
  const next = structuredClone(items);
  const containers = podSpecsOf(next).flatMap((pod) => pod.containers);
  for (const container of containers) container.image = container.image.replace(/:[^:]+$/, `:${tag}`);
  await publish(app, containers);
  return next;
}

async function publish({ cluster }, containers) {
  for (const image of new Set(containers.map(({ image }) => image))) {
    const ports = containers.filter((each) => each.image === image).flatMap(({ ports = [] }) => ports);
    await cluster.publishImage(image, { PORT: ports.map(({ containerPort }) => containerPort).join(' ') || 80 });
  }
}
