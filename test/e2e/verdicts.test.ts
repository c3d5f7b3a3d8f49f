import { randomUUID } from 'node:crypto';
import { cluster, modelTest, NO_WAITS, QUICK, test } from '../support/app.js';
import { andFurther, further } from '../support/further.js';
import { MORTAL, readinessProbe, webDeployment } from '../support/manifests.js';

const quota = (hard) => ({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'tight' }, spec: { hard } });

modelTest('zero ready pods is no success, even where the limits allow it', async ({ app, expect }) => {
  await app.deploy({ replicas: 1, spec: { strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } } });

  const { json } = await app.rollout('rolling web --image lab/web:crash --settle 0', 1);

  expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
  expect(await app.versions()).toEqual({ v1: 1 });
});

further(test)(
  'recreate waits for an old pod that ignores SIGTERM, and rolling says that it is still stopping',
  async ({ app, expect }) => {
    const script = '[ $VERSION = v3 ] && exec web; trap "" TERM; web & until [ -e /tmp/end ]; do sleep 1; done';
    // The container may end under the exec, which then fails.
    const end = ({ name }) => app.kubectl('exec', name, '--', 'touch', '/tmp/end').catch(String);
    await app.deploy({
      replicas: 1,
      container: { command: ['sh', '-c', script] },
      pod: { terminationGracePeriodSeconds: 200 },
    });
    const [first] = await app.pods();

    const recreate = app.start('recreate web --image lab/web:v2 --settle 0');
    await recreate.said(/waiting for 1 old pod to stop/);
    await app.sleep(2000);
    expect(await app.pods(), 'no new pod starts beside the old one').toEqual([]);
    await end(first);
    expect((await recreate.ended).code).toBe(0);
    expect((await app.get('pods')).items.filter(({ status }) => status.phase === 'Running')).toHaveLength(1);

    const [second] = await app.pods();
    const { json } = await app.rollout('rolling web --image lab/web:v3 --settle 0');
    await end(second);
    expect(json.message).toContain('1 pod is still stopping');
    expect(json.workloads[0].stoppingPods).toContain(second.name);
  },
);

modelTest('a container without a probe that exits after 3 s fails while it settles', async ({ app, expect }) => {
  await app.cluster.publishImage('lab/web:brief', { DIE_AFTER: 3 });
  await app.deploy({ replicas: 1, container: { readinessProbe: undefined } });

  const { json, stderr } = await app.rollout('rolling web --image lab/web:brief --settle 30s', 1);

  expect(stderr).toContain('it has no readiness probe');
  expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true });
  expect(json.failure.logs).toContain('fatal: out of connections');
});

modelTest.for(['rolling', 'recreate', 'canary --steps 20', 'blue-green'])(
  '`%s` of zero replicas updates the template, and says that nothing was verified',
  async (command, { app, expect }) => {
    await app.deploy({ replicas: 0 });
    const before = await app.footprint();

    const { json } = await app.rollout(`${command} web --image lab/web:v2`);

    expect(json).toMatchObject({ outcome: 'succeeded', message: expect.stringContaining('nothing was verified') });
    expect((await app.get('deployment/web')).spec.template.spec.containers[0].image).toBe('lab/web:v2');
    expect(await app.footprint()).toEqual(before);
  },
);

further(test)(
  'a pull that fails on the network once is reported, and the release succeeds',
  async ({ app, expect }) => {
    const image = `${randomUUID().slice(0, 8)}.test/late:v2`;
    await app.deploy({ replicas: 1 });

    const release = app.start(`rolling web --image ${image} --settle 0`);
    await release.said(/! deployment\/web: container "app" cannot pull/);
    await cluster.publishImage(image);

    expect((await release.ended).json.outcome).toBe('succeeded');
    expect(await app.versions()).toEqual({ v2: 1 });
  },
);

modelTest('a pull that keeps failing on the network fails at the limit', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });

  const { json } = await app.rollout('recreate web --image never.test/web:v2 --pull-limit 2', 1);

  expect(json).toMatchObject({ reason: 'ImagePullFailed', failure: { hint: expect.stringContaining('host name') } });
});

