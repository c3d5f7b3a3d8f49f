import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { test as base, cluster, NO_WAITS } from '../support/app.js';
import { andFurther, further } from '../support/further.js';
import { webDeployment, webService } from '../support/manifests.js';
import { configMap, idle, secret } from '../support/objects.js';
import { temporaryFolder, withRole } from '../support/roles.js';

const test = base.extend<{ jobFile }>({
  async jobFile({ task }, use) {
    const folder = await temporaryFolder(task.context.onTestFinished);
    await use(async (name: string, script: string, { container = {}, labels = {}, save = (text) => text } = {}) => {
      const containers = [{ name: 'app', command: ['sh', '-c', script], ...container }];
      const template = { metadata: { labels }, spec: { containers, terminationGracePeriodSeconds: 1 } };
      const file = join(folder, `${name}.yaml`);
      await writeFile(
        file,
        save(stringify({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec: { template } })),
      );
      return file;
    });
  },
});

const jobsOf = async (app) => (await cluster.api('GET', `/apis/batch/v1/namespaces/${app.namespace}/jobs`)).items;
const jobsCreated = async (app) =>
  (await app.writes()).filter(({ verb, requestURI }) => verb === 'create' && requestURI.includes('/jobs')).length;

test('--check-job reaches only the new pods, shows its log, runs again at promote, and leaves nothing', async ({
  app,
  jobFile,
  expect,
  onTestFinished,
}) => {
  await app.deploy();
  const edit = await withRole(app, 'edit', onTestFinished);
  const before = await app.footprint();
  const script =
    'until timeout 2 wget -qO /dev/null $ROLLOUT_URL; do sleep 1; done; for i in 1 2 3 4 5 6; do wget -qO- $ROLLOUT_URL; done';
  const save = (text) => `\uFEFF${text.replaceAll('\n', ' \r\n')}\r\n`;
  const file = await jobFile('smoke', script, { save });

  const { stderr } = await app.rollout(
    `canary web --image lab/web:v2 --weight 30 --check-job ${file} ${NO_WAITS}`,
    0,
    edit,
  );
  expect(stderr.match(/│ v\d/g)).toEqual(Array(6).fill('│ v2'));

  // The Job is part of the record.
  await writeFile(file, 'not a Job');
  expect((await app.rollout('promote web', 0, edit)).stderr).toMatch(/│ v2 web-/);
  // At 30%, again at promote, and at 100%.
  expect(await jobsCreated(app)).toBe(3);
  expect(await jobsOf(app)).toEqual([]);
  expect(await app.footprint()).toEqual(before);
});

test('a Job that fails, cannot start or does not end rolls the release back', async ({ app, jobFile, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  const failureOf = async (file, more = '') =>
    (await app.rollout(`blue-green web --image lab/web:v2 --check-job ${file} ${NO_WAITS} ${more}`, 1)).json.failure;

  expect(await failureOf(await jobFile('fails', 'echo "cart is empty"; exit 5'))).toMatchObject({
    reason: 'JobFailed',
    message: expect.stringContaining('exited with code 5'),
    logs: ['cart is empty'],
  });
  const typo = await jobFile('typo', 'true', { container: { image: 'lab/web:typo' } });
  expect((await failureOf(typo)).reason).toBe('ImagePullFailed');
  expect((await failureOf(await jobFile('hangs', 'sleep 300'), '--check-timeout 3s')).reason).toBe('JobTimeout');
  expect(await jobsOf(app)).toEqual([]);
  expect(await app.footprint()).toEqual(before);
});

test('--before-job runs the new image with the new configuration, and its failure changes no pod', async ({
  app,
  jobFile,
  expect,
}) => {
  await app.deploy({ replicas: 1 });
  const pods = await app.pods();
  const container = { envFrom: [{ configMapRef: { name: 'database' } }] };
  const file = await jobFile('migrate', 'echo "migrating $NAME to $VERSION"; exit 1', { container });
  const manifests = [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'database' }, data: { NAME: 'shop' } },
    webDeployment({ replicas: 1, image: 'lab/web:v2' }),
    webService(),
  ];

  const { json } = await app.release(`recreate --before-job ${file}`, manifests, 1);
  expect(json).toMatchObject({ reason: 'JobFailed', restored: true, failure: { logs: ['migrating shop to v2'] } });
  expect(await app.pods()).toEqual(pods);
  expect((await app.get('replicasets')).items).toHaveLength(1);
  expect((await app.get('configmaps')).items.map(({ metadata }) => metadata.name)).toEqual(['kube-root-ca.crt']);
});

