import type { Client } from '../kube/client.js';
import type { Fence } from '../kube/connection.js';
import { converge } from '../kube/converge.js';
import { ignoring, messageOf } from '../kube/errors.js';
import type { LabelSelector, Labels, Pod, Service, Workload } from '../kube/kinds.js';
import { ISOLATED_LABEL } from '../kube/marks.js';
import { addressOf, annotate, controllerOf, isDeleted, nameOf, titleOf } from '../kube/objects.js';
import { keysOf, matches } from '../kube/selectors.js';
import { edit, type Write } from '../kube/writes.js';
import type { Failure } from '../model/reconciler.js';
import { Refusal, suggest } from '../refusal.js';
import { labelsToRemove } from './drain.js';
import { endpointsOf, selects, slicesOf } from './services.js';

const WORKLOAD_ANNOTATION = 'kube-rollout/isolated-from';
const LABELS_ANNOTATION = 'kube-rollout/removed-labels';
/** The rollback waits for a failed pod to be set aside, but not for long. */
const KEEP_DEADLINE_MS = 5000;

/** What isolating a pod comes to. */
export interface Isolating {
  pod: Pod;
  workload?: Workload;
  services: Service[];
  removed: Labels;
  warnings: string[];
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

export function removeFromServices(
  client: Client,
  { pod, workload, removed }: Isolating,
  { awaited, ...rest }: { timeoutMs: number; awaited: Service[]; fence?: Fence },
): Promise<void> {
  const { name, namespace, uid } = pod.metadata;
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

export async function findPod(client: Client, namespace: string, name: string): Promise<Pod> {
  const pod = await client.get(addressOf('Pod', namespace, name));
  if (pod && !isDeleted(pod)) return pod;
  if (pod) throw new Refusal('PodNotFound', `${titleOf(pod)} is stopping already.`);
  const names = (await client.list('Pod', namespace, { limit: '500' })).map(nameOf);
  throw new Refusal('PodNotFound', `There is no pod "${name}" in namespace "${namespace}". ${suggest(name, names)}`);
}

export async function examine(client: Client, pod: Pod): Promise<Isolating> {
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

/**
 * The labels to take off a pod so that neither a Service nor its workload's selector matches it: an autoscaler goes
 * by that selector too. The keys in `spare` are kept where there is a choice.
 */
function labelsToIsolate(
  labels: Labels,
  services: Service[],
  selector: LabelSelector | undefined,
  spare: string[],
): Labels {
  const keys = labelsToRemove(labels, services, spare);
  const isFree = (removed: string[]): boolean =>
    !matches(selector ?? {}, Object.fromEntries(Object.entries(labels).filter(([key]) => !removed.includes(key))));
  const enough = isFree(keys) ? [] : keysOf(selector ?? {}).filter((key) => isFree([...keys, key]));
  const removed = [...keys, enough.find((key) => !spare.includes(key)) ?? enough[0]];
  return Object.fromEntries(Object.entries(labels).filter(([key]) => removed.includes(key)));
}

/** One write frees it from its owner too, so that a ReplicaSet which is deleted the next moment does not take it along. */
function isolation(pod: Pod, removed: Labels, workload: string | undefined): Write[] {
  return edit(pod, (draft) => {
    const { metadata } = draft;
    const kept = Object.entries(metadata.labels ?? {}).filter(([key]) => !Object.hasOwn(removed, key));
    metadata.labels = { ...Object.fromEntries(kept), [ISOLATED_LABEL]: 'true' };
    metadata.ownerReferences = metadata.ownerReferences?.filter(({ controller }) => !controller);
    annotate(draft, { [WORKLOAD_ANNOTATION]: workload, [LABELS_ANNOTATION]: JSON.stringify(removed) });
  });
}

export function isIsolated({ metadata }: Pod): boolean {
  return metadata.labels?.[ISOLATED_LABEL] !== undefined;
}

/** Such as `deployment/web`. */
export function isolatedFrom({ metadata }: Pod): string | undefined {
  return metadata.annotations?.[WORKLOAD_ANNOTATION];
}
