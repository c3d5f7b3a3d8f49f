import { expect, test } from 'vitest';
import { asList, webDeployment, webService } from '../support/manifests.js';
import { ModelCluster, NAMESPACE } from './cluster.js';

async function traceOfCanary(seed) {
  const cluster = new ModelCluster({ seed });
  try {
    await cluster.kubectl(['-n', NAMESPACE, 'apply', '-f', '-'], asList([webDeployment(), webService()]));
    await cluster.settle();
    const { code, stderr } = await cluster.start('canary web --image lab/web:v2 --steps 50'.split(' ')).ended;
    expect(code, stderr).toBe(0);
    return String(cluster.trace);
  } finally {
    await cluster.close();
  }
}

test('a seed replays a release to the millisecond, and another seed does not', async () => {
  const first = await traceOfCanary(1);
  expect(await traceOfCanary(2)).not.toBe(first);
  expect(await traceOfCanary(1)).toBe(first);
});
