import { randomUUID } from 'node:crypto';
import { test as base, inject } from 'vitest';
import { connectCluster } from './index.js';
import { run } from './run.js';

export const cluster = connectCluster(inject('cluster'));

interface Fixtures {
  /** Made for this test, and deleted after it. */
  namespace: string;
  /** Runs in the test's namespace, and resolves to what it printed. */
  kubectl(...args: string[]): Promise<string>;
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern.
  async namespace({}, use) {
    const name = `test-${randomUUID().slice(0, 8)}`;
    await run(['kubectl', 'create', 'namespace', name], cluster.env);
    // Until it has one, the namespace refuses pods.
    await run(['kubectl', '-n', name, 'wait', '--for=create', 'serviceaccount/default'], cluster.env);
    await use(name);
    await run(['kubectl', 'delete', 'namespace', name, '--wait=false'], cluster.env);
  },
  kubectl: async ({ namespace }, use) => use((...args) => run(['kubectl', '-n', namespace, ...args], cluster.env)),
});
