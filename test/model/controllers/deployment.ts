import { controlledBy, HASH, hasEnded, hashOf, limitsIn, sum, withoutZeros } from '../objects.js';

const REVISION = 'deployment.kubernetes.io/revision';
const DESIRED = 'deployment.kubernetes.io/desired-replicas';
const MOST = 'deployment.kubernetes.io/max-replicas';
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

const sizeOf = (set) => set.spec.replicas;
const availableIn = (set) => set.status.availableReplicas ?? 0;
const noted = (set, key) => Number(set.metadata.annotations?.[key]);

export const deployments = {
  watches: ['Deployment', 'ReplicaSet', 'Pod'],
  sync({ store }) {
    for (const deployment of store.list('Deployment')) new Pass(store, deployment).run();
  },
};

class Pass {
  constructor(
    private readonly store,
    private readonly deployment,
  ) {
    this.spec = deployment.spec;
    const { strategy, replicas } = deployment.spec;
    this.limits = strategy.rollingUpdate ? limitsIn(strategy.rollingUpdate, replicas) : { surge: 0, unavailable: 0 };
  }

  /** The oldest first. */
  get sets() {
    return this.store.ownedBy(this.deployment, 'ReplicaSet');
  }

  get active() {
    return this.sets.filter((set) => sizeOf(set) > 0);
  }

  get current() {
    return this.sets.find((set) => hashOf(set.spec.template) === hashOf(this.spec.template));
  }

  get old() {
    const { current } = this;
    return this.sets.filter((set) => set !== current);
  }

  run() {
    const { paused, replicas, strategy } = this.spec;
    this.numberCurrent();
    const wasScaled = this.active.some((set) => (noted(set, DESIRED) || replicas) !== replicas);
    if (paused || wasScaled) this.scale();
    else if (strategy.type === 'Recreate') this.recreate();
    else this.roll();
    if (paused || (this.isFull() && this.active.length === 1)) this.trimHistory();
    this.report();
  }

  report() {
    const { current, sets } = this;
    const { metadata } = this.deployment;
    const count = (key, among = sets) => sum(among, ({ status }) => status[key] ?? 0);
    const status = withoutZeros({
      observedGeneration: metadata.generation,
      replicas: count('replicas'),
      updatedReplicas: count('replicas', current ? [current] : []),
      readyReplicas: count('readyReplicas'),
      availableReplicas: count('availableReplicas'),
    });
    const annotations = current && { ...metadata.annotations, [REVISION]: current.metadata.annotations[REVISION] };
    this.store.set(this.deployment, { status, metadata: annotations ? { ...metadata, annotations } : metadata });
  }

  numberCurrent() {
    const { current, old } = this;
    if (!current) return;
    const revision = Math.max(noted(current, REVISION) || 1, ...old.map((set) => (noted(set, REVISION) || 0) + 1));
    const { [LAST_APPLIED]: _, ...inherited } = this.deployment.metadata.annotations ?? {};
    this.change(current, { minReadySeconds: this.spec.minReadySeconds }, { ...inherited, [REVISION]: `${revision}` });
  }

  isFull() {
    const { current, spec } = this;
    return (
      current &&
      [sizeOf(current), availableIn(current), noted(current, DESIRED)].every((count) => count === spec.replicas)
    );
  }

  /** All that a paused Deployment does. */
  scale() {
    const { active, spec } = this;
    if (active.length <= 1) {
      const only = active[0] ?? this.current ?? this.sets.at(-1);
      if (only && sizeOf(only) !== spec.replicas) this.resize(only, spec.replicas);
    } else if (this.isFull()) this.stopOld();
    else if (spec.strategy.type === 'RollingUpdate') this.scaleInProportion();
  }

