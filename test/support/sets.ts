import { webDeployment } from './manifests.js';

type Options = Parameters<typeof webDeployment>[0];

/** The web server of `webDeployment`, as a StatefulSet. */
export function webStatefulSet(options: Options = {}) {
  const deployment = webDeployment(options);
  return { ...deployment, kind: 'StatefulSet', spec: { serviceName: deployment.metadata.name, ...deployment.spec } };
}

/** The same on every node. It takes no `replicas`. */
export function webDaemonSet(options: Options = {}) {
  const deployment = webDeployment(options);
  const { replicas: _, ...spec } = deployment.spec;
  return { ...deployment, kind: 'DaemonSet', spec };
}

/** Waits until every pod of `statefulset/NAME` or `daemonset/NAME` is available and has its template. */
export function setRolledOut(app, title: string) {
  const isRolledOut = async () => {
    const { kind, metadata, spec, status = {} } = await app.get(title);
    const [wanted, ...counts] =
      kind === 'StatefulSet'
        ? [spec.replicas, status.replicas, status.updatedReplicas, status.availableReplicas]
        : [status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable];
    return status.observedGeneration === metadata.generation && counts.every((count = 0) => count === wanted);
  };
  return app.eventually(isRolledOut).toBe(true);
}

/** Applies a StatefulSet or DaemonSet and any other objects, and waits for the pods. */
export async function deploySet(app, set: { kind: string; metadata: { name: string } }, ...others: object[]) {
  await app.apply(...others, set);
  await setRolledOut(app, `${set.kind.toLowerCase()}/${set.metadata.name}`);
}

/** Each pod's tag, in the order of the pods' names. */
export async function tagsOf(app) {
  return (await app.pods()).map(({ image }) => image.split(':').at(-1));
}

/** Takes what `app.statesDuring('pods', …)` resolves to. */
export function fewestReady(states) {
  const isReady = ({ metadata, status }) =>
    !metadata.deletionTimestamp && status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  return Math.min(...states.map((pods) => pods.filter(isReady).length));
}

export async function podUids(app) {
  return (await app.get('pods', '-l', 'app=web')).items.map(({ metadata }) => metadata.uid);
}
