import { ApiServer, parseRequest } from './api/server.js';
import { Store } from './api/store.js';
import { Chance } from './chance.js';
import { Command } from './command.js';
import { autoscalers } from './controllers/autoscaler.js';
import { daemonSets } from './controllers/daemon-set.js';
import { deployments } from './controllers/deployment.js';
import { endpointSlices } from './controllers/endpoint-slices.js';
import { garbageCollector } from './controllers/garbage-collector.js';
import { gateway } from './controllers/gateway.js';
import { jobs } from './controllers/job.js';
import { Kubelets } from './controllers/kubelet.js';
import { replicaSets } from './controllers/replica-set.js';
import { statefulSets } from './controllers/stateful-set.js';
import { kubectl } from './kubectl.js';
import { copyOf } from './objects.js';
import { VirtualTime } from './time.js';
import { Trace } from './trace.js';

export const NAMESPACE = 'shop';
/** The longest that a controller or a watch falls behind. */
export const LAG_MS = 300;
/** Longer than a healthy pod takes over any state, and than `minReadySeconds` in the tests. */
const QUIET_MS = 2500;
const PATIENCE_MS = 600_000;
const CONTROLLERS = [
  deployments,
  replicaSets,
  statefulSets,
  daemonSets,
  jobs,
  autoscalers,
  endpointSlices,
  gateway,
  garbageCollector,
];

/** Kubernetes in memory. It has the process's clock until it is closed, so there is one at a time. */
export class ModelCluster {
  /** The commands' requests, in the order in which they arrived. */
  readonly requests = [];
  /** The kind whose watches are always as late as can be. */
  readonly lateWatch;
  private readonly commands = [];

  constructor({ seed = 1, nodes = 2, lateWatch } = {}) {
    this.lateWatch = lateWatch;
    this.chance = new Chance(seed);
    this.time = new VirtualTime(this.chance);
    this.store = new Store(this.chance);
    this.trace = new Trace(this.time, this.store);
    this.kubelets = new Kubelets(this.store, this.chance);
    this.server = new ApiServer(this.store, (pod) => this.kubelets.logOf(pod));
    for (const controller of CONTROLLERS) this.runController(controller);
    this.store.create({ kind: 'Namespace', metadata: { name: NAMESPACE } });
    for (let number = 1; number <= nodes; number++) this.addNode(`node-${number}`);
  }

  addNode(name, labels = {}) {
    const metadata = { name, labels: { 'kubernetes.io/hostname': name, ...labels } };
    const node = this.store.create({ kind: 'Node', metadata, spec: {} });
    this.store.set(node, { status: { conditions: [{ type: 'Ready', status: 'True' }] } });
  }

  /** The delays of one actor. It keeps its pace for the whole run, so that some runs have one that is always late. */
  pace(watchedKind?) {
    if (watchedKind && watchedKind === this.lateWatch) return () => LAG_MS;
    const longest = this.chance.oneOf(5, 50, LAG_MS);
    return () => this.chance.between(1, longest);
  }

  /** Lets time pass until the cluster has come to rest, or only pods that keep failing are left to change. */
  async settle() {
    for (let seen = -1; seen < this.store.changes.length; await this.time.sleep(QUIET_MS))
      seen = this.store.changes.length;
  }

  start = (args, _variables?, input?) => {
    this.commands.push(new Command(this, args, input));
    return this.commands.at(-1);
  };

  sleep = (ms) => this.time.sleep(ms);

  /** A request as the cluster's administrator. */
  api = async (method, address, body?, contentType?) => {
    const { status, body: answer } = this.server.serve(administrators(method, address, body, contentType));
    if (status >= 300) throw new Error(`${method} ${address}: ${answer.message}`);
    return copyOf(answer);
  };

  watch = (address, onEvent) => this.server.watch(administrators('GET', address), onEvent);

  kubectl = async (args, input?) => kubectl(this, args, input);

  /** As `expect.poll`, on the model's clock. */
  eventually = (expect, read, isNegated = false) => {
    const poll = async (matcher, expected) => {
      for (const deadline = this.time.now + PATIENCE_MS; ; await this.sleep(250)) {
        try {
          const assertion = expect(await read());
          return (isNegated ? assertion.not : assertion)[matcher](...expected);
        } catch (error) {
          if (this.time.now > deadline) throw error;
        }
      }
    };
    const get = (_, key) =>
      key === 'not' ? this.eventually(expect, read, true) : (...expected) => poll(key, expected);
    return new Proxy({}, { get });
  };

  async close() {
    for (const command of this.commands) command.kill('SIGKILL');
    // What is left of a killed command ends on this clock, and not on the next test's.
    await this.time.until(() => this.commands.every(({ hasUnwound }) => hasUnwound)).finally(() => this.time.restore());
  }

  private runController({ watches, isNews, sync }) {
    const { store, chance } = this;
    const lag = this.pace();
    const alarms = new Set();
    let isDue = false;
    const wake = () => {
      if (isDue) return;
      isDue = true;
      setTimeout(() => {
        isDue = false;
        sync({ store, chance, syncAt });
      }, lag());
    };
    const syncAt = (moment) => {
      if (moment > Date.now() && !alarms.has(moment)) setTimeout(wake, moment - Date.now());
      alarms.add(moment);
    };
    store.listeners.add((before, after) => {
      if (isNews ? isNews(store, after) : watches.includes((after ?? before).kind)) wake();
    });
  }
}

function administrators(method, address, body?, contentType?) {
  const [path, search] = address.split('?');
  const query = Object.fromEntries(new URLSearchParams(search));
  return { ...parseRequest({ method, path, query, body, contentType }), isAdministrator: true };
}
