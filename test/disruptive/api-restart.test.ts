import { cluster, test } from '../support/app.js';

test('a canary ends right across a restart of the API server', async ({ app, expect }) => {
  await app.deploy();
  const before = await app.footprint();
  const traffic = await app.traffic({ rate: 20 });
  // kube-proxy finds the server again in its own time, and the drain has to cover that.
  const run = app.start('canary web --image lab/web:v2 --steps 50 --interval 0 --settle 0 --drain 15s');
  await run.said(/0 of 1 new pods are ready/);

  await cluster.restartApiServer();
  expect(run.child.exitCode).toBeNull();

  const { code, json, stderr } = await run.ended;
  expect(code, stderr).toBe(0);
  expect(json.outcome).toBe('succeeded');
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
  await app.expectNoLoss(traffic);
});
