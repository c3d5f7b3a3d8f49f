import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { modelTest, NO_WAITS, rolloutAnywhere, test } from '../support/app.js';
import { idle, inNamespace } from '../support/objects.js';

modelTest(
  'a dry run warns of a far-off share, and promote finds the gate that began the canary',
  async ({ app, expect, onTestFinished }) => {
    const folder = await mkdtemp(join(tmpdir(), 'gated-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const file = join(folder, 'rollout.yaml');
    await writeFile(file, 'check-cmd: ["exit 1"]\ncanary:\n  check-cmd: ["exit 0"]\n');
    await app.deploy({ replicas: 1 });
    const canary = (tag) => `canary web --image lab/web:${tag} --weight 10 ${NO_WAITS} --config ${file}`;

    expect((await app.rollout(`${canary('v2')} --dry-run`)).json.warnings).toContainEqual(
      expect.stringContaining('1 old + 1 new pods send 50% to the new version, not 10%'),
    );

    await app.rollout(canary('v3'));
    expect((await app.rollout('abort web')).stderr).toMatch(/^aborting canary release /m);

    const [promote] = (await app.rollout(canary('v2'))).json.next;
    await app.rollout(promote.replace('rollout ', ''));
    expect(await app.versions()).toEqual({ v2: 1 });
  },
);

test('the output names the namespace that is written to, and a CronJob that is left out', async ({ app, expect }) => {
  const web = idle();
  const { stderr } = await rolloutAnywhere(expect, 'rolling', [inNamespace(app.namespace, web)]);
  expect(stderr.split('\n')[0]).toMatch(new RegExp(`, namespace ${app.namespace}$`));

  const cronJob = (name, image) => ({
    ...{ apiVersion: 'batch/v1', kind: 'CronJob', metadata: { name, labels: web.metadata.labels } },
    spec: {
      ...{ schedule: '@yearly', suspend: true },
      jobTemplate: { spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'app', image }] } } } },
    },
  });
  await app.apply(cronJob('report', 'lab/web:v1'), cronJob('backup', 'lab/backup:v1'));
  const { warnings } = (await app.rollout('rolling -l app=web --image lab/web:v2 --dry-run')).json;
  expect(warnings).toEqual([expect.stringMatching(/^cronjob\/report: it matches the selector, and keeps its image/)]);
});

modelTest(
  'a workload that Flux manages can be restarted, and released once Flux leaves it alone',
  async ({ app, expect }) => {
    await app.apply(idle({ metadata: { labels: { 'kustomize.toolkit.fluxcd.io/name': 'shop' } } }));

    expect((await app.rollout('rolling web --image lab/web:v2', 2)).json.reason).toBe('ManagedByGitOps');
    expect((await app.rollout('restart web')).json.outcome).toBe('succeeded');
    await app.kubectl('annotate', 'deployment/web', 'kustomize.toolkit.fluxcd.io/reconcile=disabled');
    expect((await app.rollout('rolling web --image lab/web:v2')).json.outcome).toBe('succeeded');
  },
);

test('the log of a good release has no line for each count of pods', async ({ app, expect }) => {
  await app.deploy({ replicas: 3 });
  const began = Date.now();
  const { stderr } = await app.rollout('rolling web --image lab/web:v2 --settle 1s');
  // A slow one gets a further line every ten seconds.
  const further = Math.floor((Date.now() - began) / 10_000);
  expect(stderr.match(/of \d+ new pods? (is|are) ready/g).length, stderr).toBeLessThanOrEqual(1 + further);
  expect(stderr.trim().split('\n').length, stderr).toBeLessThanOrEqual(12 + further);
  expect(stderr).toContain('3 of 3 pods are ready');
});
