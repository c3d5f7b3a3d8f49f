import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../cluster/run.js';
import { cluster, modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { startCommand } from '../support/command.js';
import { further } from '../support/further.js';
import { webDeployment, webService } from '../support/manifests.js';
import { temporaryFolder } from '../support/roles.js';

modelTest('retried jobs are harmless, and late ones cannot promote what is not theirs', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const canary = `canary web --image lab/web:v2 --weight 50 ${QUICK}`;
  expect((await app.rollout('promote web', 2)).json.reason).toBe('NothingUnderWay');
  const { id, next } = (await app.rollout(canary)).json;
  const pods = await app.pods();
  expect(next).toEqual([
    `rollout promote web --id ${id} -n ${app.namespace}`,
    `rollout abort web --id ${id} -n ${app.namespace}`,
  ]);

  expect((await app.rollout(canary)).json).toMatchObject({ outcome: 'unchanged', id, next });
  expect((await app.rollout('resume')).json).toMatchObject({ outcome: 'paused', id });
  for (const verb of ['promote', 'abort', 'resume']) {
    expect((await app.rollout(`${verb} web --id other`, 2)).json).toMatchObject({
      reason: 'WrongRelease',
      message: expect.stringContaining(id),
    });
  }
  expect(await app.pods()).toEqual(pods);

  await app.rollout(`promote deployment web --id ${id}`);
  const writes = await app.writes();
  expect((await app.rollout(`promote deploy/web --id ${id}`)).json).toMatchObject({ outcome: 'unchanged', id });
  expect((await app.rollout('promote')).json).toMatchObject({ outcome: 'unchanged', id });
  expect((await app.rollout('promote web --id other', 2)).json.reason).toBe('WrongRelease');
  for (const line of ['abort web', 'abort', 'resume web', canary, 'recreate web --image lab/web:v2']) {
    expect((await app.rollout(line)).json.outcome).toBe('unchanged');
  }
  expect(await app.writes()).toEqual(writes);
});

modelTest('another change is refused during a release, unless it replaces it', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  await app.rollout(`blue-green web --image lab/web:v2 --no-switch --id job-1 ${NO_WAITS}`);
  const writes = await app.writes();

  const refused = await app.rollout('canary web --image lab/web:v3 --weight 50', 2);
  expect(refused.json).toMatchObject({
    reason: 'ReleaseUnderWay',
    message: expect.stringMatching(/job-1 .*lab\/web:v2.*--replace/),
  });
  await app.rollout('canary web --image nosuch=lab/web:v3 --weight 50 --replace', 2);
  expect(await app.writes()).toEqual(writes);

  await app.rollout(`canary web --image lab/web:v3 --weight 50 --replace --id job-2 ${NO_WAITS}`);
  expect(await app.versions()).toEqual({ v1: 1, v3: 1 });
  await app.rollout('promote --id job-1', 2);
  await app.rollout('abort --id job-2');

  expect((await app.rollout('promote web', 2)).json).toMatchObject({
    reason: 'NotPromotable',
    message: expect.stringContaining('aborted'),
  });
  expect(await app.footprint()).toEqual(before);
});

modelTest('--no-rollback leaves a failed release to look at, and abort undoes it later', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();

  const { json } = await app.rollout('rolling web --image lab/web:typo --no-rollback', 3);

  expect(json).toMatchObject({ outcome: 'failed', reason: 'ImagePullFailed', restored: false });
  expect(json.message).toContain(`rollout abort web --id ${json.id}`);
  expect(await app.versions()).toEqual({ v1: 1, 'typo (not ready)': 1 });
  expect((await app.rollout('status')).json.release).toMatchObject({
    phase: 'halted',
    failure: { reason: 'ImagePullFailed' },
  });
  expect(json.message).toContain(`-n ${app.namespace}`);
  for (const verb of ['promote', 'resume']) expect((await app.rollout(verb, 2)).json.reason).toBe('NotPromotable');
  expect((await app.rollout('abort')).json).toMatchObject({ outcome: 'aborted', restored: true });
  expect(await app.versions()).toEqual({ v1: 1 });
  expect(await app.footprint()).toEqual(before);
});

