import { modelTest, test } from '../support/app.js';
import { idle } from '../support/objects.js';

const inShop = (name: string) => idle({ name, metadata: { labels: { shop: 'yes' } } });

async function tags(app) {
  const { items } = await app.get('deployments');
  return Object.fromEntries(
    items.map(({ metadata, spec }) => [metadata.name, spec.template.spec.containers[0].image.at(-1)]),
  );
}

modelTest('an undo of several workloads takes back those of the latest release', async ({ app, expect }) => {
  await app.apply(inShop('api'), inShop('front'));
  await Promise.all(['api', 'front'].map((name) => app.rolledOut(name)));
  await app.rollout('rolling -l shop=yes --image lab/web:v2');
  await app.rollout('rolling api --image lab/web:v3 --id third');

  const { stderr } = await app.rollout('undo -l shop=yes --id back');
  expect(await tags(app)).toEqual({ api: '2', front: '2' });
  expect(stderr).toContain('deployment/front: the latest release, third, did not change it');
  expect((await app.rollout('undo -l shop=yes --id back')).json.outcome).toBe('unchanged');
});

modelTest('an abort of a release that has succeeded says that its version stays live', async ({ app, expect }) => {
  await app.apply(idle());
  await app.rolledOut();
  await app.rollout('rolling web --image lab/web:v2 --id 9');

  for (const line of ['abort web --id 9', 'abort --id 9']) {
    const { json, stderr } = await app.rollout(line);
    expect(json).toMatchObject({ outcome: 'unchanged', next: [`rollout undo web -n ${app.namespace}`] });
    expect(stderr).toContain('! Release 9 has succeeded, so its version stays live in deployment/web');
  }
  expect((await app.rollout('abort web --id 8')).json.next).toEqual([]);
});

test('history remembers a failure after kubectl has gone back to an older revision', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  await app.rollout('rolling web --image lab/web:v2 --settle 0');
  await app.rollout('rolling web --image lab/web:no', 1);

  await app.kubectl('rollout', 'undo', 'deployment/web', '--to-revision=1');
  await app.rolledOut();
  const { revisions } = (await app.rollout('history web')).json.history[0];
  expect(revisions.map(({ images, outcome }) => `${images.app} ${outcome}`)).toEqual([
    'lab/web:no failed',
    'lab/web:v2 succeeded',
    'lab/web:v1 null',
  ]);
});
