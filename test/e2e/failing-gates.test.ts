import { modelTest } from '../support/app.js';
import { cronJob, failingJob } from '../support/apps.js';
import { webDeployment, webService } from '../support/manifests.js';
import { webStatefulSet } from '../support/sets.js';

const ROLLED_BACK = { reason: 'JobFailed', restored: true };

modelTest.for(['rolling', 'recreate', 'rolling --drain 1s', 'canary --weight 50 --drain 0'])(
  'a failed gate rolls back %s',
  async (strategy, { app, expect, onTestFinished }) => {
    await app.deploy({ replicas: 1 });
    const gate = `--check-job ${await failingJob(onTestFinished)} --settle 0`;
    expect((await app.rollout(`${strategy} web --image lab/web:v2 ${gate}`, 1)).json).toMatchObject(ROLLED_BACK);
    expect(await app.versions()).toEqual({ v1: 1 });
  },
);

modelTest(
  'a failed gate rolls back a first install, a StatefulSet and a second Deployment',
  async ({ app, expect, onTestFinished }) => {
    const gate = `--check-job ${await failingJob(onTestFinished)} --settle 0`;
    const side = (version, image) =>
      webDeployment({ name: `app-${version}`, replicas: 1, image, labels: { app: 'app', version } });
    const service = webService('app', { app: 'app', version: 'blue' });
    await app.release('rolling --settle 0', [webStatefulSet({ name: 'db' }), side('blue', 'lab/web:v1'), service]);

    const install = await app.release(`rolling ${gate}`, [webDeployment({ name: 'new', image: 'lab/web:v2' })], 1);
    const set = await app.rollout(`canary sts/db --weight 50 --image lab/web:v2 ${gate}`, 1);
    const pair = await app.release(`blue-green app-blue --drain 0 ${gate}`, [side('green', 'lab/web:v2')], 1);

    for (const { json } of [install, set, pair]) expect(json).toMatchObject(ROLLED_BACK);
    expect(await app.versions('app')).toEqual({ v1: 3 });
  },
);

modelTest(
  '--before-job runs at promote if the release paused before its first change',
  async ({ app, expect, onTestFinished }) => {
    await app.deploy({ replicas: 0 });

    await app.rollout(`canary web --image lab/web:v2 --weight 20 --before-job ${await failingJob(onTestFinished)}`);
    expect((await app.writes()).filter(({ objectRef }) => objectRef.resource === 'jobs')).toEqual([]);

    expect((await app.rollout('promote web', 1)).json.reason).toBe('JobFailed');
  },
);

modelTest(
  "gates run in an app's release, beside its revision and its pruning",
  async ({ app, expect, onTestFinished }) => {
    await app.release('rolling --app shop', [webDeployment(), webService(), cronJob('report')]);
    await app.release('canary --app shop --weight 50 --check-job test/fixtures/passing-job.yaml', [
      webDeployment({ image: 'lab/web:v2' }),
      webService(),
    ]);

    const { json } = await app.rollout(`promote --app shop --check-job ${await failingJob(onTestFinished)}`, 1);
    expect(json).toMatchObject(ROLLED_BACK);
  },
);
