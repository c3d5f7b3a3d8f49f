import { matrix, modelTest, QUICK, test } from '../support/app.js';
import { readinessProbe, SICKENING, webDeployment, webService } from '../support/manifests.js';
import { fewestReady } from '../support/sets.js';

const BUSY = { rate: 100 };
const onlyImage = (pods, tag) => pods.filter(({ image }) => image.endsWith(`:${tag}`));

matrix([
  [2, 50],
  [10, 20],
])(
  'of %i pods, a canary at %i per cent gets its share, and its promotion keeps its pods and loses nothing',
  async ([replicas, weight], { app, expect }) => {
    await app.deploy({ replicas });
    const [before, traffic] = await Promise.all([app.footprint(), app.traffic(BUSY)]);

    const paused = await app.rollout(`canary web --image lab/web:v2 --weight ${weight} --settle 0`);
    expect(paused.json).toMatchObject({ outcome: 'paused', workloads: [{ actualWeight: weight, revision: 1 }] });
    const canaries = (replicas * weight) / 100;
    expect(await app.versions()).toEqual({ v1: replicas - canaries, v2: canaries });
    const tested = onlyImage(await app.pods(), 'v2');

    // Of 800 requests or more, nine points either way are over five standard deviations.
    expect(Math.abs(100 * (await app.shareOf('v2', 800)) - weight)).toBeLessThan(9);

    const { json } = await app.rollout('promote web');
    await app.eventually(async () => (await app.get('pods')).items.length).toBe(replicas);
    await app.expectNoLoss(traffic);
    expect(json).toMatchObject({
      outcome: 'succeeded',
      id: paused.json.id,
      workloads: [{ revision: 2, actualWeight: 100 }],
    });
    expect(await app.versions()).toEqual({ v2: replicas });
    expect(await app.pods()).toEqual(expect.arrayContaining(tested));
    expect(await app.footprint()).toEqual(before);
  },
);

modelTest(
  'a canary moves up, to 100% and down again, and is aborted, without losing a request',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 4 });
    const before = await app.footprint();
    const traffic = await app.traffic(BUSY);

    await app.rollout('canary web --image lab/web:v2 --weight 20 --settle 0');
    expect(await app.versions()).toEqual({ v1: 4, v2: 1 });
    expect((await app.rollout('canary --weight 100')).json.workloads[0].actualWeight).toBe(100);
    expect((await app.rollout('canary web --weight 50%')).json.workloads[0].actualWeight).toBe(50);
    expect(await app.versions()).toEqual({ v1: 2, v2: 2 });
    const { json } = await app.rollout('abort');
    await app.eventually(async () => (await app.get('pods')).items.length).toBe(4);

    await app.expectNoLoss(traffic);
    expect(json).toMatchObject({ outcome: 'aborted', restored: true, workloads: [{ revision: 1, actualWeight: 0 }] });
    expect(await app.versions()).toEqual({ v1: 4 });
    expect(await app.footprint()).toEqual(before);
    expect((await app.get('replicasets')).items).toHaveLength(1);
  },
);