further(test)('a new pod that is evicted is reported, and the release succeeds', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const release = app.start('canary web --image lab/web:v2 --weight 50 --settle 10 --drain 0');
  await release.said(/watching the new pods/);

  const victim = (await app.pods()).find(({ image }) => image === 'lab/web:v2');
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: victim.name } };
  await app.post(`/api/v1/namespaces/${app.namespace}/pods/${victim.name}/eviction`, eviction);
  const { json, stderr } = await release.ended;

  expect(stderr).toContain('a pod was evicted');
  expect(json.outcome).toBe('paused');
  expect(await app.versions()).toEqual({ v1: 1, v2: 1 });
});

test.for(
  andFurther(
    [
      [
        'volume',
        'MountFailed',
        {
          container: { volumeMounts: [{ name: 'login', mountPath: '/login' }] },
          pod: { volumes: [{ name: 'login', secret: { secretName: 'login' } }] },
        },
      ],
    ],
    [['variable', 'ContainerConfigInvalid', { container: { envFrom: [{ secretRef: { name: 'login' } }] } }]],
  ),
)(
  'a Secret missing from a %s fails the release if it lasts, and not if it comes late',
  async ([, reason, options], { app, expect }) => {
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'login' },
      stringData: { PASSWORD: 'hunter2' },
    };
    await app.deploy({ replicas: 1, ...options }, secret);
    await app.kubectl('delete', 'secret/login');

    const failed = await app.rollout('rolling web --image lab/web:v2 --blocked-timeout 2', 1);
    expect(failed.json).toMatchObject({
      reason,
      failure: { detail: expect.stringContaining('secret "login" not found') },
    });

    const release = app.start('rolling web --image lab/web:v3 --settle 0');
    await release.said(/secret "login" not found/);
    await app.apply(secret);
    expect((await release.ended).json.outcome).toBe('succeeded');
  },
);

further(test)(
  "an init container that fails is named with its own log, and a good one's pod is released",
  async ({ app, expect }) => {
    await Promise.all(['1', '2', 'bad'].map((tag) => cluster.publishImage(`lab/migrate:${tag}`)));
    const migrate = {
      name: 'migrate',
      image: 'lab/migrate:1',
      command: ['sh', '-c', 'echo "schema $VERSION"; [ $VERSION != bad ]'],
    };
    const sidecar = {
      name: 'proxy',
      image: 'lab/web:v1',
      env: [
        { name: 'PORT', value: '81' },
        { name: 'MODE', value: 'pause' },
      ],
    };
    const containers = [{ name: 'app', image: 'lab/web:v1', readinessProbe }, sidecar];
    await app.deploy({ replicas: 1, pod: { initContainers: [migrate], containers, terminationGracePeriodSeconds: 1 } });

    const { json, stderr } = await app.rollout('rolling web --image lab/migrate:bad --crash-limit 1', 1);
    expect(stderr).toMatch(/init container "migrate" exited with code 1[\s\S]*│ schema bad/);
    expect(json.failure).toMatchObject({ container: 'migrate', logs: ['schema bad'] });

    await app.rollout(`blue-green web --image lab/migrate:2 --image proxy=lab/web:v2 --hold 0 ${NO_WAITS}`);
    const { spec } = (await app.get('deployment/web')).spec.template;
    expect([...spec.initContainers, ...spec.containers].map(({ image }) => image)).toEqual([
      'lab/migrate:2',
      'lab/web:v1',
      'lab/web:v2',
    ]);
  },
);

