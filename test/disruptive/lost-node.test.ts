import { cluster, test } from '../support/app.js';
import { webDaemonSet } from '../support/sets.js';

test('a DaemonSet does not succeed while a node holds it up, and that node is named', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const ghost = `${app.namespace}-node`;
  await app.post('/api/v1/nodes', { metadata: { name: ghost }, spec: { podCIDR: '10.244.99.0/24' } });
  onTestFinished(() => cluster.api('DELETE', `/api/v1/nodes/${ghost}`));
  await app.apply(webDaemonSet({ pod: { tolerations: [{ operator: 'Exists' }] } }));
  await app.eventually(app.versions).toEqual({ v1: 2, 'v1 (not ready)': 1 });

  const { json } = await app.rollout('rolling ds/web --image lab/web:v2 --settle 0 --timeout 8s', 1);

  expect(json).toMatchObject({ outcome: 'failed', restored: true });
  expect(json.message).toContain(ghost);
  expect((await app.versions()).v1).toBe(2);
});
