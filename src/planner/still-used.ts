import type { ClusterReader } from '../apply/cluster-reader.js';
import { referencesOf } from '../kube/config-references.js';
import { ignoring } from '../kube/errors.js';
import type { AnyObject, Draft, PodSpec } from '../kube/kinds.js';
import { addressOf, controllerOf, keyOf, nameOf, titleOf } from '../kube/objects.js';
import { isLive } from '../kube/pods.js';
import { valueAt } from '../manifests/manifest.js';
import { CRON_JOBS, podSpecOf } from './images.js';

/** kustomize's hash, a hexadecimal one, or a version as kapp and others append it. */
const GENERATED_NAME = /[-.](?:[bcdfghkmt24-9]{10}|(?=[a-f]*\d)[a-f\d]{6,}|(?:v|ver-)\d+)$/;

const USED_BY_PODS = ['ConfigMap', 'Secret', 'ServiceAccount'];

/**
 * Who will still use each dropped ConfigMap, Secret or service account after the release, by `keyOf`. Generated
 * configuration is the only copy of its version, so a workload's earlier revisions count for it too: `kubectl rollout
 * undo` would need it. `manifests` are the release's own.
 */
export async function usersOf(
  reader: ClusterReader,
  dropped: AnyObject[],
  manifests: Draft[],
): Promise<Map<string, string>> {
  const usable = dropped.filter(({ kind }) => USED_BY_PODS.includes(kind));
  const generated = new Set(usable.filter(isGenerated).map(keyOf));
  const users = new Map<string, string>();
  for (const namespace of new Set(usable.map(({ metadata }) => metadata.namespace))) {
    const { future, past } = await podSourcesIn(reader, namespace, dropped, manifests);
    for (const user of past) for (const key of usedBy(user)) if (generated.has(key)) users.set(key, titleOf(user));
    for (const user of future) for (const key of usedBy(user)) users.set(key, titleOf(user));
  }
  return users;
}

/** What runs pods after the release, and the workloads' revisions and pods as they are before it. */
async function podSourcesIn(
  reader: ClusterReader,
  namespace: string,
  dropped: AnyObject[],
  manifests: Draft[],
): Promise<{ future: Draft[]; past: Draft[] }> {
  const [workloads, cronJobs = [], sets, revisions = [], pods] = await Promise.all([
    reader.workloads(namespace),
    reader.list('CronJob', namespace, CRON_JOBS).catch(ignoring(403)),
    reader.list('ReplicaSet', namespace),
    reader.list('ControllerRevision', namespace).catch(ignoring(403)),
    reader.list('Pod', namespace),
  ]);
  const leaving = new Set(dropped.map(({ metadata }) => metadata.uid));
  const stays = (object: AnyObject): boolean =>
    !leaving.has(object.metadata.uid) && !leaving.has(controllerOf(object)?.uid ?? '');
  for (const set of sets) if (!stays(set)) leaving.add(set.metadata.uid);
  const running = pods.filter((pod) => isLive(pod) && stays(pod));
  const ofWorkloads = new Set([...workloads, ...sets].map(({ metadata }) => metadata.uid));
  const replaced = new Set(manifests.map(keyOf));
  return {
    future: [
      ...running.filter((pod) => !ofWorkloads.has(controllerOf(pod)?.uid ?? '')),
      ...[...workloads, ...cronJobs].filter((each) => stays(each) && !replaced.has(keyOf(each))),
      ...manifests.filter(({ metadata }) => metadata.namespace === namespace),
    ],
    past: [...running, ...[...sets, ...revisions].filter(stays)],
  };
}

function isGenerated(object: AnyObject): boolean {
  return GENERATED_NAME.test(nameOf(object)) || valueAt(object, ['immutable']) === true;
}

/** Pull secrets count here, since the next pod needs them. */
function usedBy(user: Draft): string[] {
  const holders = [valueAt(user, ['spec', 'template']), valueAt(user, ['data', 'spec', 'template']), user];
  const own = holders
    .map((each) => valueAt(each, ['spec']))
    .find((each) => Array.isArray(valueAt(each, ['containers'])));
  const spec = podSpecOf(user) ?? (own as PodSpec | undefined);
  if (!spec) return [];
  const used = [
    ...referencesOf({ spec }),
    ...(spec.imagePullSecrets ?? []).map(({ name = '' }) => ({ kind: 'Secret', name })),
    { kind: 'ServiceAccount', name: spec.serviceAccountName ?? spec.serviceAccount ?? 'default' },
  ];
  return used.map(({ kind, name }) => keyOf(addressOf(kind, user.metadata.namespace, name)));
}
