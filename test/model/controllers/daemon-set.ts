import {
  hasEnded,
  hasLabels,
  isActive,
  isAvailable,
  isReady,
  nameOf,
  podsIn,
  REVISION_HASH,
  withoutZeros,
} from '../objects.js';
import { claimPods, createPod } from './pods.js';
import { newestRevision, trimHistory } from './revisions.js';

const hashOn = ({ metadata }) => metadata.labels[REVISION_HASH];

export const daemonSets = {
  watches: ['DaemonSet', 'Pod', 'Node'],
  sync(context) {
    for (const set of context.store.list('DaemonSet')) new Pass(context, set).run();
  },
};

class Pass {
  constructor(
    private readonly context,
    private readonly set,
  ) {
    const { store } = context;
    const { template, updateStrategy } = set.spec;
    this.hash = hashOn(newestRevision(store, set, REVISION_HASH));
    this.pods = claimPods(context, set);
    this.nodes = store
      .list('Node')
      .filter((node) => hasLabels(node, template.spec.nodeSelector ?? {}))
      .map((node) => {
        const pods = this.pods.filter(({ spec }) => spec.nodeName === nameOf(node));
        const [fresh, old] = [true, false].map((isFresh) =>
          pods.find((pod) => isActive(pod) && (hashOn(pod) === this.hash) === isFresh),
        );
        return { name: nameOf(node), pods, fresh, old };
      });
    const limits = updateStrategy.type === 'RollingUpdate' ? updateStrategy.rollingUpdate : {};
    [this.surge, this.unavailable] = [limits.maxSurge, limits.maxUnavailable].map((amount = 0) =>
      Math.ceil(podsIn(amount, this.nodes.length)),
    );
  }

  isUp = (pod) => pod !== undefined && isAvailable(pod, this.set);

  run() {
    const { store } = this.context;
    const version = store.changes.length;
    this.keepOnePodANode();
    // The real controller also waits until it has seen its own writes.
    if (store.changes.length === version && this.surge > 0) this.startBeside();
    else if (store.changes.length === version && this.unavailable > 0) this.stopFirst();
    this.report();
    trimHistory(store, this.set, (revision) => [this.hash, ...this.pods.map(hashOn)].includes(hashOn(revision)));
  }

  keepOnePodANode() {
    const kept = this.nodes.flatMap(({ pods, fresh, old }) => {
      if (this.surge === 0) return pods.find(isActive);
      return fresh && old && (this.isUp(fresh) || !isReady(old)) ? fresh : [fresh, old];
    });
    for (const pod of this.pods) if (hasEnded(pod) || !kept.includes(pod)) this.context.store.delete(pod);
    // Without a surge, a pod that is stopping keeps its node.
    for (const node of this.nodes)
      if (this.surge > 0 ? !node.pods.some(isActive) : node.pods.length === 0) this.create(node);
  }

  startBeside() {
    const surging = this.nodes.filter(({ fresh, old }) => fresh && old).length;
    for (const node of this.due(this.surge - surging)) this.create(node);
  }

  stopFirst() {
    const down = this.nodes.filter(({ fresh, old }) => !this.isUp(fresh ?? old)).length;
    for (const { old } of this.due(this.unavailable - down)) this.context.store.delete(old);
  }

  /** Every node whose old pod is down, and as many others as there is room for. */
  due(room) {
    const waiting = this.nodes.filter(({ fresh, old }) => old && !fresh);
    const serving = this.context.chance.shuffled(waiting.filter(({ old }) => this.isUp(old)));
    return [...waiting.filter(({ old }) => !this.isUp(old)), ...serving.slice(0, Math.max(0, room))];
  }

  create({ name }) {
    const placing = { labels: { [REVISION_HASH]: this.hash }, spec: { nodeName: name } };
    createPod(this.context, this.set, this.set.spec.template, placing);
  }

  /** Each node counts by its oldest pod. */
  report() {
    const pods = this.nodes.flatMap((node) => node.pods.slice(0, 1));
    const wanted = this.nodes.map(({ name }) => name);
    const status = {
      observedGeneration: this.set.metadata.generation,
      desiredNumberScheduled: wanted.length,
      currentNumberScheduled: pods.length,
      numberMisscheduled: this.pods.filter(({ spec }) => !wanted.includes(spec.nodeName)).length,
      numberReady: pods.filter(isReady).length,
      ...withoutZeros({
        numberAvailable: pods.filter(this.isUp).length,
        updatedNumberScheduled: pods.filter((pod) => hashOn(pod) === this.hash).length,
      }),
    };
    this.context.store.set(this.set, { status });
  }
}
