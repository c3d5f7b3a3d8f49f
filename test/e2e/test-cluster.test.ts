import { setTimeout as sleep } from 'node:timers/promises';
import { cluster, test } from '../cluster/fixtures.js';
import { run } from '../cluster/run.js';
import { andFurther, further } from '../support/further.js';

const patiently = { timeout: 90_000, interval: 500 };
const containerStatus = (field: string) => `--output=jsonpath={.status.containerStatuses[0].${field}}`;

const installDemo = (namespace: string, values: string) =>
  run(['helm', 'install', 'web', 'charts/demo', '-n', namespace, '--set', values], cluster.env);

further(test)('both nodes run pods', async ({ kubectl, expect }) => {
  for (const node of cluster.nodes) {
    const overrides = { spec: { nodeSelector: { 'kubernetes.io/hostname': node } } };
    await kubectl('run', node, '--image=lab/web:v1', `--overrides=${JSON.stringify(overrides)}`);
  }
  await kubectl('wait', 'pods', '--all', '--for=condition=Ready', '--timeout=90s');

  expect(await kubectl('get', 'pods', '-o', 'jsonpath={.items[*].spec.nodeName}')).toBe(cluster.nodes.join(' '));
});

test.for(andFurther([{ keepAlive: true }], [{ keepAlive: false }]))(
  'traffic waits for a fresh Service, and then loses nothing (keepAlive: $keepAlive)',
  async ({ keepAlive }, { namespace, expect }) => {
    await installDemo(namespace, 'replicas=1');
    const traffic = await cluster.startTraffic({ namespace, service: 'web', keepAlive });
    await sleep(2000);
    const report = await traffic.stop();

    expect(report).toMatchObject({ failed: 0, versions: { v1: { count: report.sent } } });
    // It makes up for no more than a quarter of a second's stall, so that is all that a busy machine promises.
    expect(report.sent).toBeGreaterThanOrEqual(50);
    expect(await traffic.stop()).toEqual(report);
  },
);

test('traffic counts failures by kind', async ({ namespace, expect }) => {
  await installDemo(namespace, 'replicas=1,image.tag=errors');
  const traffic = await cluster.startTraffic({ namespace, service: 'web' });
  await sleep(1000);
  const report = await traffic.stop();

  expect(report.errors).toEqual({ 'HTTP 500': report.failed });
  expect(report.versions.errors.count).toBe(report.sent - report.failed);
});

further(test)('an unknown tag is not found', async ({ kubectl, expect }) => {
  await kubectl('run', 'web', '--image=lab/web:typo');

  await expect
    .poll(() => kubectl('get', 'pod/web', containerStatus('state.waiting.message')), patiently)
    .toMatch(/not found/);
});

further(test)(
  'an unknown registry fails on the network until an image is published there',
  async ({ namespace, kubectl, expect }) => {
    const image = `${namespace}.test:5000/shop/web:1`;
    await kubectl('run', 'web', `--image=${image}`);
    await expect
      .poll(() => kubectl('get', 'pod/web', containerStatus('state.waiting.message')), patiently)
      .toMatch(/dial tcp/);

    const digest = await cluster.publishImage(image, { VERSION: 'published' });

    await expect.poll(() => kubectl('get', 'pod/web', containerStatus('imageID')), patiently).toContain(`@${digest}`);
    await expect.poll(() => kubectl('logs', 'web'), patiently).toContain('serving published');
  },
);

further(test)('a published name keeps its image', async ({ namespace, expect }) => {
  const image = `lab/${namespace}:1`;
  const digest = await cluster.publishImage(image, { PORT: 81 });

  await expect(cluster.publishImage(image, { PORT: 82 })).rejects.toThrow('already published with other variables');
  expect(await cluster.publishImage(image, { PORT: 81 })).toBe(digest);
});

test("the audit log shows a namespace's requests, and none of the cluster's own", async ({
  namespace,
  kubectl,
  expect,
}) => {
  await kubectl('create', 'configmap', 'audited');

  const created = async () =>
    (await cluster.auditLog(namespace)).filter(
      ({ verb, objectRef }) => verb === 'create' && objectRef.resource === 'configmaps',
    );
  await expect.poll(created, patiently).toMatchObject([{ objectRef: { resource: 'configmaps', name: 'audited' } }]);
});