test("a quota with no room fails a release in the quota's words, unless the release may stop a pod", async ({
  app,
  expect,
}) => {
  await app.deploy({ replicas: 1, container: { imagePullPolicy: 'Always' } }, quota({ pods: '1' }));

  const { json, stderr } = await app.rollout('rolling web --image lab/web:v2 --blocked-timeout 2', 1);

  expect(stderr).toMatch(/resourcequota\/tight has no room for 1 more pod[\s\S]*! .*exceeded quota: tight[\s\S]*✖/);
  expect(json).toMatchObject({ reason: 'QuotaExceeded', restored: true });

  const through = await app.rollout('rolling web --image lab/web:v2 --max-unavailable 1 --settle 0');

  expect(through.stderr).toContain('going on without checking that the images can be pulled');
  expect(await app.versions()).toEqual({ v2: 1 });
});

test('no old pod stops before a new one has passed its readiness gate and minReadySeconds', async ({ app, expect }) => {
  const open = async (pod) => {
    const patch = { status: { conditions: [{ type: 'example.com/open', status: 'True' }] } };
    await app.kubectl('patch', 'pod', pod.name, '--subresource=status', '-p', JSON.stringify(patch));
  };
  const find = async (tag) => (await app.pods()).find(({ image }) => image.endsWith(tag));
  const gated = {
    replicas: 1,
    spec: { minReadySeconds: 3 },
    pod: { readinessGates: [{ conditionType: 'example.com/open' }] },
  };
  const deploying = app.deploy(gated);
  await app.eventually(() => find('v1')).toBeDefined();
  await open(await find('v1'));
  await deploying;

  const release = app.start('blue-green web --image lab/web:v2 --hold 0 --settle 0 --drain 0');
  await release.said(/a pod waits for a readiness gate/);
  const green = await find('v2');
  await open(green);
  expect((await release.ended).code).toBe(0);

  const { conditions } = (await app.get('pod', green.name)).status;
  const readyAt = Date.parse(conditions.find(({ type }) => type === 'Ready').lastTransitionTime);
  const [, switched] = (await app.writes()).filter(({ objectRef }) => objectRef.resource === 'services');
  expect(Date.parse(switched.requestReceivedTimestamp) - readyAt).toBeGreaterThanOrEqual(3000);
});

modelTest('a slow start is followed by watches, and never polled', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });

  await app.rollout('rolling web --image lab/web:slow --settle 0');

  // The pod takes 20 s. A list before the release, one for each of two watches, and one to confirm each.
  const reads = (await app.requests()).filter(
    ({ verb, objectRef }) => objectRef.resource === 'pods' && verb !== 'watch',
  );
  expect(reads.length).toBeLessThan(10);
});

modelTest('a canary that crashed during the pause is not promoted', async ({ app, expect }) => {
  await app.deploy({ replicas: 1, container: MORTAL });
  await app.rollout(`canary web --image lab/web:v2 --weight 50 ${QUICK}`);
  const canary = (await app.pods()).find(({ image }) => image === 'lab/web:v2');
  await app.crash(canary.name);
  await app
    .eventually(async () => (await app.get('pod', canary.name)).status.containerStatuses[0].restartCount)
    .toBe(1);

  const { json } = await app.rollout('promote web', 1);

  expect(json).toMatchObject({ reason: 'ContainerCrashed', restored: true, failure: { pod: canary.name } });
  expect(await app.versions()).toEqual({ v1: 1 });
});

modelTest('the same broken change again is not called unchanged', async ({ app, expect }) => {
  await app.apply(webDeployment({ replicas: 1, image: 'lab/web:typo' }));

  const { json } = await app.rollout('rolling web --image lab/web:typo', 1);

  expect(json).toMatchObject({ outcome: 'failed', reason: 'ImagePullFailed' });
});

test("a container's log cannot steer the terminal or the CI runner", async ({ app, expect }) => {
  const script = String.raw`[ $VERSION = v1 ] && exec web; printf '\033[2Jred\r::error::x\a\n##[error]y\n'; exit 1`;
  await app.deploy({ replicas: 1, container: { command: ['sh', '-c', script] } });

  const { stderr } = await app.rollout('rolling web --image lab/web:v2 --crash-limit 1', 1);

  expect(stderr).toContain('│ red ::error::x\n');
  expect(stderr).not.toMatch(/[^\P{Cc}\n]|##\[|^\s*::/mu);
});
