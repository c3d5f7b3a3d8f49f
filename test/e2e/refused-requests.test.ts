import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test as base, cluster, deleteAfter, NO_WAITS } from '../support/app.js';
import { further } from '../support/further.js';
import { temporaryFolder } from '../support/roles.js';

const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const BLUE_GREEN = `blue-green web --image lab/web:v2 --hold 0 ${NO_WAITS}`;
const JOB = {
  ...{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'smoke' } },
  spec: {
    template: {
      spec: { restartPolicy: 'Never', containers: [{ name: 'app', image: 'lab/web:v1', command: ['true'] }] },
    },
  },
};

const test = base.extend<{ job: string }>({
  async job({ task }, use) {
    const file = join(await temporaryFolder(task.context.onTestFinished), 'job.json');
    await writeFile(file, JSON.stringify(JOB));
    await use(file);
  },
});

/** Its Service does not exist, so the API server answers 500 to the Jobs that meet the condition. */
async function breakWebhook({ namespace, eventually }, onTestFinished, name: string, expression: string) {
  const webhook = {
    ...{ name: 'down.example.com', sideEffects: 'None', admissionReviewVersions: ['v1'] },
    clientConfig: { service: { namespace, name: 'absent' } },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    rules: [{ apiGroups: ['batch'], apiVersions: ['v1'], resources: ['jobs'], operations: ['CREATE'] }],
    matchConditions: [{ name: 'chosen', expression: `object.metadata.name == "${name}" || ${expression}` }],
  };
  deleteAfter(onTestFinished, `${WEBHOOKS}/${namespace}-${name}`);
  await cluster.api('POST', WEBHOOKS, { metadata: { name: `${namespace}-${name}` }, webhooks: [webhook] });
  const jobs = `/apis/batch/v1/namespaces/${namespace}/jobs?dryRun=All`;
  await eventually(() => cluster.api('POST', jobs, { ...JOB, metadata: { name } }).then(() => '', String)).toMatch(
    'webhook',
  );
}

test("a webhook that is down fails a gate's Job at its deadline, and is not taken for an outage", async ({
  app,
  job,
  expect,
  onTestFinished,
}) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  await breakWebhook(app, onTestFinished, 'writes', '!request.dryRun');

  for (const gate of [`--check-job ${job} --check-timeout 3s`, `--before-job ${job} --before-job-timeout 1s`]) {
    const { json } = await app.rollout(`${BLUE_GREEN} ${gate}`, 1);
    expect(json).toMatchObject({ reason: 'Rejected', restored: true });
    expect(json.failure).toMatchObject({
      message: expect.stringMatching(/^job\/smoke-\w+ cannot be created/),
      detail: expect.stringContaining('down.example.com'),
    });
  }
  await breakWebhook(app, onTestFinished, 'dry-runs', 'request.dryRun');
  const { json } = await app.rollout(`${BLUE_GREEN} --check-job ${job}`, 2);

  expect(json).toMatchObject({ reason: 'Rejected', message: expect.stringContaining('down.example.com') });
  expect(await app.footprint()).toEqual(before);
});

further(test)(
  'a refused watch, and a Job that cannot be deleted, are reported and do not hold the release up',
  async ({ app, job, proxy, expect }) => {
    await app.deploy({ replicas: 1 });
    proxy.inject(({ method, resource, isWatch }) => {
      if (isWatch && resource === 'pods') return '403';
      return method === 'DELETE' && resource === 'jobs' ? '500' : undefined;
    });

    const { stderr } = await app.rollout(`${BLUE_GREEN} --before-job ${job}`, 0, proxy.env);

    expect(stderr.match(/pods in namespace \S+ cannot be watched/g)).toHaveLength(1);
    expect(stderr).toMatch(/job\/smoke-\w+ cannot be deleted/);
    expect(await app.versions()).toEqual({ v2: 1 });
  },
);
