import { modelTest, QUICK, test } from '../support/app.js';
import { webDeployment, webService } from '../support/manifests.js';
import { idle } from '../support/objects.js';

const publishing = (spec = {}) => webService('web', undefined, { publishNotReadyAddresses: true, ...spec });

modelTest.for([
  ['canary web --weight 30', 'abort', { v1: 2 }],
  ['canary web --weight 33', 'promote', { v2: 2 }],
  ['blue-green web --hold 0', undefined, { v2: 2 }],
  ['rolling web', undefined, { v2: 2 }],
])(
  'behind a Service that publishes unready pods, `%s` sends none a request',
  async ([command, ending, versions], { app, expect }) => {
    // Each pod has an address well before it listens, and well after it has stopped.
    const container = { command: ['sh', '-c', 'trap "killall nginx; sleep 2; exit" TERM; sleep 2; web & wait'] };
    await app.apply(webDeployment({ container }), publishing());
    await app.rolledOut();
    const traffic = await app.traffic();

    await app.rollout(`${command} --image lab/web:v2 ${QUICK}`);
    if (ending) {
      expect(await app.versions()).toEqual({ v1: 2, v2: 1 });
      expect((await app.rollout('status web')).json.workloads[0].actualWeight).toBe(33.3);
      await app.rollout(ending);
    }

    await app.expectNoLoss(traffic);
    expect(await app.versions()).toEqual(versions);
  },
);

modelTest('where unready pods have to get requests, the release says so', async ({ app, expect }) => {
  await app.apply(webDeployment({ replicas: 1 }), publishing());
  await app.rolledOut();
  const warnings = async (line) => (await app.rollout(`${line} --image lab/web:v2 --dry-run`)).json.warnings.join();

  expect(await warnings('rolling web --drain 2s --max-surge 1')).toContain('service/web has publishNotReadyAddresses');
  await app.kubectl('delete', 'service/web');
  await app.apply(publishing({ clusterIP: 'None' }));
  expect(await warnings('canary web --weight 50')).toContain('service/web has publishNotReadyAddresses');
  expect(await warnings('blue-green web')).toContain('they must get ready without it');
});

test('a Service is shared with a workload that has no pods yet, or that the release creates', async ({
  app,
  expect,
}) => {
  const labels = (name) => ({ app: name, tier: 'front' });
  const web = (image) => webDeployment({ replicas: 1, image, labels: labels('web') });
  const night = idle({ name: 'night', labels: labels('night') });
  await app.apply(web('lab/web:v1'), webService('web', { tier: 'front' }));
  await app.rolledOut();

  const shared = { reason: 'SharedService', message: expect.stringContaining('deployment/night') };
  expect((await app.release('blue-green', [web('lab/web:v2'), night], 2)).json).toMatchObject(shared);
  await app.apply(night);
  expect((await app.rollout('blue-green web --image lab/web:v2', 2)).json).toMatchObject(shared);

  await app.rollout('canary web --image lab/web:v2 --weight 100 --settle 0 --drain 0');
  expect((await app.get('service/web')).spec.selector).toEqual({ tier: 'front' });
});
