import { converge } from '../engine/converge.js';
import type { Session } from '../engine/session.js';
import type { Client } from '../kube/client.js';
import type { Fence } from '../kube/connection.js';
import { ignoring, messageOf } from '../kube/errors.js';
import {
  addressOf,
  controllerOf,
  isDeleted,
  type Labels,
  nameOf,
  type Pod,
  type Service,
  titleOf,
  type Workload,
} from '../kube/objects.js';
import { isReady } from '../kube/pods.js';
import { formatSelector, keysOf, matches } from '../kube/selectors.js';
import type { Write } from '../kube/writes.js';
import type { Failure } from '../model/reconciler.js';
import { type Result, reasonFor, result } from '../model/result.js';
import { Refusal, suggest } from '../refusal.js';
import { isIsolated, isolation, labelsToIsolate } from '../services/isolation.js';
import { endpointsOf, selects, slicesOf } from '../services/services.js';

/** The rollback waits for a failed pod to be set aside, but not for long. */
const KEEP_DEADLINE_MS = 5000;

/** What isolating a pod comes to. */
interface Isolating {
  pod: Pod;
  workload?: Workload;
  services: Service[];
  removed: Labels;
  warnings: string[];
}

export async function isolate(
  session: Session,
  order: { pod: string; timeoutMs: number; dryRun: boolean },
): Promise<Result> {
  const { client, namespace, emit, signal } = session;
  const pod = await findPod(client, namespace, order.pod);
  const title = titleOf(pod);
  const next = [`kubectl delete ${title}`];
  if (isIsolated(pod)) return result('unchanged', 'AlreadyIsolated', `${title} is isolated already.`, { next });
  const isolating = await examine(client, pod);
  const { workload, services, removed, warnings } = isolating;
  for (const text of [...warnings, ...(await lastPodWarnings(client, isolating))])
    emit({ type: 'notice', level: 'warning', workload: title, text });
  const holders = [...services, ...(workload ? [workload] : [])].map(titleOf).join(' and ');
  const how = `out of ${holders}, without the labels ${Object.keys(removed).join(', ')}`;
  if (order.dryRun) return result('unchanged', 'DryRun', `Dry run: nothing was changed. ${title} would run on ${how}.`);
  signal.throwIfAborted();
  try {
    await removeFromServices(client, isolating, { timeoutMs: order.timeoutMs, awaited: services });
  } catch (error) {
    const now = await client.get(pod).catch(() => pod);
    if (!now || !isIsolated(now)) throw error;
    return result('failed', reasonFor(error), `${title} is isolated, but ${messageOf(error)}.`, { next });
  }
  const objects = [{ kind: 'Pod', name: nameOf(pod), namespace, action: 'update' as const }];
  return result('succeeded', 'Isolated', `${title} runs on ${how}. Delete it when you are done.`, { next, objects });
}

/** For `--keep-failed`. Returns what to tell the user: nothing here may stop the rollback. */
export async function keepFailedPod(
  client: Client,
  { pod: name, namespace = '' }: Failure,
  fence: Fence,
): Promise<{ kept?: string; text: string }> {
  try {
    const pod = name === undefined ? undefined : await findPod(client, namespace, name);
    if (!pod || controllerOf(pod)?.kind === 'ConfigMap')
      return { text: 'no pod is kept, since none of the new version has failed' };
    await removeFromServices(client, await examine(client, pod), { timeoutMs: KEEP_DEADLINE_MS, awaited: [], fence });
    return {
      kept: name,
      text: `${titleOf(pod)} is kept for debugging. To end it: kubectl delete ${titleOf(pod)} -n ${namespace}`,
    };
  } catch (error) {
    return { text: `no pod is kept: ${messageOf(error)}` };
  }
}

function removeFromServices(
  client: Client,
  { pod, workload, removed }: Isolating,
  options: { timeoutMs: number; awaited: Service[]; fence?: Fence },
): Promise<void> {
  const { name, namespace, uid } = pod.metadata;
  const { awaited, ...rest } = options;
  return converge(client, {
    watchSpecs: [
      { kind: 'Pod', namespace, name },
      ...(awaited.length > 0 ? [slicesOf(awaited.map(nameOf), namespace)] : []),
    ],
    decide: ({ Pod: [live] = [], EndpointSlice = [] }): Write[] | undefined => {
      if (live?.metadata.uid !== uid || isDeleted(live))
        throw new Refusal('PodNotFound', `${titleOf(pod)} was deleted meanwhile.`);
      if (!isIsolated(live)) return isolation(live, removed, workload && titleOf(workload));
      return awaited.some((service) => endpointsOf(service, EndpointSlice).has(uid)) ? [] : undefined;
    },
    stuck: 'it did not leave its Services',
    ...rest,
  });
}

