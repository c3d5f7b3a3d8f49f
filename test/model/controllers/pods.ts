import { availableAt, controlledBy, controllerOf, isActive, isReady, matches } from '../objects.js';

const RETRY_MS = 1000;

/** A controller's pods, once it has let go of those that its selector has lost, and adopted the orphans that it matches. */
export function claimPods({ store, syncAt }, owner) {
  const { uid, namespace } = owner.metadata;
  for (const pod of store.list('Pod', namespace).filter(isActive)) {
    const controller = controllerOf(pod);
    if ((controller && controller.uid !== uid) || matches(pod, owner.spec.selector) === Boolean(controller)) continue;
    store.update(pod, ({ metadata }) => {
      const others = (metadata.ownerReferences ?? []).filter((each) => each.uid !== uid);
      metadata.ownerReferences = controller ? others : [...others, ...controlledBy(owner)];
    });
  }
  const pods = store.ownedBy(owner, 'Pod');
  if (owner.spec.minReadySeconds) for (const pod of pods.filter(isReady)) syncAt(availableAt(pod, owner));
  return pods;
}

/** Returns the API server's words if it refuses the pod. The controller then tries again. */
export function createPod({ store, syncAt }, owner, template, { name, labels, spec } = {}) {
  const { namespace } = owner.metadata;
  const metadata = {
    ...template.metadata,
    ...{ name, generateName: `${owner.metadata.name}-`, namespace, ownerReferences: controlledBy(owner) },
    labels: { ...template.metadata?.labels, ...labels },
  };
  try {
    store.create({ kind: 'Pod', metadata, spec: { ...template.spec, ...spec } });
  } catch (error) {
    if (!error.status) throw error;
    syncAt(Date.now() + RETRY_MS);
    return error.message;
  }
}
