import { matrix, modelTest, QUICK } from '../support/app.js';

const V2 = `--image lab/web:v2 ${QUICK}`;
const [CANARY, BLUE_GREEN] = ['canary web --weight 50', 'blue-green web --hold 0'];
const rule = (resource, expression) => ({
  'the house rules forbid it': `request.resource.resource == '${resource}' && ${expression}`,
});
const NO_SELECTOR_CHANGE = rule('services', 'object.spec.selector != oldObject.spec.selector');
const NO_PAUSE = rule('deployments', 'object.spec.paused');
const NO_RECREATE = rule('deployments', "object.spec.strategy.type == 'Recreate'");

const runsV1 = "containers[0].image == 'lab/web:v1'";

matrix([
  ['pause deployment/web', NO_PAUSE, CANARY],
  ['to Recreate', NO_RECREATE, BLUE_GREEN],
  ['set its strategy', NO_RECREATE, 'recreate web'],
  ['write its present template back', rule('deployments', `object.spec.template.spec.${runsV1}`), 'rolling web'],
  ['start the present pods of deployment/web again', rule('pods', `object.spec.${runsV1}`), 'recreate web'],
  ['delete the ReplicaSet', rule('replicasets', "request.operation == 'DELETE'"), CANARY],
  ['change the selector of service/web', NO_SELECTOR_CHANGE, BLUE_GREEN],
])(
  'a denied write on the way forward or back refuses the release: %s',
  async ([purpose, rules, command], { app, expect }) => {
    await app.deploy({ replicas: 1 });
    await app.deny(rules);

    const { json } = await app.rollout(`${command} --image lab/web:v2`, 2);

    expect(json).toMatchObject({ reason: 'Rejected', message: expect.stringContaining(purpose) });
    expect(json.message).toContain('the house rules forbid it');
    expect(await app.writes()).toEqual([]);
  },
);

modelTest.for([
  ['a change of a selector', NO_SELECTOR_CHANGE, 'so pods leave it one by one'],
  [
    "a change of a pod's labels",
    rule('pods', 'object.metadata.labels != oldObject.metadata.labels'),
    'so new pods are added beside the old ones',
  ],
])('a canary does without %s that is denied, and loses no request', async ([, rules, warning], { app, expect }) => {
  await app.deploy();
  await app.deny(rules);
  const before = await app.footprint();
  const traffic = await app.traffic();

  expect((await app.rollout(`${CANARY} ${V2}`)).stderr).toContain(warning);
  await app.rollout('abort');
  await app.rollout(`${CANARY} ${V2}`);
  await app.rollout('promote');

  await app.expectNoLoss(traffic);
  expect(await app.versions()).toEqual({ v2: 2 });
  expect(await app.footprint()).toEqual(before);
});

modelTest('a canary is rolled back under a policy that came during its pause', async ({ app, expect }) => {
  await app.deploy();
  const before = await app.footprint();
  await app.rollout(`${CANARY} ${V2}`);
  await app.deny(NO_PAUSE);
  const traffic = await app.traffic();

  expect((await app.rollout('promote', 1)).json).toMatchObject({ reason: 'Rejected', restored: true });

  await app.expectNoLoss(traffic);
  expect(await app.versions()).toEqual({ v1: 2 });
  expect(await app.footprint()).toEqual(before);
});
