import { conditionOf, controllerOf, hasLabels, isStopping, nameOf, timestamp } from '../objects.js';

/** The test cluster's images, by the variables that they are published with. */
const LAB_IMAGES = {
  v1: {},
  v2: {},
  v3: {},
  errors: { ERROR_PERCENT: 30 },
  crash: { MODE: 'crash' },
  unready: { MODE: 'unready' },
  slow: { START_DELAY: 20 },
  dies: { DIE_AFTER: 8 },
};

const waiting = (reason, message) => ({ state: { waiting: { reason, message } } });
const backOff = (failures) => Math.min(300_000, 10_000 * 2 ** failures);

/**
 * The scheduler and all nodes' kubelets. A pod's life is a generator that yields how long each state lasts. Its
 * containers share one fate: that of the first whose image is not healthy.
 */
export class Kubelets {
  readonly images = new Map(Object.entries(LAB_IMAGES).map(([tag, variables]) => [`lab/web:${tag}`, variables]));
  /** By pod, what its container printed before it last exited. */
  private readonly logs = new Map();
  /** By pod, its life. A restart from outside begins another. */
  private readonly lives = new Map();
  private placed = 0;

  constructor(
    private readonly store,
    private readonly chance,
  ) {
    store.listeners.add((before, after) => {
      if (after?.kind !== 'Pod') return;
      if (!before) this.follow(after, this.live(after), this.chance.between(5, 100));
      else if (isStopping(after) && !isStopping(before))
        setTimeout(() => store.latest(after) && store.erase(after), this.aWhile());
    });
  }

  logOf(pod) {
    return this.logs.get(pod.metadata.uid) ?? '';
  }

  /** Ends the running container as `DIE_AFTER` would. */
  crash(pod) {
    const [{ restartCount }] = pod.status.containerStatuses;
    this.follow(pod, this.restartForEver(pod, restartCount, this.die(pod)), 1);
  }

  private die(pod) {
    this.logs.set(pod.metadata.uid, 'fatal: out of connections\n');
    return { exitCode: 4, reason: 'Error' };
  }

  behaviourOf(pod) {
    return this.images.get(this.leadOf(pod).image) ?? {};
  }

  private leadOf({ spec: { containers } }) {
    const isHealthy = ({ image }) => this.images.has(image) && Object.keys(this.images.get(image)).length === 0;
    return containers.find((container) => !isHealthy(container)) ?? containers[0];
  }

  private aWhile() {
    return this.chance.between(300, 1500);
  }

  private follow(pod, life, ms) {
    this.lives.set(pod.metadata.uid, life);
    setTimeout(() => {
      const latest = this.lives.get(pod.metadata.uid) === life && this.store.latest(pod);
      const next = latest && !isStopping(latest) && life.next();
      if (next && !next.done) this.follow(pod, life, next.value);
    }, ms);
  }

  private *live(pod) {
    const { image } = this.leadOf(pod);
    yield* this.schedule(pod);
    this.report(pod, waiting('ContainerCreating'));
    yield this.aWhile();
    for (let failures = 0; !this.images.has(image); failures++) {
      const cause = image.startsWith('lab/') ? `${image}: not found` : 'dial tcp: no such host';
      this.report(pod, waiting('ErrImagePull', `failed to resolve reference "${image}": ${cause}`));
      yield this.aWhile();
      this.report(pod, waiting('ImagePullBackOff', `Back-off pulling image "${image}"`));
      yield backOff(failures);
    }
    while (this.missingConfiguration(pod)) {
      this.report(pod, waiting('CreateContainerConfigError', this.missingConfiguration(pod)));
      yield backOff(0);
    }
    yield* this.restartForEver(pod);
  }

  private *schedule(pod) {
    while (!this.store.latest(pod).spec.nodeName) {
      const nodes = this.store.list('Node').filter((node) => hasLabels(node, pod.spec.nodeSelector ?? {}));
      const node = nodes[this.placed++ % nodes.length];
      if (node) return this.store.set(pod, { spec: { ...pod.spec, nodeName: nameOf(node) } });
      const message = "no node matches the pod's node selector";
      const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
      this.store.set(pod, { status: { phase: 'Pending', conditions } });
      yield backOff(0);
    }
  }

  private *restartForEver(pod, restartsSoFar = 0, crash?) {
    let lastState = {};
    for (let restartCount = restartsSoFar; ; restartCount++) {
      const report = (status) => this.report(pod, { imageID: 'pulled', restartCount, lastState, ...status });
      const terminated = (restartCount === restartsSoFar && crash) || (yield* this.run(pod, report));
      if (!terminated) return;
      report({ state: { terminated } });
      if (endsWith(pod, terminated)) return;
      lastState = { terminated };
      yield this.aWhile();
      // The first restart has no back-off.
      if (restartCount === 0) continue;
      report(waiting('CrashLoopBackOff'));
      yield backOff(restartCount - 1);
    }
  }

