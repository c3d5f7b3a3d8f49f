import { createNamespace, emptyNamespace } from '../cluster/namespaces.js';
import { appIn, cluster, modelTest, test } from '../support/app.js';
import { startCommand } from '../support/command.js';
import { andFurther, further } from '../support/further.js';
import { expectNothingLeft, locksIn, shop, startEndless, WATCHING } from '../support/locks.js';
import { asList, webDeployment } from '../support/manifests.js';
import { withoutLeases, withRole } from '../support/roles.js';

const landed = (writes) => writes.filter(({ responseStatus }) => responseStatus.code < 400);

test('runs with and without rights on Leases exclude each other, and take over from each other', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.apply(...shop('web'));
  const limited = await withoutLeases(app, onTestFinished);
  const viewer = await withRole(app, 'view', onTestFinished);

  for (const [first, second] of [
    [limited, {}],
    [{}, limited],
  ]) {
    const run = await startEndless(app, 'web --lock-duration 8', first);
    const holder = `/${run.child.pid}/`;
    expect((await app.rollout('resume web', 4, second)).json.message).toContain(holder);
    expect((await app.rollout('status web', 0, viewer)).json.release.holder).toContain(holder);
    run.child.kill('SIGKILL');

    expect((await app.rollout('abort web', 0, second)).json.outcome).toBe('aborted');
    await app.eventually(async () => (await app.get('leases')).items).toEqual([]);
    await expectNothingLeft(app, expect);
  }
  await app.rollout('rolling web --image lab/web:v3 --settle 0', 0, limited);
  await expectNothingLeft(app, expect);
});

modelTest('thirty workloads have one lock, which stops any of them and no other', async ({ app, expect }) => {
  const names = Array.from({ length: 29 }, (_, index) => `part-${index}`);
  await app.apply(...shop(...names, 'web'), webDeployment({ name: 'other', replicas: 0 }));
  const run = await startEndless(app, '-l shop=yes');
  const isLock = ({ objectRef }) => objectRef.resource === 'leases' || objectRef.name?.startsWith('rollout-lock-');

  for (const line of ['rolling part-17 --image lab/web:v3', 'promote part-28', 'resume part-3'])
    expect((await app.rollout(line, 4)).json.reason).toBe('Locked');
  const writes = (await app.writes()).filter(isLock);
  expect(new Set(writes.map(({ objectRef }) => objectRef.name)).size).toBe(2);
  expect(writes.filter(({ verb }) => verb !== 'update')).toHaveLength(2);

  await app.rollout('rolling other --image lab/web:v3 --settle 0');
  run.child.kill('SIGTERM');
  expect((await run.ended).json).toMatchObject({ outcome: 'aborted', restored: true });
  await expectNothingLeft(app, expect);
});

further(test)(
  'a lock over two namespaces is renewed in one, and holds in both',
  async ({ app, expect, onTestFinished }) => {
    const namespace = `${app.namespace}-far`;
    await createNamespace(cluster.api, namespace);
    onTestFinished(() => emptyNamespace(cluster.api, namespace));
    const far = appIn(namespace, expect);
    await Promise.all([app.apply(...shop('web')), far.apply(...shop('api'))]);
    const manifests = [
      webDeployment({ replicas: 1, metadata: { namespace: app.namespace } }),
      webDeployment({ name: 'api', replicas: 0, metadata: { namespace } }),
    ];
    const line = 'rolling -f - --image lab/web:v2 --settle 3m --lock-duration 8'.split(' ');
    const run = startCommand(line, cluster.env, asList(manifests));
    onTestFinished(() => run.child.kill('SIGKILL'));
    await run.said(WATCHING);
    const versions = async () => (await Promise.all([app, far].map(locksIn))).flat().map(({ metadata }) => metadata);
    const before = await versions();

    expect((await far.rollout('resume api', 4)).json.message).toContain(`/${run.child.pid}/`);
    const after = await versions();
    expect(
      after.filter(({ resourceVersion }, index) => resourceVersion !== before[index].resourceVersion),
    ).toHaveLength(1);

    run.child.kill('SIGKILL');
    expect((await far.rollout('abort api')).json.outcome).toBe('aborted');
    for (const each of [app, far]) await expectNothingLeft(each, expect);
  },
);

modelTest('a lock that is tidied away is made again, and the release goes on', async ({ app, expect }) => {
  await app.apply(...shop('web', 'api'));
  const run = await startEndless(app, '-l shop=yes');

  for (const kind of ['configmaps', 'leases']) {
    const read = async () => (await app.get(kind)).items.find(({ metadata }) => metadata.name.includes('-lock'));
    await app.eventually(read).toBeDefined();
    const { name, uid } = (await read()).metadata;
    await app.kubectl('delete', kind, name, '--wait=false');
    await app.eventually(async () => (await read())?.metadata.uid ?? uid).not.toBe(uid);
  }

  await app.rollout('resume api', 4);
  expect(run.output.stderr).not.toContain('rolling back');
  run.child.kill('SIGTERM');
  expect((await run.ended).json).toMatchObject({ outcome: 'aborted', restored: true });
  await expectNothingLeft(app, expect);
});

test.for(andFurther(['abort web'], ['resume web --settle 0']))(
  'a run whose lock was deleted stops, if `%s` has come and gone meanwhile',
  async (line, { app, expect, onTestFinished }) => {
    await app.apply(...shop('web'));
    const limited = await withoutLeases(app, onTestFinished);
    const run = await startEndless(app, 'web --lock-duration 10m', limited);
    run.child.kill('SIGSTOP');
    await app.kubectl('delete', 'configmaps', '-l', 'kube-rollout/lock');
    await app.rollout(line);
    const { length } = await app.writes();

    run.child.kill('SIGCONT');

    expect(await run.ended).toMatchObject({ code: 4, json: { reason: 'Locked' } });
    expect(landed((await app.writes()).slice(length))).toEqual([]);
  },
);
