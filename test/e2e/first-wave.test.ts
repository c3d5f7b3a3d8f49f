import { fileURLToPath } from 'node:url';
import { modelTest, test } from '../support/app.js';
import { failingJob } from '../support/apps.js';
import { further } from '../support/further.js';
import { setRolledOut, webDaemonSet, webStatefulSet } from '../support/sets.js';

const PASSING = `--check-job ${fileURLToPath(new URL('../fixtures/passing-job.yaml', import.meta.url))}`;

/** The old pods that a release stopped, and the most new ones that it had. */
async function cost(app, release: () => Promise<unknown>) {
  const before = (await app.pods()).map(({ name }) => name);
  const uids = (await app.get('pods', '-l', 'app=web')).items.map(({ metadata }) => metadata.uid);
  const states = await app.statesDuring('pods', release);
  const isNew = ({ metadata, spec }) => metadata.labels?.app === 'web' && !spec.containers[0].image.endsWith('v1');
  const left = states.at(-1).filter(({ metadata }) => uids.includes(metadata.uid) && !metadata.deletionTimestamp);
  return {
    stopped: before.length - left.length,
    started: Math.max(...states.map((pods) => pods.filter(isNew).length)),
  };
}

test('under rolling, a gate judges the first new pod before any old one stops', async ({ app, expect }) => {
  await app.deploy({ replicas: 3 });
  const before = await app.footprint();
  const line = 'rolling web --check-http / --settle 0 --max-unavailable 1 --image';

  expect(await cost(app, () => app.rollout(`${line} lab/web:errors`, 1))).toEqual({ stopped: 0, started: 1 });
  expect(await app.footprint()).toEqual(before);

  const { stderr } = await app.rollout(`${line} lab/web:v2`);
  expect(stderr).toMatch(/start the first new pods.* to 1 pod failed.*replace the pods.* to 3 pods failed/s);
  expect(await app.footprint()).toEqual(before);
});

modelTest.for([
  ['', { stopped: 0, started: 2 }],
  ['--max-surge 0 --max-unavailable 3', { stopped: 3, started: 3 }],
  ['--max-surge 20', { stopped: 0, started: 7 }],
  ['--drain 1s', { stopped: 0, started: 2 }],
  ['--drain 1s --max-surge 0 --max-unavailable 1', { stopped: 1, started: 1 }],
])(
  '`rolling %s` of eight pods stops no more of them than its first wave needs',
  async ([flags, expected], { app, expect, onTestFinished }) => {
    await app.deploy({ replicas: 8 });
    const line = `rolling web --image lab/web:v2 --settle 0 ${flags}`;
    const gate = `--check-job ${await failingJob(onTestFinished)}`;

    const { plan } = (await app.rollout(`${line} ${gate} --dry-run`)).json;
    expect(plan[0].pods['deployment/web']).toEqual({ old: 8 - expected.stopped, new: expected.started });
    expect(await cost(app, () => app.rollout(`${line} ${gate}`, 1))).toEqual(expected);
    await app.rollout(`${line} ${PASSING}`);
    expect(await app.versions()).toEqual({ v2: 8 });
  },
);

modelTest.for([
  ['statefulset', () => webStatefulSet({ replicas: 3 })],
  ['daemonset', () => webDaemonSet()],
])('the first wave of a %s is one pod', async ([kind, manifest], { app, expect, onTestFinished }) => {
  await app.apply(manifest());
  await setRolledOut(app, `${kind}/web`);
  const line = `rolling ${kind}/web --image lab/web:v2 --settle 0`;
  const gate = `--check-job ${await failingJob(onTestFinished)}`;

  expect(await cost(app, () => app.rollout(`${line} ${gate}`, 1))).toEqual({ stopped: 1, started: 1 });
  await app.rollout(`${line} ${PASSING}`);
  expect(Object.keys(await app.versions())).toEqual(['v2']);
});

further(test)(
  'where the quota leaves no room for a first wave, the update goes on and says so',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 2 });
    await app.kubectl('create', 'quota', 'pods', '--hard=pods=2');
    await app.eventually(async () => (await app.get('resourcequota/pods')).status.used?.pods).toBe('2');

    const { stderr } = await app.rollout(
      'rolling web --image lab/web:v2 --max-unavailable 1 --check-http / --settle 0',
    );
    expect(stderr).toContain('there is no room for new pods beside the old ones');
    expect(await app.versions()).toEqual({ v2: 2 });
  },
);

modelTest(
  'resuming the Deployment during its first wave fails the release, and scaling it down is warned of',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 3 });
    const line = `rolling web --image lab/web:v2 --settle 1m ${PASSING}`;

    const resumed = app.start(line);
    await resumed.said(/watching the new pods/);
    await app.kubectl('rollout', 'resume', 'deployment/web');
    expect((await resumed.ended).json).toMatchObject({ reason: 'ChangedByOthers', restored: true });
    expect(await app.versions()).toEqual({ v1: 3 });

    const scaled = app.start(line);
    await scaled.said(/watching the new pods/);
    await app.kubectl('scale', 'deployment/web', '--replicas=1');
    expect((await scaled.ended).stderr).toContain('Kubernetes has stopped the old pods before the gates have passed');
  },
);

modelTest('a single replica has no first wave, so its gates run once', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });

  const { json } = await app.rollout(`rolling web --image lab/web:v2 ${PASSING} --dry-run`);

  expect(json.plan.map(({ step }) => step.kind)).toEqual(['replace', 'verify', 'commit']);
});