test('green gets no request before the switch, and the cutover loses none and keeps the green pods', async ({
  app,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();

  const staging = await app.traffic(BUSY);
  const { json } = await app.rollout('blue-green web --image lab/web:v2 --no-switch --hold 1 --settle 0');
  const preview = await app.traffic({ service: 'web-preview' });
  const green = onlyImage(await app.pods(), 'v2');
  expect(json).toMatchObject({ outcome: 'paused', workloads: [{ actualWeight: 0, previewService: 'web-preview' }] });
  expect(green).toHaveLength(1);
  expect(Object.keys((await app.expectNoLoss(staging)).versions)).toEqual(['v1']);
  expect(Object.keys((await app.expectNoLoss(preview)).versions)).toEqual(['v2']);

  const cutover = await app.traffic(BUSY);
  const writesBefore = (await app.writes()).length;
  await app.rollout('promote web');
  await app.eventually(async () => (await app.get('pods')).items.length).toBe(1);

  expect(Object.keys((await app.expectNoLoss(cutover)).versions)).toEqual(['v1', 'v2']);
  const [first] = (await app.writes())
    .slice(writesBefore)
    .filter(({ objectRef }) => !['leases', 'configmaps'].includes(objectRef.resource));
  expect(first).toMatchObject({ verb: 'patch', objectRef: { resource: 'services', name: 'web' } });
  expect(await app.pods()).toEqual(green);
  expect(await app.footprint()).toEqual(before);
});

test('a green pod that stops being ready during the hold switches the traffic back, and none is lost', async ({
  app,
  expect,
}) => {
  // The probe fails while the server still answers, so any lost request is the release's fault.
  await app.deploy({ container: SICKENING });
  const [before, blue] = await Promise.all([app.footprint(), app.pods()]);
  const traffic = await app.traffic();

  const release = app.start('blue-green web --image lab/web:v2 --hold 3m --settle 0 --drain 3s');
  await release.said(/watching the new pods for 3m/);
  const [sick] = onlyImage(await app.pods(), 'v2');
  await app.kubectl('exec', sick.name, '--', 'touch', '/tmp/sick');
  const { code, json } = await release.ended;
  await app.eventually(async () => (await app.get('pods')).items.length).toBe(2);

  const { versions } = await app.expectNoLoss(traffic);
  expect(versions.v1.last).toBeGreaterThan(versions.v2.last);
  expect({ code, ...json }).toMatchObject({
    code: 1,
    reason: 'ReadinessLost',
    restored: true,
    failure: { pod: sick.name },
  });
  expect(await app.pods()).toEqual(blue);
  expect(await app.footprint()).toEqual(before);
});

modelTest.for([
  { replicas: 3, surge: 1, unavailable: 0 },
  { replicas: 3, surge: 0, unavailable: 1 },
])(
  'a drained rolling update of $replicas pods keeps to surge $surge and unavailable $unavailable, and loses nothing',
  async ({ replicas, surge, unavailable }, { app, expect }) => {
    await app.deploy({ replicas });
    const [before, traffic] = await Promise.all([app.footprint(), app.traffic()]);
    const line = `rolling web --image lab/web:v2 ${QUICK} --max-surge ${surge} --max-unavailable ${unavailable}`;

    let pods = [];
    const replicaSets = await app.statesDuring('replicasets', async () => {
      pods = await app.statesDuring('pods', () => app.rollout(line));
    });
    await app.eventually(async () => (await app.get('pods')).items.length).toBe(replicas);

    await app.expectNoLoss(traffic);
    const wanted = replicaSets.map((sets) => sets.reduce((sum, { spec }) => sum + spec.replicas, 0));
    expect(Math.max(...wanted)).toBe(replicas + surge);
    expect(fewestReady(pods)).toBeGreaterThanOrEqual(replicas - unavailable);
    expect(await app.versions()).toEqual({ v2: replicas });
    expect(await app.footprint()).toEqual(before);
  },
);

modelTest.for(['canary web --steps 30 --interval 0', 'blue-green web --hold 0'])(
  '`%s` gets past an earlier rollout that is stuck, and loses nothing',
  async (command, { app, expect }) => {
    await app.deploy();
    await app.kubectl('set', 'image', 'deployment/web', 'app=lab/web:unready');
    await app.eventually(app.versions).toEqual({ v1: 2, 'unready (not ready)': 1 });
    const before = await app.footprint();
    const traffic = await app.traffic();

    await app.rollout(`${command} --image lab/web:v2 ${QUICK}`);
    await app.eventually(async () => (await app.get('pods')).items.length).toBe(2);

    await app.expectNoLoss(traffic);
    expect(await app.versions()).toEqual({ v2: 2 });
    expect(await app.footprint()).toEqual(before);
  },
);

modelTest(
  'every Service that selects the pods is switched, and one without a selector is left alone',
  async ({ app, expect }) => {
    await app.cluster.publishImage('lab/two-ports:v1', { PORT: '80 9000' });
    await app.cluster.publishImage('lab/two-ports:v2', { PORT: '80 9000' });
    const ports = [
      { name: 'http', port: 80 },
      { name: 'admin', port: 9000 },
    ];
    const external = { ...webService('external'), spec: { ports } };
    await app.deploy(
      { replicas: 1, image: 'lab/two-ports:v1' },
      webService('peers', { app: 'web' }, { clusterIP: 'None', ports }),
      external,
    );
    const before = await app.footprint();

    await app.rollout('blue-green web --image lab/two-ports:v2 --no-switch --hold 0 --settle 0 --drain 1');
    const { services } = (await app.rollout('status web')).json.workloads[0];
    expect(services.map(({ name, pinned }) => [name, pinned])).toEqual([
      ['peers', true],
      ['web', true],
      ['web-preview', false],
    ]);
    expect((await app.get('service/web-preview')).spec.ports.map(({ port }) => port)).toEqual([80, 9000]);
    await app.rollout('promote web');

    expect(await app.footprint()).toEqual(before);
    expect((await app.writes()).filter(({ objectRef }) => objectRef.name === 'external')).toEqual([]);
  },
);

modelTest(
  'a Service that also selects another workload is never pinned, and still loses nothing',
  async ({ app, expect }) => {
    const other = webDeployment({
      name: 'other',
      replicas: 1,
      image: 'lab/web:v3',
      labels: { app: 'other', part: 'shop' },
      container: { readinessProbe },
    });
    await app.deploy({ labels: { app: 'web', part: 'shop' } }, other, webService('shop', { part: 'shop' }));
    await app.rolledOut('other');
    const before = await app.footprint();

    const refused = await app.rollout('blue-green web --image lab/web:v2', 2);
    expect(refused.json.message).toMatch(/service\/shop also selects .* such as deployment\/other.*--service web/);
    const traffic = await app.traffic({ service: 'shop' });
    await app.rollout('canary web --image lab/web:v2 --steps 50 --interval 0 --settle 0');
    const named = await app.rollout('blue-green web --image lab/web:v1 --service web --hold 0 --settle 0');
    await app.eventually(async () => (await app.get('pods')).items.length).toBe(3);

    await app.expectNoLoss(traffic);
    expect(named.stderr).toContain('the new pods get traffic from service/shop before the switch');
    expect(await app.versions('part=shop')).toEqual({ v1: 2, v3: 1 });
    expect((await app.writes()).filter(({ objectRef }) => objectRef.name === 'shop')).toEqual([]);
    expect(await app.footprint()).toEqual(before);
  },
);