async function findPod(client: Client, namespace: string, name: string): Promise<Pod> {
  const pod = await client.get(addressOf('Pod', namespace, name));
  if (pod && !isDeleted(pod)) return pod;
  if (pod) throw new Refusal('PodNotFound', `${titleOf(pod)} is stopping already.`);
  const names = (await client.list('Pod', namespace, { limit: '500' })).map(nameOf);
  throw new Refusal('PodNotFound', `There is no pod "${name}" in namespace "${namespace}". ${suggest(name, names)}`);
}

async function examine(client: Client, pod: Pod): Promise<Isolating> {
  const { namespace, labels = {} } = pod.metadata;
  const [all, policies = [], workload] = await Promise.all([
    client.list('Service', namespace),
    client.list('NetworkPolicy', namespace).catch(ignoring(403)),
    workloadOf(client, pod),
  ]);
  const services = all.filter((service) => selects(service, labels));
  if (services.length === 0 && !workload)
    throw new Refusal('NotIsolable', `${titleOf(pod)} is in no Service, and has no controller.`);
  const guarding = policies.filter(({ spec }) => matches(spec.podSelector ?? {}, labels));
  const removed = labelsToIsolate(
    labels,
    all,
    workload?.spec.selector,
    guarding.flatMap(({ spec }) => keysOf(spec.podSelector ?? {})),
  );
  const left = Object.fromEntries(Object.entries(labels).filter(([key]) => !Object.hasOwn(removed, key)));
  if (workload?.kind === 'DaemonSet' && matches(workload.spec.selector, left))
    throw new Refusal('NotIsolable', `${titleOf(workload)} would select ${titleOf(pod)} whichever label it lost.`);
  const lifted = guarding.filter(({ spec }) => !matches(spec.podSelector ?? {}, left)).map(titleOf);
  const holdsPort = pod.spec.containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort));
  const warnings = [
    ...(lifted.length > 0 ? [`${lifted.join(' and ')} will no longer apply to it`] : []),
    ...(holdsPort ? ['it keeps a port of its node, so its replacement cannot start there'] : []),
  ];
  return { pod, workload, services, removed, warnings };
}

/** A candidate's ReplicaSet is not its Deployment's yet, so the workload is found by its selector. */
async function workloadOf(client: Client, pod: Pod): Promise<Workload | undefined> {
  const owner = controllerOf(pod);
  if (!owner) return undefined;
  const kind = ({ ReplicaSet: 'Deployment', DaemonSet: 'DaemonSet' } as const)[owner.kind];
  const all: Workload[] = kind ? await client.list(kind, pod.metadata.namespace) : [];
  const selecting = all.filter(({ spec }) => matches(spec.selector, pod.metadata.labels));
  const found =
    selecting.find((each) => [owner.name, owner.name.replace(/-[^-]+$/, '')].includes(nameOf(each))) ?? selecting[0];
  if (found) return found;
  const cause =
    owner.kind === 'StatefulSet'
      ? 'its replacement would need its name and its volumes'
      : 'only pods of Deployments and DaemonSets can leave theirs';
  throw new Refusal(
    'NotIsolable',
    `${titleOf(pod)} belongs to ${titleOf(addressOf(owner.kind, '', owner.name))}, and ${cause}.`,
  );
}

async function lastPodWarnings(client: Client, { pod, services }: Isolating): Promise<string[]> {
  const warnings = services.map(async (service) => {
    const labelSelector = formatSelector({ matchLabels: service.spec.selector });
    const ready = (await client.list('Pod', pod.metadata.namespace, { labelSelector })).filter(isReady).map(nameOf);
    return ready.join() === nameOf(pod)
      ? [`it is the only ready pod of ${titleOf(service)}, which has none until another is ready`]
      : [];
  });
  return (await Promise.all(warnings)).flat();
}