  /** Returns how the container ended, if it does. */
  private *run(pod, report) {
    const { command = [], readinessProbe } = this.leadOf(pod);
    const { MODE, START_DELAY = 0, DIE_AFTER } = this.behaviourOf(pod);
    if (command[0]?.endsWith('does-not-exist')) return { exitCode: 128, reason: 'StartError' };
    const mayStart = this.passesGuard(pod);
    report({ state: { running: {} }, ready: !readinessProbe });
    yield this.aWhile() + 1000 * START_DELAY;
    if (!mayStart) return { exitCode: 1, reason: 'Error' };
    if (MODE === 'crash') {
      this.logs.set(pod.metadata.uid, 'fatal: DATABASE_URL is not set\n');
      return { exitCode: 3, reason: 'Error' };
    }
    if (controllerOf(pod)?.kind === 'Job') return { exitCode: 0, reason: 'Completed' };
    if (MODE === 'unready')
      this.warn(pod, 'Unhealthy', 'Readiness probe failed: HTTP probe failed with statuscode: 503');
    else report({ state: { running: {} }, ready: true });
    if (!DIE_AFTER) return undefined;
    yield 1000 * DIE_AFTER;
    return this.die(pod);
  }

  /** Follows a command such as `[ $VERSION != $BROKEN ] && exec web`, whose variables come from `envFrom`. */
  private passesGuard(pod) {
    const { command = [], image, envFrom = [] } = this.leadOf(pod);
    const [, left, sign, right] = /^\[ (\S+) (!?=) (\S+) \] && exec web$/.exec(command.at(-1)) ?? [];
    if (!sign) return true;
    const variables = { VERSION: image.split(':').at(-1) };
    for (const { configMapRef, secretRef } of envFrom) {
      const source = this.store.get(
        secretRef ? 'Secret' : 'ConfigMap',
        pod.metadata.namespace,
        (secretRef ?? configMapRef).name,
      );
      for (const [name, value] of Object.entries(source?.data ?? {})) variables[name] = secretRef ? atob(value) : value;
    }
    const expand = (word) => word.replace(/^"?\$(\w+)"?$/, (_, name) => variables[name] ?? '');
    return (expand(left) === expand(right)) === (sign === '=');
  }

  private warn(pod, reason, message) {
    const { name, namespace, uid } = pod.metadata;
    const involvedObject = {
      kind: 'Pod',
      name,
      namespace,
      uid,
      fieldPath: `spec.containers{${this.leadOf(pod).name}}`,
    };
    const metadata = { generateName: `${name}.`, namespace };
    this.store.create({
      kind: 'Event',
      metadata,
      type: 'Warning',
      reason,
      message,
      involvedObject,
      lastTimestamp: timestamp(),
    });
  }

  missingConfiguration({ metadata, spec }) {
    const sources = spec.containers.flatMap(({ env = [], envFrom = [] }) => [
      ...envFrom,
      ...env.flatMap(({ valueFrom }) => valueFrom ?? []),
    ]);
    for (const source of [...sources, ...(spec.volumes ?? [])]) {
      const secret = source.secretRef ?? source.secretKeyRef ?? source.secret;
      const reference = secret ?? source.configMapRef ?? source.configMapKeyRef ?? source.configMap;
      const [kind, name] = [secret ? 'Secret' : 'ConfigMap', reference?.name ?? reference?.secretName];
      if (name && !reference.optional && !this.store.get(kind, metadata.namespace, name))
        return `${kind.toLowerCase()} "${name}" not found`;
    }
  }

  private report(pod, container) {
    const { state, ready = false, imageID } = container;
    const status = ready ? 'True' : 'False';
    const earlier = conditionOf(this.store.latest(pod), 'Ready');
    const lastTransitionTime = earlier?.status === status ? earlier.lastTransitionTime : timestamp();
    const ending = state.terminated && endsWith(pod, state.terminated);
    const lead = this.leadOf(pod);
    const others = imageID && !ending ? { imageID, ready: true, state: { running: {} } } : container;
    const statusOf = (each) => ({ name: each.name, ready, restartCount: 0, ...(each === lead ? container : others) });
    this.store.set(pod, {
      status: {
        phase: ending || (imageID ? 'Running' : 'Pending'),
        podIP: `198.51.100.${pod.metadata.uid.slice(4) % 255}`,
        conditions: ['Ready', 'ContainersReady'].map((type) => ({ type, status, lastTransitionTime })),
        containerStatuses: pod.spec.containers.map(statusOf),
      },
    });
  }
}

/** The pod's last phase, if its container is not restarted after this ending. */
function endsWith({ spec: { restartPolicy } }, { exitCode }) {
  if (exitCode === 0) return restartPolicy !== 'Always' && 'Succeeded';
  return restartPolicy === 'Never' && 'Failed';
}
