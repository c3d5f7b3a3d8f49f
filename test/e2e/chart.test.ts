import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../cluster/run.js';
import { cluster, NO_WAITS, test } from '../support/app.js';
import { further } from '../support/further.js';
import { guardHasGone, publishNode } from '../support/guard.js';
import { asList, webDeployment, webService } from '../support/manifests.js';
import { asAccount, temporaryFolder } from '../support/roles.js';
import { routesIn } from '../support/routes.js';
import { deploySet, webDaemonSet, webStatefulSet } from '../support/sets.js';
import { ROOT } from '../support/shell.js';

/** Installs the chart with these switches, and gives a way to run the command under its account. */
async function underChart(app, switches: string[], onTestFinished) {
  const values = switches.map((name) => `--set=${name}=true`);
  await run(['helm', 'install', 'releaser', join(ROOT, 'charts/rollout'), '-n', app.namespace, ...values], cluster.env);
  const env = await asAccount(app, 'releaser', onTestFinished);
  return (line: string, code = 0, input?: string) => app.rollout(line, code, env, input);
}

test.for(['demo', 'rollout'])('charts/%s passes helm lint', async (chart, { expect }) => {
  expect(await run(['helm', 'lint', '--strict', join(ROOT, 'charts', chart)], cluster.env)).toContain(
    '0 chart(s) failed',
  );
});

test("the chart's account releases a Deployment by every strategy, and may do no more", async ({
  app,
  expect,
  onTestFinished,
}) => {
  await Promise.all([app.deploy({ replicas: 1 }), deploySet(app, webStatefulSet({ name: 'db', replicas: 1 }))]);
  const rollout = await underChart(app, [], onTestFinished);
  const before = await app.footprint();

  await rollout(`canary web --image lab/web:v2 --weight 50 ${NO_WAITS}`);
  await rollout('status web');
  await rollout('promote web');
  await rollout(`blue-green web --image lab/web:v3 --no-switch ${NO_WAITS}`);
  await rollout('abort web');
  await rollout('recreate web --image lab/web:v3 --settle 0');
  const crashed = await rollout('rolling web --image lab/web:crash --crash-limit 1', 1);
  expect(crashed.json.failure.logs).toEqual(['fatal: DATABASE_URL is not set']);
  await rollout('undo web --settle 0');
  expect(await app.versions()).toEqual({ v2: 1 });
  expect(await app.footprint()).toEqual(before);

  for (const line of ['rolling sts/db --image lab/web:v2', 'rolling web --image lab/web:v3 --check-http /'])
    expect((await rollout(line, 2)).json.reason).toBe('Forbidden');
  expect((await rollout('rolling -f -', 2, asList([webDeployment({ name: 'other' })]))).json.reason).toBe('Forbidden');
});

further(test)('each switch of the chart allows what it names', async ({ app, expect, onTestFinished }) => {
  const switches = ['statefulSets', 'daemonSets', 'jobs', 'routes', 'portForward', 'manifests'];
  const rollout = await underChart(app, switches, onTestFinished);
  const manifests = (image: string) =>
    asList([
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { image } },
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'keys' }, stringData: { image } },
      webDeployment({
        replicas: 1,
        image,
        container: { envFrom: [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'keys' } }] },
      }),
      webService(),
      webStatefulSet({ name: 'db', replicas: 1, image }),
      webDaemonSet({ name: 'agent', image }),
    ]);
  await rollout('rolling -f - --app shop --settle 0', 0, manifests('lab/web:v1'));
  await rollout(`blue-green -f - --app shop --hold 0 ${NO_WAITS}`, 0, manifests('lab/web:v2'));

  const routes = routesIn(app, expect);
  await routes.apply(routes.manifest());
  const job = join(await temporaryFolder(onTestFinished), 'job.json');
  const spec = { template: { spec: { containers: [{ name: 'app', command: ['true'] }] } } };
  await writeFile(job, JSON.stringify({ apiVersion: 'batch/v1', kind: 'Job', spec }));
  await rollout(
    `canary web --image lab/web:v3 --route web --steps 100 --interval 0 --check-http / --check-job ${job} ${NO_WAITS}`,
  );
  expect(await app.versions('app')).toEqual({ v2: 3, v3: 1 });
});

further(test)('with `detach`, the chart makes an account for a guard', async ({ app, expect, onTestFinished }) => {
  await Promise.all([app.deploy({ replicas: 1 }), publishNode(cluster)]);
  const rollout = await underChart(app, ['detach'], onTestFinished);
  const line = `canary web --image lab/web:v2 --steps 50:5 --detach ${NO_WAITS}`;
  expect((await rollout(line, 2)).json.message).toContain('--guard-account');

  await rollout(`${line} --guard-account releaser-guard`);

  expect((await guardHasGone(app)).outcome).toBe('succeeded');
});
