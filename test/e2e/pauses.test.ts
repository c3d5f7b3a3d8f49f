import { modelTest, NO_WAITS, test } from '../support/app.js';
import { webDeployment, webService } from '../support/manifests.js';
import { configMap, idle, single } from '../support/objects.js';

const worker = (image, replicas = 2) => webDeployment({ name: 'worker', image, replicas });

modelTest('a Deployment without a Service takes a canary by its ratio of pods', async ({ app, expect }) => {
  const shop = (image) => [single(), webService(), worker(image)];
  await app.release(`rolling ${NO_WAITS}`, shop('lab/web:v1'));

  const { json } = await app.release(`canary --weight 10 --id 9 ${NO_WAITS}`, shop('lab/web:v2'));
  expect(json).toMatchObject({ outcome: 'paused', workloads: [{ name: 'worker', actualWeight: 33.3 }] });
  expect(await app.versions('app=worker')).toEqual({ v1: 2, v2: 1 });
  await app.rollout('abort worker --id 9');
  expect(await app.versions('app=worker')).toEqual({ v1: 2 });

  await app.rollout(`canary worker --image lab/web:v2 --weight 50 ${NO_WAITS}`);
  const tested = (await app.pods('app=worker')).filter(({ image }) => image === 'lab/web:v2');
  await app.rollout('promote worker');
  expect(await app.versions('app=worker')).toEqual({ v2: 2 });
  expect(await app.pods('app=worker')).toEqual(expect.arrayContaining(tested));
});

modelTest('where nothing can follow the strategy, its pause comes before the first change', async ({ app, expect }) => {
  await app.apply(idle());
  const before = await app.footprint();
  const first = [idle(), worker('lab/web:v1', 0), configMap('settings', { a: '1' })];
  const names = async () => (await app.get('deployments')).items.map(({ metadata }) => metadata.name);

  expect((await app.release('canary --weight 10', first)).json.outcome).toBe('paused');
  expect((await app.rollout('resume')).json.outcome).toBe('paused');
  expect(await names()).toEqual(['web']);
  expect((await app.release('canary --weight 20', first)).json.outcome).toBe('unchanged');
  await app.rollout('abort');
  expect(await app.footprint()).toEqual(before);
  await app.release(`canary --weight 10 ${NO_WAITS}`, first);
  expect((await app.rollout('promote')).json.outcome).toBe('succeeded');
  expect(await names()).toEqual(['web', 'worker']);

  const imageOf = async () => (await app.get('deployment/worker')).spec.template.spec.containers[0].image;
  expect((await app.rollout('blue-green worker --image lab/web:v2 --no-switch')).json.outcome).toBe('paused');
  expect(await imageOf()).toBe('lab/web:v1');
  await app.rollout('promote worker');
  expect(await imageOf()).toBe('lab/web:v2');

  expect((await app.release('canary --weight 10', [configMap('settings', { a: '2' })])).json.outcome).toBe('paused');
  expect((await app.get('configmap/settings')).data.a).toBe('1');
  await app.rollout('promote');
  expect((await app.get('configmap/settings')).data.a).toBe('2');
});

test('a new workload that someone else creates during the pause is left to them', async ({ app, expect }) => {
  await app.apply(idle());
  await app.release('canary --weight 10', [idle(), worker('lab/web:v2', 1)]);
  await app.apply(worker('lab/web:v1', 1));
  await app.rolledOut('worker');

  expect((await app.rollout('promote', 1)).json).toMatchObject({ reason: 'ChangedByOthers', restored: true });
  expect(await app.versions('app=worker')).toEqual({ v1: 1 });
});
