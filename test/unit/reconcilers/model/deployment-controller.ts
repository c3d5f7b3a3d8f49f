import { controlledBy, HASH, imageOf, limitsIn } from './objects.js';

const REVISION = 'deployment.kubernetes.io/revision';
const DESIRED = 'deployment.kubernetes.io/desired-replicas';
const MOST = 'deployment.kubernetes.io/max-replicas';

const sizeOf = (set) => set.spec.replicas;
const availableIn = (set) => set.status?.availableReplicas ?? 0;
const noted = (set, key) => Number(set.metadata.annotations?.[key]);
const sum = (sets, count) => sets.reduce((total, set) => total + count(set), 0);

/** One pass of Kubernetes' Deployment controller. Templates differ only in their image here. */
export function syncDeployments(api) {
  for (const deployment of api.list('Deployment')) new Pass(api, deployment).run();
}

class Pass {
  constructor(
    private readonly api,
    private readonly deployment,
  ) {
    this.spec = deployment.spec;
    const { strategy, replicas } = deployment.spec;
    this.limits = strategy.rollingUpdate ? limitsIn(strategy.rollingUpdate, replicas) : { surge: 0, unavailable: 0 };
  }

  /** The oldest first. */
  get sets() {
    return this.api.ownedBy(this.deployment, 'ReplicaSet');
  }

  get active() {
    return this.sets.filter((set) => sizeOf(set) > 0);
  }

  get current() {
    return this.sets.find((set) => imageOf(set.spec.template) === imageOf(this.spec.template));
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
    this.api.update(this.deployment, (draft) => {
      draft.status = { observedGeneration: draft.metadata.generation };
      if (this.current)
        draft.metadata.annotations = {
          ...draft.metadata.annotations,
          [REVISION]: this.current.metadata.annotations[REVISION],
        };
    });
  }

  numberCurrent() {
    if (!this.current) return;
    const revision = Math.max(
      noted(this.current, REVISION) || 1,
      ...this.old.map((set) => (noted(set, REVISION) || 0) + 1),
    );
    this.api.update(this.current, ({ metadata }) => {
      metadata.annotations = {
        ...metadata.annotations,
        ...this.deployment.metadata.annotations,
        [REVISION]: `${revision}`,
      };
    });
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
    if (this.old.some((set) => this.api.ownedBy(set, 'Pod').length > 0)) return;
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
    this.api.update(set, ({ metadata, spec }) => {
      spec.replicas = size;
      metadata.annotations = {
        ...metadata.annotations,
        [DESIRED]: `${replicas}`,
        [MOST]: `${replicas + this.limits.surge}`,
      };
    });
  }

  createCurrent() {
    const { template, selector, minReadySeconds } = this.spec;
    const hash = imageOf(template).split(':')[1];
    const labels = { ...template.metadata.labels, [HASH]: hash };
    this.api.create({
      kind: 'ReplicaSet',
      metadata: {
        name: `${this.deployment.metadata.name}-${hash}`,
        labels,
        ownerReferences: controlledBy(this.deployment),
      },
      spec: {
        replicas: 0,
        minReadySeconds,
        selector: { matchLabels: { ...selector.matchLabels, [HASH]: hash } },
        template: { ...template, metadata: { labels } },
      },
    });
    this.numberCurrent();
    return this.current;
  }

  trimHistory() {
    const byRevision = this.old.toSorted((a, b) => noted(a, REVISION) - noted(b, REVISION));
    for (const set of byRevision.slice(0, Math.max(0, byRevision.length - this.spec.revisionHistoryLimit))) {
      const isEmpty = sizeOf(set) === 0 && set.status?.replicas === 0;
      if (isEmpty && set.status.observedGeneration === set.metadata.generation) this.api.delete(set);
    }
  }
}
