import {
  controlledBy,
  hasEnded,
  isAvailable,
  isReady,
  isStopping,
  nameOf,
  REVISION_HASH,
  withoutZeros,
} from '../objects.js';
import { claimPods, createPod } from './pods.js';
import { newestRevision, trimHistory } from './revisions.js';

const ordinalOf = (pod) => Number(nameOf(pod).split('-').at(-1));
const revisionOf = (pod) => pod.metadata.labels[REVISION_HASH];

export const statefulSets = {
  watches: ['StatefulSet', 'Pod'],
  sync(context) {
    for (const set of context.store.list('StatefulSet')) new Pass(context, set).run();
  },
};

class Pass {
  constructor(
    private readonly context,
    private readonly set,
  ) {
    const { metadata, spec, status } = set;
    this.store = context.store;
    this.update = newestRevision(this.store, set, 'controller.kubernetes.io/hash');
    this.current = this.store.get('ControllerRevision', metadata.namespace, status.currentRevision) ?? this.update;
    this.pods = claimPods(context, set).sort((a, b) => ordinalOf(a) - ordinalOf(b));
    this.start = spec.ordinals?.start ?? 0;
    this.replicas = Array.from({ length: spec.replicas }, (_, index) =>
      this.pods.find((pod) => ordinalOf(pod) === this.start + index),
    );
    this.isOrdered = spec.podManagementPolicy !== 'Parallel';
  }

  run() {
    if (this.fillReplicas() && this.removeSurplus() && this.set.spec.updateStrategy.type !== 'OnDelete') this.roll();
    this.report();
    const inUse = [nameOf(this.current), nameOf(this.update), ...this.pods.map(revisionOf)];
    trimHistory(this.store, this.set, (revision) => inUse.includes(nameOf(revision)));
  }

  /** Returns false if an ordered set has to wait for a pod. */
  fillReplicas() {
    for (const [index, pod] of this.replicas.entries()) {
      if (!pod) this.create(index);
      else if (hasEnded(pod)) this.store.delete(pod);
      if (this.isOrdered && !(pod && isAvailable(pod, this.set))) return false;
    }
    return true;
  }

  removeSurplus() {
    const surplus = this.pods.filter((pod) => !this.replicas.includes(pod));
    const firstDown = surplus.find((pod) => !isReady(pod));
    for (const pod of surplus.toReversed()) {
      if (this.isOrdered && !isAvailable(pod, this.set) && pod !== firstDown) return false;
      if (this.set.spec.persistentVolumeClaimRetentionPolicy.whenScaled === 'Delete') this.giveClaimsTo(pod);
      this.store.delete(pod);
      if (this.isOrdered) return false;
    }
    return true;
  }

  /** It stalls on a pod that is not ready, whatever that pod's revision. */
  roll() {
    for (const pod of this.replicas.slice(this.set.spec.updateStrategy.rollingUpdate?.partition).toReversed()) {
      if (pod && !isStopping(pod) && revisionOf(pod) !== nameOf(this.update)) return this.store.delete(pod);
      if (!pod || !isAvailable(pod, this.set)) return;
    }
  }

  create(index) {
    const { metadata, spec, status } = this.set;
    const { type, rollingUpdate } = spec.updateStrategy;
    const held = type === 'OnDelete' ? 0 : (rollingUpdate?.partition ?? status.currentReplicas ?? 0);
    const revision = index < held ? this.current : this.update;
    const name = `${metadata.name}-${this.start + index}`;
    for (const claim of this.claimsOf(name))
      if (!this.store.get(claim.kind, metadata.namespace, nameOf(claim))) this.store.create(claim);
    const labels = { [REVISION_HASH]: nameOf(revision), 'statefulset.kubernetes.io/pod-name': name };
    createPod(this.context, this.set, revision.data.spec.template, { name, labels });
  }

  claimsOf(podName) {
    const { metadata, spec } = this.set;
    return (spec.volumeClaimTemplates ?? []).map((claim) => ({
      kind: 'PersistentVolumeClaim',
      metadata: {
        name: `${nameOf(claim)}-${podName}`,
        namespace: metadata.namespace,
        labels: spec.selector.matchLabels,
      },
      spec: claim.spec,
    }));
  }

  /** So that they are collected with it. */
  giveClaimsTo(pod) {
    for (const claim of this.claimsOf(nameOf(pod)))
      this.store.update(claim, ({ metadata }) => Object.assign(metadata, { ownerReferences: controlledBy(pod) }));
  }

  report() {
    const { metadata, spec } = this.set;
    const pods = this.store.ownedBy(this.set, 'Pod');
    const countOn = (revision) => pods.filter((pod) => !isStopping(pod) && revisionOf(pod) === nameOf(revision)).length;
    const ready = pods.filter(isReady).length;
    const isRolledOut =
      spec.updateStrategy.type !== 'OnDelete' && Math.min(ready, countOn(this.update)) >= spec.replicas;
    const current = isRolledOut ? this.update : this.current;
    const status = {
      ...{ observedGeneration: metadata.generation, replicas: pods.length },
      ...{ currentRevision: nameOf(current), updateRevision: nameOf(this.update) },
      ...withoutZeros({
        readyReplicas: ready,
        currentReplicas: countOn(current),
        updatedReplicas: countOn(this.update),
      }),
      availableReplicas: pods.filter((pod) => isAvailable(pod, this.set)).length,
    };
    this.store.set(this.set, { status });
  }
}
