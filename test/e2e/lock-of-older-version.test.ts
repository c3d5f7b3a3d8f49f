import { modelTest, NO_WAITS, test } from '../support/app.js';
import { further } from '../support/further.js';
import { expectNothingLeft, shop, startEndless } from '../support/locks.js';
import { asList, webDeployment, webService } from '../support/manifests.js';
import { withoutLeases } from '../support/roles.js';

const leaseName = (name: string) => `rollout-deployment-${name}-lock`;

/** What stops a command of version 0.1.0 that names this Deployment. These are the reads that it makes. */
async function obstacleToOlderRun(app, name: string) {
  const uid = (await app.get('deployments')).items.find(({ metadata }) => metadata.name === name)?.metadata.uid;
  const records = (await app.get('configmaps', '-l', 'kube-rollout/release')).items
    .map(({ metadata, data }) => ({ owners: metadata.ownerReferences ?? [], ...JSON.parse(data['release.json']) }))
    .filter(
      ({ owners, members, format, plan }) =>
        owners.some((owner) => owner.uid === uid) ||
        (format === 1 && plan && members.some((member) => member.role && member.name === name)),
    );
  if (records.length > 1) return 'several records';
  const wanted = [name, ...(records[0]?.members.map((member) => member.name) ?? [])].map(leaseName);
  if ((await app.get('leases')).items.some(({ metadata }) => wanted.includes(metadata.name))) return 'a Lease';
  return records[0]?.chunks === 0 ? 'a record that cannot be opened' : 'nothing';
}

/** Holds a Lease as version 0.1.0 does. */
async function holdLease(app, name: string, onTestFinished) {
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${app.namespace}/leases`;
  const spec = () => ({
    holderIdentity: 'older/1',
    leaseDurationSeconds: 600,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  });
  await app.post(leases, { metadata: { name: leaseName(name) }, spec: spec() });
  let renewing = Promise.resolve();
  const timer = setInterval(() => {
    renewing = renewing.then(() => app.cluster.api('PATCH', `${leases}/${leaseName(name)}`, { spec: spec() }));
  }, 2000);
  onTestFinished(() => clearInterval(timer));
  return async () => {
    clearInterval(timer);
    await renewing;
    await app.kubectl('delete', 'lease', leaseName(name));
  };
}

further(test)(
  'a run of 0.1.0 on one workload keeps out every command on a release of many',
  async ({ app, expect, onTestFinished }) => {
    await app.apply(...shop('a', 'b', 'c', 'd', 'web'), webService());
    await app.rolledOut();
    let letGo = await holdLease(app, 'd', onTestFinished);
    const line = `canary -l shop=yes --image lab/web:v2 --weight 50 ${NO_WAITS}`;
    expect((await app.rollout(line, 4)).json.message).toContain('older/1 has held deployment/d');
    expect(await app.writes()).toEqual([]);

    const queued = app.start(`${line} --wait-for-lock 3m`);
    await queued.said(/waiting for it/);
    await letGo();
    expect((await queued.ended).json.outcome).toBe('paused');

    letGo = await holdLease(app, 'd', onTestFinished);
    for (const verb of ['promote', 'resume', 'abort']) await app.rollout(`${verb} b`, 4);
    await letGo();
    await app.rollout('abort b');
    await expectNothingLeft(app, expect);
  },
);

test('a run of 0.1.0 is kept out of every workload of a release, and of no other', async ({
  app,
  expect,
  onTestFinished,
}) => {
  // The first in order is as wanted, and so is no part of the record.
  await app.apply(...shop('a', 'b', 'web'), webDeployment({ name: 'other', replicas: 0 }));
  await app.kubectl('set', 'image', 'deployment/a', 'app=lab/web:v2');
  const limited = await withoutLeases(app, onTestFinished);

  for (const [env, target, names, obstacle] of [
    [{}, '-l shop=yes', ['b', 'web'], 'a Lease'],
    [limited, '-l shop=yes', ['b', 'web'], 'several records'],
    [limited, '-f -', ['fresh'], 'several records'],
  ] as const) {
    const run = await startEndless(app, target, env, asList([webDeployment({ name: 'fresh', replicas: 1 })]));
    for (const name of names) expect(await obstacleToOlderRun(app, name)).toBe(obstacle);
    expect(await obstacleToOlderRun(app, 'other')).toBe('nothing');
    run.child.kill('SIGTERM');
    await run.ended;
    await expectNothingLeft(app, expect);
  }
});

modelTest('a run of 0.1.0 is kept out before the record is written', async ({ app, proxy, expect }) => {
  await app.apply(...shop('a', 'b'));
  const run = app.start('rolling -l shop=yes --image lab/web:v2', proxy.env);
  // The lock and its Lease are the first two.
  await proxy.killAtWrite(run, 3, false);

  expect(await obstacleToOlderRun(app, 'b')).toBe('a Lease');
  await app.kubectl('delete', 'leases', '--all');
  expect(await obstacleToOlderRun(app, 'b')).toBe('a record that cannot be opened');
});

further(test)(
  'without rights on Leases, a release of 0.1.0 is taken on only when it is at rest',
  async ({ app, expect, onTestFinished }) => {
    await app.deploy({ replicas: 1 });
    const limited = await withoutLeases(app, onTestFinished);
    await app.rollout(`canary web --image lab/web:v2 --weight 50 ${NO_WAITS}`);
    const saveAsOlderRun = async (phase: string) => {
      const [record] = (await app.get('configmaps', '-l', 'kube-rollout/release')).items;
      const state = { ...JSON.parse(record.data['release.json']), phase };
      await app.send('replace', { ...record, apiVersion: 'v1', data: { 'release.json': JSON.stringify(state) } });
    };

    await saveAsOlderRun('running');
    const { length } = await app.writes();
    for (const line of ['rolling web --image lab/web:v3', 'promote web', 'resume web', 'abort web'])
      expect((await app.rollout(line, 4, limited)).json.message).toContain('An older rollout may be at work');
    expect(await app.writes()).toHaveLength(length);

    await saveAsOlderRun('paused');
    expect((await app.rollout('promote web', 0, limited)).json.outcome).toBe('succeeded');
    await expectNothingLeft(app, expect);
  },
);