  scaleInProportion() {
    const allowed = this.spec.replicas + this.limits.surge;
    const total = sum(this.active, sizeOf);
    let left = allowed - total;
    const largestFirst = (left > 0 ? this.active.toReversed() : this.active).toSorted((a, b) => sizeOf(b) - sizeOf(a));
    const sizes = largestFirst.map((set) => {
      const fair = Math.round((sizeOf(set) * allowed) / (noted(set, MOST) || total)) - sizeOf(set);
      const added = left === 0 ? 0 : allowed > total ? Math.min(fair, left) : Math.max(fair, left);
      left -= added;
      return sizeOf(set) + added;
    });
    sizes[0] = Math.max(0, sizes[0] + left);
    for (const [index, set] of largestFirst.entries()) this.resize(set, sizes[index]);
  }

  recreate() {
    if (this.old.some((set) => sizeOf(set) > 0)) return this.stopOld();
    if (this.old.some((set) => !this.store.ownedBy(set, 'Pod').every(hasEnded))) return;
    this.resize(this.current ?? this.createCurrent(), this.spec.replicas);
  }

  roll() {
    const { replicas } = this.spec;
    const current = this.current ?? this.createCurrent();
    const spare = Math.max(0, replicas + this.limits.surge - sum(this.sets, sizeOf));
    const size = Math.min(replicas, sizeOf(current) + spare);
    if (size !== sizeOf(current)) return this.resize(current, size);

    // The real controller can overshoot on a stale status. That is not the release's doing, so this one waits.
    if (this.sets.some((set) => availableIn(set) > sizeOf(set))) return;
    const least = replicas - this.limits.unavailable;
    const room = sum(this.old, sizeOf) + availableIn(current) - least;
    if (room <= 0) return;
    this.lowerOld(room, (set) => sizeOf(set) - availableIn(set));
    this.lowerOld(sum(this.sets, availableIn) - least, sizeOf);
  }

  lowerOld(count, mostOf) {
    let left = count;
    for (const set of this.old) {
      const cut = Math.min(left, mostOf(set));
      if (cut <= 0) continue;
      this.resize(set, sizeOf(set) - cut);
      left -= cut;
    }
  }

  stopOld() {
    this.lowerOld(Number.POSITIVE_INFINITY, sizeOf);
  }

  resize(set, size) {
    const { replicas } = this.spec;
    this.change(set, { replicas: size }, { [DESIRED]: `${replicas}`, [MOST]: `${replicas + this.limits.surge}` });
  }

  change(set, fields, annotations) {
    const has = (object, wanted) => Object.entries(wanted).every(([key, value]) => object?.[key] === value);
    if (has(set.spec, fields) && has(set.metadata.annotations, annotations)) return;
    this.store.update(set, ({ metadata, spec }) => {
      Object.assign(spec, fields);
      metadata.annotations = { ...metadata.annotations, ...annotations };
    });
  }

  createCurrent() {
    const { template, selector, minReadySeconds } = this.spec;
    const { name, namespace } = this.deployment.metadata;
    let hash = hashOf(template);
    while (this.store.get('ReplicaSet', namespace, `${name}-${hash}`)) hash += 'c';
    const labels = { ...template.metadata.labels, [HASH]: hash };
    this.store.create({
      kind: 'ReplicaSet',
      metadata: { name: `${name}-${hash}`, namespace, labels, ownerReferences: controlledBy(this.deployment) },
      spec: {
        replicas: 0,
        minReadySeconds,
        selector: { ...selector, matchLabels: { ...selector.matchLabels, [HASH]: hash } },
        template: { ...template, metadata: { ...template.metadata, labels } },
      },
    });
    this.numberCurrent();
    return this.current;
  }

  trimHistory() {
    const byRevision = this.old.toSorted((a, b) => noted(a, REVISION) - noted(b, REVISION));
    for (const set of byRevision.slice(0, Math.max(0, byRevision.length - this.spec.revisionHistoryLimit))) {
      const isEmpty = sizeOf(set) === 0 && set.status.replicas === 0;
      if (isEmpty && set.status.observedGeneration === set.metadata.generation) this.store.delete(set);
    }
  }
}