test("status shows each revision's pods and images, the real share, and what each Service selects", async ({
  app,
  expect,
}) => {
  await app.deploy();
  const { json, stderr } = await app.rollout(`canary web --image lab/web:v2 --weight 10 ${NO_WAITS}`);
  expect(stderr).toContain(
    '2 old + 1 new pods send 33.3% to the new version, not 10%: more replicas allow a finer share',
  );
  const pods = await app.pods();

  const status = (await app.rollout('status')).json;
  const text = await startCommand(['status', 'web', '-n', app.namespace], cluster.env).ended;

  expect(status).toMatchObject({
    outcome: 'paused',
    id: json.id,
    next: json.next,
    release: { strategy: 'canary', phase: 'paused', step: 3 },
  });
  const [{ revisions, services, actualWeight }] = status.workloads;
  expect(actualWeight).toBe(33.3);
  expect(revisions).toMatchObject([
    { role: 'candidate', revision: null, images: { app: 'lab/web:v2' }, readyPods: 1, share: 33.3 },
    { role: 'current', revision: 1, images: { app: 'lab/web:v1' }, readyPods: 2, share: 66.7 },
  ]);
  expect(services).toEqual([
    {
      name: 'web',
      selector: { app: 'web' },
      pinned: false,
      selects: { [revisions[0].name]: 1, [revisions[1].name]: 2 },
    },
  ]);
  expect(text.stdout).toMatch(/candidate +1\/1 +33.3% +app=lab\/web:v2\n +1 \(current\) +2\/2 +66.7% +app=lab\/web:v1/);
  expect(text.stdout).toMatch(/web +1 of the candidate, 2 of revision 1 +app=web/);
  for (const { name } of pods) expect(text.stdout).toContain(name);
});

modelTest('a tag that may have been pushed again points to a restart', async ({ app, expect }) => {
  await app.deploy({ replicas: 0, image: 'lab/web:latest' });

  const { json } = await app.rollout('rolling web --image lab/web:latest');

  expect(json).toMatchObject({
    outcome: 'unchanged',
    next: [`rollout restart web -n ${app.namespace}`],
  });
});

test('helm upgrades without a conflict after good and rolled-back releases', async ({ app, expect }) => {
  const helm = (verb, ...values) =>
    run(
      ['helm', verb, 'web', 'charts/demo', '-n', app.namespace, ...values.map((each) => `--set=${each}`)],
      cluster.env,
    );
  await helm('install', 'replicas=1');
  await app.rolledOut();
  const before = await app.footprint();

  await app.rollout(`canary web --image lab/web:v2 --steps 50 --interval 0 ${NO_WAITS}`);
  await app.rollout('blue-green web --image lab/web:typo', 1);
  await app.rollout('rolling web --image lab/web:typo --max-surge 2', 1);
  expect(await app.footprint()).toEqual(before);

  await helm('upgrade', 'replicas=0', 'image.tag=v3');
  expect((await app.get('deployment/web')).spec).toMatchObject({
    replicas: 0,
    template: { spec: { containers: [{ image: 'lab/web:v3' }] } },
  });
});

further(test)(
  'a server-side apply has no conflict afterwards, and what was applied during the pause stays',
  async ({ app, expect }) => {
    const apply = (manager, ...objects) => app.send(`apply --server-side --field-manager=${manager}`, ...objects);
    await apply('pipeline', webDeployment({ replicas: 1 }), webService());
    await app.rolledOut();

    await app.rollout(`blue-green web --image lab/web:v2 --no-switch --hold 0 ${NO_WAITS}`);
    await apply('colleague', {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'web', labels: { team: 'shop' } },
    });
    await app.rollout('promote web');

    await apply(
      'pipeline',
      webDeployment({ replicas: 0, image: 'lab/web:v3' }),
      webService('web', { app: 'web', extra: 'label' }),
    );
    const { managedFields, labels } = (await app.get('deployment/web')).metadata;
    expect(labels.team).toBe('shop');
    expect(managedFields.map(({ manager }) => manager).sort()).toEqual([
      'colleague',
      'kube-controller-manager',
      'pipeline',
    ]);
  },
);

test('structured logs go to a file, and hold no secret', async ({ app, expect, onTestFinished }) => {
  const file = join(await temporaryFolder(onTestFinished), 'log.jsonl');
  await app.deploy({ replicas: 0, container: { env: [{ name: 'PASSWORD', value: 'hunter2' }] } });

  const { stdout, stderr } = await app.rollout([
    'rolling',
    'web',
    '--image=lab/web:v2',
    '--log-file',
    file,
    '--log-level=debug',
  ]);

  const log = await readFile(file, 'utf8');
  const entries = log
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(entries).toContainEqual(expect.objectContaining({ msg: 'request', method: 'PATCH', status: 200 }));
  expect(entries.at(-1)).toMatchObject({ msg: 'ended', outcome: 'succeeded' });
  expect(log + stdout + stderr).not.toMatch(/hunter2|Bearer/);
});
