import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

const KINDS = 'deployments,replicasets,pods,services,configmaps,secrets';
const LONGEST_WAIT_MS = 90_000;
const CANNOT_START = /CrashLoop|ImagePull|ConfigError/;

export const titleOf = ({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`;
export const isLive = ({ metadata }) => !metadata.deletionTimestamp;
export const tagOf = (podSpec) => podSpec.containers[0].image.split(':')[1];
export const isReady = ({ status }) =>
  status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;

export const isCopy = ({ metadata }) => metadata.labels?.['kube-rollout/copy'] !== undefined;
export const isCandidate = ({ kind, metadata }) =>
  kind === 'ReplicaSet' && !metadata.ownerReferences?.some((owner) => owner.controller && owner.kind === 'Deployment');
export const isOurs = (object) =>
  object.metadata.name.startsWith('rollout-') ||
  object.metadata.labels?.status === 'pending-upgrade' ||
  object.metadata.labels?.['kube-rollout/release'] !== undefined ||
  isCandidate(object) ||
  isCopy(object);

/** The title of the ConfigMap or Secret that such a pod reads. */
export function configurationIn(podSpec) {
  const [source] = podSpec.containers[0].envFrom ?? [];
  return source && (source.secretRef ? `secret/${source.secretRef.name}` : `configmap/${source.configMapRef.name}`);
}

/** The namespace at one moment. */
export async function takeSnapshot(app) {
  const { items } = await app.get(KINDS);
  const all = (kind: string) => items.filter((item) => item.kind === kind);
  const find = (title: string) => items.find((item) => titleOf(item) === title);
  const deployment = find('deployment/web');
  const { replicas, updatedReplicas, readyReplicas } = deployment.status;
  const isHeld = items.some(({ metadata }) => metadata.annotations?.['kube-rollout/held']);
  const pods = all('Pod').filter(isLive);
  return {
    ...{ items, all, find, deployment, pods },
    isUnderWay: isHeld || all('ConfigMap').some(({ data }) => data?.['release.json']),
    isRolledOut: [replicas, updatedReplicas, readyReplicas].every((count) => count === deployment.spec.replicas),
    /** The value of the setting in a ConfigMap or Secret. */
    settingIn(title: string) {
      const object = find(title);
      return object?.kind === 'Secret' ? atob(object.data.SETTING) : object?.data.SETTING;
    },
    podsBehind: ({ spec }) =>
      pods.filter(({ metadata }) =>
        Object.entries(spec.selector).every(([key, value]) => metadata.labels[key] === value),
      ),
  };
}

export type Snapshot = Awaited<ReturnType<typeof takeSnapshot>>;

/** What Kubernetes' own controllers are still working on. */
function inMotion({ items, all }: Snapshot) {
  const isStuck = ({ status }) =>
    status.conditions?.some(({ reason }) => reason === 'Unschedulable') ||
    status.containerStatuses?.some(
      ({ restartCount, state }) => restartCount > 0 || CANNOT_START.test(state.waiting?.reason),
    );
  const isOrphan = ({ metadata }) =>
    metadata.ownerReferences?.every(({ uid }) => !items.some((owner) => owner.metadata.uid === uid));
  const isUnseen = ({ metadata, status }) => status.observedGeneration !== metadata.generation;
  const isScaling = ({ spec, status }) => spec.replicas !== status.replicas && !status.conditions?.length;
  return [
    ...items.filter((item) => !isLive(item) || isOrphan(item)),
    ...all('Pod').filter((pod) => !isReady(pod) && !isStuck(pod)),
    ...all('ReplicaSet').filter((set) => isUnseen(set) || isScaling(set)),
    ...all('Deployment').filter(isUnseen),
  ].map(titleOf);
}

/** Waits until two looks in a row show the same pods, and nothing on its way. */
export async function snapshotAtRest(app) {
  const deadline = Date.now() + LONGEST_WAIT_MS;
  let previous: string[] | undefined;
  for (;;) {
    const snapshot = await takeSnapshot(app);
    const moving = inMotion(snapshot);
    const look =
      moving.length === 0 ? [...snapshot.pods.map(titleOf), snapshot.deployment.metadata.resourceVersion] : undefined;
    if (look && isDeepStrictEqual(look, previous)) return snapshot;
    if (Date.now() > deadline) throw new Error(`The namespace does not come to rest: ${moving.join(', ')}`);
    previous = look;
    await sleep(look ? 300 : 1000);
  }
}
