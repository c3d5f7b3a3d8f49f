const KINDS = ['Deployment', 'ReplicaSet', 'Pod', 'Service', 'EndpointSlice', 'HTTPRoute'];
const keyOf = (kind) => (kind === 'HTTPRoute' ? 'HTTPRoute.gateway.networking.k8s.io' : kind);

/** What a release sees. Each kind has its own watch, so one may be behind another. */
export class Watches {
  observed = {};
  hasNews = true;

  constructor(cluster) {
    this.api = cluster.api;
    this.refresh();
    for (const kind of KINDS) cluster.add(() => this.refresh([kind]));
  }

  refresh(kinds = KINDS) {
    for (const kind of kinds) this.show(kind, this.api.list(kind));
  }

  /** The answer to a write is known at once. */
  learn({ verb, object: { kind, metadata } }) {
    const others = this.observed[keyOf(kind)].filter((each) => each.metadata.name !== metadata.name);
    const answer = this.api.get(kind, metadata.name);
    this.show(kind, answer && !(verb === 'delete' && kind === 'Pod') ? [...others, answer] : others);
  }

  private show(kind, objects) {
    const known = this.observed[keyOf(kind)];
    if (known?.length === objects.length && objects.every((each, index) => each === known[index])) return;
    this.observed = { ...this.observed, [keyOf(kind)]: objects };
    this.hasNews = true;
  }
}
