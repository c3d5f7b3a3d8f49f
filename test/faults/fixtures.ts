import { test as base, cluster } from '../support/app.js';
import { type FaultProxy, startProxy } from './proxy.js';

export const test = base.extend<{ proxy: FaultProxy }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern.
  async proxy({}, use) {
    const proxy = await startProxy(cluster.kubeconfig);
    await use(proxy);
    await proxy.close();
  },
});
