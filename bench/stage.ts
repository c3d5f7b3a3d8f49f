import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TestCluster } from '../test/cluster/index.js';
import { asList } from '../test/support/manifests.js';
import { measureRollout, type Terms, time } from './measure.js';

export const TAGS = ['v2', 'v3', 'v1'];
/** The kubelets tidy up for a moment after the last pod has gone. */
const CALM_MS = 1500;
const LONGEST_WAIT_MS = 600_000;

export async function until(what: string, isSo: () => Promise<boolean> | boolean): Promise<void> {
  const deadline = Date.now() + LONGEST_WAIT_MS;
  while (!(await isSo())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(500);
  }
}

/** A namespace in which `rollout` and its peers take turns. */
export class Stage {
  readonly namespace = `bench-${randomUUID().slice(0, 5)}`;
  /** The number of pods that belong to no Deployment. */
  bystanders = 0;
  private readonly closing = new AbortController();
  private releases = 0;

  constructor(readonly cluster: TestCluster) {}

  /** A healthy image that is not the one running. */
  nextImage(): string {
    return `lab/web:${TAGS[this.releases++ % TAGS.length]}`;
  }

  rollout(line: string, terms?: Terms, variables = {}) {
    const args = [...line.split(' '), '-n', this.namespace, '-o', 'json'];
    return measureRollout(args, { ...this.cluster.env, ...variables }, terms);
  }

  /** Runs kubectl or Helm. */
  peer(line: string, terms?: Terms) {
    const [program, ...args] = line.split(' ');
    return time([program, '-n', this.namespace, ...args], this.cluster.env, terms);
  }

  async kubectlRelease(image = this.nextImage(), terms?: Terms) {
    const set = await this.peer(`kubectl set image deployment/web app=${image}`);
    const status = await this.peer('kubectl rollout status deployment/web', terms);
    return { seconds: set.seconds + status.seconds };
  }

  async deploy(...items: object[]): Promise<void> {
    await this.peer('kubectl apply -f -', { input: asList(items) });
    await this.calm();
  }

  /** Runs this, and then waits for what it left going on, which would slow the next run. */
  async calmAfter<T>(run: Promise<T>): Promise<T> {
    const outcome = await run;
    await this.calm();
    return outcome;
  }

  /** Waits until every Deployment has all its pods available, and no other pod is left. */
  async calm(): Promise<void> {
    await until(`the pods of ${this.namespace}`, async () => {
      const { items } = await this.cluster.api('GET', `/apis/apps/v1/namespaces/${this.namespace}/deployments`);
      const isDone = ({ metadata, spec, status }) =>
        status.observedGeneration === metadata.generation &&
        [status.replicas, status.updatedReplicas, status.availableReplicas].every(
          (count = 0) => count === spec.replicas,
        );
      if (!items.every(isDone)) return false;
      const pods = await this.cluster.api('GET', `${this.path('pods')}?limit=1`);
      const count = pods.items.length + (pods.metadata.remainingItemCount ?? 0);
      return count === items.reduce((sum, { spec }) => sum + spec.replicas, this.bystanders);
    });
    await sleep(CALM_MS);
  }

  path(resource: string): string {
    return `/api/v1/namespaces/${this.namespace}/${resource}`;
  }

  /** Calls back with every change to these objects, of which one must exist already. */
  async watch(resource: string, onChange: (object, at: number, type: string) => void): Promise<() => void> {
    const stopping = new AbortController();
    const signal = AbortSignal.any([stopping.signal, this.closing.signal]);
    const opened = new EventEmitter();
    let version = 0;
    // The API server drops a watcher that falls behind, so it goes on from the last version it saw.
    const follow = () => {
      const url = `${this.path(resource)}?watch=1&resourceVersion=${version || ''}`;
      const watcher = spawn('kubectl', ['get', '--raw', url], { env: this.cluster.env, signal });
      watcher.on('error', (error) => signal.aborted || console.error(error.message));
      watcher.on('close', (code) => code === 0 && !signal.aborted && follow());
      createInterface(watcher.stdout).on('line', (line) => {
        if (signal.aborted) return;
        const { object, type } = JSON.parse(line);
        if (type === 'ERROR') throw new Error(`the watch of ${resource} failed: ${object.message}`);
        version = Math.max(version, Number(object.metadata.resourceVersion));
        onChange(object, performance.now(), type);
        opened.emit('object');
      });
    };
    follow();
    await once(opened, 'object');
    return () => stopping.abort();
  }

  async open(): Promise<this> {
    await this.cluster.api('POST', '/api/v1/namespaces', { metadata: { name: this.namespace } });
    await until('the default service account', async () => {
      return (await this.cluster.api('GET', this.path('serviceaccounts'))).items.length > 0;
    });
    return this;
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.cluster.api('DELETE', `/api/v1/namespaces/${this.namespace}`);
    await until(`the end of ${this.namespace}`, async () => {
      return (await this.cluster.api('GET', `${this.path('pods')}?limit=1`)).items.length === 0;
    });
  }
}

/** What a piece of work is given. Its stages are closed when it ends. */
export interface Bench {
  cluster: TestCluster;
  runs: number;
  newStage(): Promise<Stage>;
}
