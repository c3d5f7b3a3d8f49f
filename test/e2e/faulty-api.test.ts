import { randomFaults } from '../faults/proxy.js';
import { commandFor, exitCodeOf, manifestsOf, SHORT_LOCK, scenarios } from '../faults/scenarios.js';
import { Bench } from '../faults/trial.js';
import { modelTest, QUICK, test } from '../support/app.js';
import { asList } from '../support/manifests.js';
import { throughRouter } from '../support/routers.js';

const BLUE_GREEN = `blue-green web --image lab/web:v2 --hold 0 --settle 0`;

const GREEN_STARTS = /0 of 1 new pods are ready/;

// The model has no Helm.
for (const scenario of scenarios.filter(({ hooks }) => !hooks)) {
  const { name, setUp, command, outcome, losesNoRequest } = scenario;
  const run = name === 'blue-green' ? test : modelTest;
  run(`${name} ends right with faults in a tenth of all requests`, async ({ app, proxy, expect }) => {
    const bench = new Bench({ app, proxy, expect }, scenario);
    await bench.deploy();
    const lineOf = (template: string) =>
      throughRouter(commandFor(template, 'v1', 'v2'), app.namespace, scenario.router);
    const traffic = losesNoRequest ? await bench.traffic({ rate: 20 }) : undefined;
    if (setUp) await app.rollout(lineOf(setUp));

    proxy.inject(randomFaults(0.1, name));
    const manifests = asList(manifestsOf(scenario, 'v2'));
    const { json } = await app.rollout(lineOf(command), exitCodeOf(scenario), proxy.env, manifests);

    expect(proxy.calls.filter(({ fault }) => fault)).not.toEqual([]);
    expect(json.outcome).toBe(outcome);
    if (outcome === 'failed') expect(json.reason).toBe('ImagePullFailed');
    await bench.expectToRun(outcome === 'succeeded' ? 'v2' : 'v1');
    if (traffic) await app.expectNoLoss(traffic);
  });
}

modelTest('a canary ends right when every other write loses its reply', async ({ app, proxy, expect }) => {
  await app.deploy();
  const before = await app.footprint();
  let writes = 0;
  proxy.inject(({ isWrite }) => (isWrite && writes++ % 2 === 0 ? 'lost reply' : undefined));

  await app.rollout(`canary web --image lab/web:v2 --steps 50 --interval 0 ${QUICK}`, 0, proxy.env);

  expect(writes).toBeGreaterThan(20);
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});

modelTest.for([
  ['goes silent', 'silence'],
  ['ends in a 410', '410'],
])('a release goes on when its first watch of each kind %s', async ([, fault], { app, proxy, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  const watched = new Set<string>();
  proxy.inject(({ isWatch, resource }) => {
    if (!isWatch || watched.has(resource)) return undefined;
    watched.add(resource);
    return fault;
  });

  await app.rollout(`${BLUE_GREEN} --drain 0`, 0, proxy.env);

  const podWatches = proxy.calls.filter(({ isWatch, resource }) => isWatch && resource === 'pods');
  expect(podWatches.at(0)?.fault).toBe(fault);
  expect(podWatches.at(-1)?.fault).toBeUndefined();
  expect(await app.versions()).toEqual({ v2: 1 });
  expect(await app.footprint()).toEqual(before);
});

modelTest('a watch of pods that stays silent delays a verdict by seconds', async ({ app, proxy, expect }) => {
  await app.deploy({ replicas: 1 });
  proxy.inject(({ isWatch, resource }) => (isWatch && resource === 'pods' ? 'silence' : undefined));
  const run = app.start('rolling web --image lab/web:crash', proxy.env);
  const crashes = async () =>
    (await app.get('pods')).items.map(({ status }) => status.containerStatuses?.[0].restartCount ?? 0);
  await app.eventually(async () => Math.max(...(await crashes()))).toBeGreaterThanOrEqual(2);

  // The third crash follows the second restart at once, and the next one half a minute later.
  await app.sleep(12_000);
  expect(run.output.stderr).toContain('rolling back');
  expect((await run.ended).json.reason).toBe('ContainerCrashed');
});

modelTest('an outage that outlasts the lock but not --timeout fails nothing', async ({ app, proxy, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  const run = app.start(`${BLUE_GREEN} ${SHORT_LOCK} --timeout 90s`, proxy.env);
  await run.said(GREEN_STARTS);

  proxy.goDown();
  await app.sleep(8000);
  expect(run.child.exitCode).toBeNull();
  proxy.comeBack();

  const { code, stderr } = await run.ended;
  expect(code, stderr).toBe(0);
  expect(await app.versions()).toEqual({ v2: 1 });
  expect(await app.footprint()).toEqual(before);
});

modelTest(
  'a longer outage ends in exit 3 with the command that finishes the release',
  async ({ app, proxy, expect }) => {
    await app.deploy({ replicas: 1 });
    const before = await app.footprint();
    const traffic = await app.traffic({ rate: 20 });
    const run = app.start(`${BLUE_GREEN} --drain 3s ${SHORT_LOCK} --timeout 10s --id cut-off`, proxy.env);
    await run.said(GREEN_STARTS);

    proxy.goDown();
    const { code, json, stderr } = await run.ended;

    expect(code, stderr).toBe(3);
    expect(json).toMatchObject({ outcome: 'failed', restored: false, id: 'cut-off' });
    expect(json.next).toContain(`rollout resume web --id cut-off -n ${app.namespace}`);
    expect(stderr).toContain('rollout resume web --id cut-off');

    proxy.comeBack();
    const resumed = await app.rollout('resume web --id cut-off --timeout 90s', 0, proxy.env);
    expect(resumed.json.outcome).toBe('succeeded');
    expect(await app.versions()).toEqual({ v2: 1 });
    expect(await app.footprint()).toEqual(before);
    await app.expectNoLoss(traffic);
  },
);

modelTest(
  'a write that keeps failing while the API server is well fails the release, and is rolled back',
  async ({ app, proxy, expect }) => {
    await app.deploy({ replicas: 1 });
    const before = await app.footprint();
    proxy.inject(({ isWrite, method, resource }) =>
      isWrite && method === 'POST' && resource === 'replicasets' ? '500' : undefined,
    );

    const { json } = await app.rollout(`${BLUE_GREEN} --blocked-timeout 3`, 1, proxy.env);

    expect(json).toMatchObject({ reason: 'Rejected', restored: true });
    expect(await app.footprint()).toEqual(before);
  },
);
