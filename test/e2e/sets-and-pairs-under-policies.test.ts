import { modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { webDeployment, webService } from '../support/manifests.js';
import { deploySet, tagsOf, webDaemonSet, webStatefulSet } from '../support/sets.js';

const V2 = '--image lab/web:v2';
const side = (version: string, replicas: number, options = {}) =>
  webDeployment({ name: `web-${version}`, replicas, labels: { app: 'web', version }, ...options });

async function expectRefusals(app, expect, cases: [string, RegExp][]) {
  for (const [line, message] of cases)
    expect((await app.rollout(line, 2)).json, line).toMatchObject({
      reason: 'Rejected',
      message: expect.stringMatching(message),
    });
  expect(await app.writes()).toEqual([]);
}

modelTest('a set is refused a write that a policy denies, or does without it', async ({ app, expect }) => {
  const nowhere = { pod: { nodeSelector: { no: 'node' } } };
  await deploySet(app, webStatefulSet(), webStatefulSet({ name: 'db', replicas: 1, ...nowhere }));
  await app.apply(webDaemonSet({ name: 'agent', ...nowhere }));
  await app.deny({
    'no OnDelete': "object.spec.updateStrategy.type == 'OnDelete'",
    'no scaling to zero': 'object.spec.replicas == 0',
    'db stays': "request.operation == 'DELETE' && request.name == 'db-0'",
    'no surge': 'object.spec.updateStrategy.rollingUpdate.maxSurge == 1',
  });
  const before = await app.footprint();

  await expectRefusals(app, expect, [
    [`recreate sts/web ${V2}`, /needs to scale statefulset\/web to 0.*no scaling to zero/],
    [`rolling sts/db ${V2}`, /needs to delete the pods of statefulset\/db.*db stays/],
    [`rolling ds/agent ${V2} --max-surge 1`, /needs to let daemonset\/agent surge.*no surge/],
  ]);

  await app.rollout('rolling sts/web --image lab/web:crash --crash-limit 1', 1);
  expect(await app.versions()).toEqual({ v1: 2 });
  await app.rollout(`canary sts/web ${V2} --weight 50 --settle 0`);
  expect(await tagsOf(app)).toEqual(['v1', 'v2']);
  await app.rollout('promote sts/web');
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});

modelTest('a pair and a switch are refused a write that a policy denies', async ({ app, expect }) => {
  await app.apply(side('blue', 1), side('green', 1), webService('web', { app: 'web', version: 'blue' }));
  await Promise.all(['web-blue', 'web-green'].map((name) => app.rolledOut(name)));
  await app.deny({
    'selectors stay': "request.resource.resource == 'services' && object.spec.selector != oldObject.spec.selector",
  });

  const denied = /needs to change the selector of service\/web.*selectors stay/;
  await expectRefusals(app, expect, [
    [`blue-green web-blue --with web-green ${V2} ${NO_WAITS}`, denied],
    [`canary web-blue --with web-green ${V2} --weight 50 ${NO_WAITS}`, denied],
    ['switch web version=green', denied],
  ]);
});

test('a pair loses no request through a Service that publishes unready pods, or warns', async ({ app, expect }) => {
  const slowToEnd = { container: { lifecycle: { preStop: { exec: { command: ['sh', '-c', 'sleep 4'] } } } } };
  const service = webService('web', { app: 'web' }, { publishNotReadyAddresses: true });
  await app.apply(side('blue', 1, slowToEnd), side('green', 0), service, webStatefulSet({ name: 'db', replicas: 0 }));
  await app.apply(webService('db', { app: 'db' }, { publishNotReadyAddresses: true }));
  await app.rolledOut('web-blue');

  for (const line of ['canary web-blue --with web-green --weight 50', 'rolling sts/db'])
    expect((await app.rollout(`${line} ${V2} --dry-run`)).json.warnings).toContainEqual(
      expect.stringContaining('publishNotReadyAddresses'),
    );

  const traffic = await app.traffic({ rate: 30 });
  await app.rollout(`blue-green web-blue --with web-green ${V2} --hold 0 ${QUICK}`);
  expect(
    (await app.get('pods', '-l', 'version=blue')).items.filter(({ status }) => status.phase === 'Running'),
  ).toEqual([]);
  await app.expectNoLoss(traffic);
});

modelTest(
  'a pair and a switch count a workload that their Service selects, though it has no pods',
  async ({ app, expect }) => {
    const idle = webDeployment({ name: 'batch', replicas: 0, labels: { app: 'web', job: 'batch' } });
    await app.apply(side('blue', 1), side('green', 0), idle, webService());
    await app.rolledOut('web-blue');

    expect((await app.rollout(`blue-green web-blue --with web-green ${V2}`, 2)).json).toMatchObject({
      reason: 'SharedService',
      message: expect.stringContaining('deployment/batch'),
    });
    expect((await app.rollout('switch web version=blue --dry-run')).stderr).toContain(
      'no longer select deployment/batch',
    );
  },
);
