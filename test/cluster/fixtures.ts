import { test as base, inject } from 'vitest';
import { connectCluster } from './index.js';
import { createNamespace, emptyNamespace } from './namespaces.js';
import { run } from './run.js';

// vitest provides the handle to every project of a run, also to one that has not asked for it.
const handle = process.env.ON_MODEL ? undefined : inject('cluster');
/** Undefined in the project that runs on the model. */
export const cluster = handle && connectCluster(handle);

interface Fixtures {
  /** Made for this test, and emptied after it. */
  namespace: string;
  /** Runs in the test's namespace, and resolves to what it printed. */
  kubectl(...args: string[]): Promise<string>;
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern.
  async namespace({}, use) {
    const name = await createNamespace(cluster.api);
    await use(name);
    await emptyNamespace(cluster.api, name);
  },
  kubectl: async ({ namespace }, use) => use((...args) => run(['kubectl', '-n', namespace, ...args], cluster.env)),
});
