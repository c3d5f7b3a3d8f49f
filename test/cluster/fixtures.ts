import { randomUUID } from 'node:crypto';
import pRetry from 'p-retry';
import { test as base, inject } from 'vitest';
import { connectCluster } from './index.js';
import { run } from './run.js';

const handle = inject('cluster');
/** Undefined in the project that runs on the model. */
export const cluster = handle && connectCluster(handle);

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
    await cluster.api('POST', '/api/v1/namespaces', { metadata: { name } });
    // Until it has one, the namespace refuses pods.
    await pRetry(() => cluster.api('GET', `/api/v1/namespaces/${name}/serviceaccounts/default`), { minTimeout: 50 });
    await use(name);
    await cluster.api('DELETE', `/api/v1/namespaces/${name}`);
  },
  kubectl: async ({ namespace }, use) => use((...args) => run(['kubectl', '-n', namespace, ...args], cluster.env)),
});