further(test)(
  "while the old pods keep their configuration, a gate's Job reads the new one",
  async ({ app, jobFile, expect }) => {
    const container = { envFrom: [{ secretRef: { name: 'login' } }] };
    const settings = (value) => [secret('login', { PASSWORD: value }), configMap('schema', { SCHEMA: value })];
    const reader = idle({
      name: 'paused',
      container: { envFrom: [{ configMapRef: { name: 'schema' } }] },
      spec: { paused: true },
    });
    await app.deploy({ replicas: 1, container }, ...settings('old'), reader);
    const before = await app.footprint();
    const envFrom = [...container.envFrom, { configMapRef: { name: 'schema' } }];
    const save = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le');
    const file = await jobFile('show', 'echo "$PASSWORD $SCHEMA"; [ $ROLLOUT_WEIGHT = 0 ]', {
      container: { envFrom },
      save,
    });
    const manifests = [...settings('new'), webDeployment({ replicas: 1, container })];

    const started = await app.release(`blue-green --no-switch --before-job ${file} ${NO_WAITS}`, manifests);
    expect(started.stderr).toContain('│ new new');
    expect((await app.get('configmap/schema')).data.SCHEMA).toBe('old');

    // A gate that is given only now, and that fails once the traffic has moved.
    const { json } = await app.rollout(`promote web --check-job ${file}`, 1);
    expect(json.failure.logs).toEqual(['new new']);
    expect(await app.footprint()).toEqual(before);
  },
);

test.for(andFurther(['migrate'], ['smoke']))(
  'after a kill during %s, resume runs no Job twice',
  async (first, { app, jobFile, expect }) => {
    await app.deploy({ replicas: 1 });
    const gates = `--before-job ${await jobFile('migrate', 'sleep 3; echo migrated')} --check-job ${await jobFile('smoke', 'sleep 3')}`;
    const killAt = async (line, moment) => {
      const run = app.start(`${line} --lock-duration 2s`);
      await run.said(moment);
      run.child.kill('SIGKILL');
      return (await run.ended).stderr;
    };

    await killAt(`rolling web --image lab/web:v2 ${gates} --settle 0`, new RegExp(`running job/${first}`));
    if (first === 'migrate') expect(await killAt('resume web', /running job\/smoke/)).toContain('│ migrated');
    expect((await app.rollout('resume web')).stderr).not.toContain('migrate');
    const created = (await app.writes()).filter(
      ({ verb, requestURI, responseStatus }) =>
        verb === 'create' && requestURI.includes('/jobs') && responseStatus.code < 300,
    );
    expect(created.map(({ objectRef }) => objectRef.name.split('-')[0])).toEqual(['migrate', 'smoke']);
    expect(await app.versions()).toEqual({ v2: 1 });
  },
);

further(test)('a Job that is invalid, or that would get traffic, is refused', async ({ app, jobFile, expect }) => {
  await app.deploy({ replicas: 1 });
  const files = {
    'service/web would send traffic': await jobFile('serving', 'true', { labels: { app: 'web' } }),
    'unknown field': await jobFile('misspelt', 'true', { container: { comand: [] } }),
    'expected a Job': await jobFile('pod', 'true', { save: (text) => text.replace('Job', 'Pod') }),
    'expected one object': await jobFile('two', 'true', { save: (text) => `${text}---\n${text}` }),
  };
  for (const [words, file] of Object.entries(files)) {
    const { json } = await app.rollout(`rolling web --image lab/web:v2 --before-job ${file}`, 2);
    expect.soft(json).toMatchObject({ reason: 'InvalidJob', message: expect.stringContaining(words) });
  }
  expect(await app.writes()).toEqual([]);
});
