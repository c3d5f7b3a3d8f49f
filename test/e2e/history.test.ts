import { cluster, modelTest, NO_WAITS, test } from '../support/app.js';
import { startCommand } from '../support/command.js';
import { idle } from '../support/objects.js';
import { withRole } from '../support/roles.js';

async function revisions(app, env = {}) {
  return (await app.rollout('history web', 0, env)).json.history[0].revisions;
}

async function expectKubectlToAgree(app, expect) {
  const rows = (await app.kubectl('rollout', 'history', 'deployment/web')).split('\n').slice(2);
  expect((await revisions(app)).map(({ revision, cause }) => `${revision} ${cause ?? '<none>'}`)).toEqual(
    rows.filter(Boolean).map((row) => row.replace(/ +/, ' ').trim()),
  );
}

test('history tells how each release ended, and undo goes to the last revision that worked', async ({
  app,
  expect,
  onTestFinished,
}) => {
  app.addsMessages = false;
  await app.deploy({ replicas: 1 });
  await app.rollout(`blue-green web --image lab/web:v2 -m second --hold 0 ${NO_WAITS}`);
  await app.rollout('rolling web --image lab/web:no', 1);
  const view = await withRole(app, 'view', onTestFinished);

  const createdAt = expect.stringMatching(/^\d{4}-.*Z$/);
  expect(await revisions(app, view)).toEqual(
    [
      [1, 'v1', null, null],
      [3, 'no', 'rollout rolling --image app=lab/web:no', 'failed'],
      [4, 'v2', 'second', 'succeeded'],
    ].map(([revision, tag, cause, outcome]) => ({
      ...{ revision, createdAt, cause, outcome },
      images: { app: `lab/web:${tag}` },
      current: revision === 4,
    })),
  );
  await expectKubectlToAgree(app, expect);
  const { stdout } = await startCommand(['history', 'web', '--revision=3', '-n', app.namespace], {
    ...cluster.env,
    ...view,
  }).ended;
  expect(stdout).toContain(
    'Changes since revision 1:\n@@ /spec/containers/app/image @@\n-"lab/web:v1"\n+"lab/web:no"\n',
  );

  await app.rollout('undo web --settle 0');
  expect(await app.versions()).toEqual({ v1: 1 });
  await expectKubectlToAgree(app, expect);

  expect((await app.rollout('undo web --to-revision 3', 1)).json.reason).toBe('ImagePullFailed');
  expect(await app.versions()).toEqual({ v1: 1 });
});

modelTest('undo and restart take a strategy, and pause like any release', async ({ app, expect }) => {
  app.addsMessages = false;
  await app.deploy({ replicas: 1 });
  await app.rollout('rolling web --image lab/web:v2 --settle 0');
  const before = await app.footprint();

  await app.rollout(`undo web --to-revision 1 --strategy canary --weight 50 ${NO_WAITS}`);
  expect(await app.versions()).toEqual({ v1: 1, v2: 1 });
  await app.rollout('promote');
  expect(await app.versions()).toEqual({ v1: 1 });
  expect(await app.footprint()).toEqual(before);

  const [old] = await app.pods();
  await app.rollout(`restart web --strategy blue-green --hold 0 ${NO_WAITS}`);
  expect(await app.pods()).toEqual([{ ...old, name: expect.not.stringContaining(old.name) }]);
  expect((await revisions(app)).map(({ revision }) => revision)).toEqual([2, 3, 4]);
  await expectKubectlToAgree(app, expect);
});

modelTest('an undo that cannot work is refused, and one with an id is harmless to repeat', async ({ app, expect }) => {
  await app.apply(idle(), idle({ name: 'api' }));
  await app.rolledOut();

  for (const [line, message] of [
    ['undo web', /has no earlier revision/],
    ['undo web --to-revision 7', /has no revision 7. The choices are: 1/],
    ['history web --revision 7', /has no revision 7/],
    ['undo -l app --to-revision 1', /takes one workload/],
    ['restart web --weight 20', /--weight goes with --strategy canary/],
  ])
    expect((await app.rollout(line, 2)).json.message, line).toMatch(message);
  expect(await app.writes()).toEqual([]);

  await app.rollout('rolling -l app --image lab/web:v2 --settle 0');
  await app.rollout('undo -l app --id job-7 --settle 0');
  expect((await app.rollout('undo -l app --id job-7')).json.outcome).toBe('unchanged');
  const { items } = await app.get('deployments');
  expect(items.map(({ spec }) => spec.template.spec.containers[0].image)).toEqual(['lab/web:v1', 'lab/web:v1']);
});
