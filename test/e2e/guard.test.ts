import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll } from 'vitest';
import { createNamespace, emptyNamespace } from '../cluster/namespaces.js';
import { cluster, deleteAfter, NO_WAITS, QUICK, test } from '../support/app.js';
import { revisionsOf } from '../support/apps.js';
import { helmUser } from '../support/charts.js';
import { andFurther, further } from '../support/further.js';
import { crashCanary, guardHasGone, guardObjects, guardPod, OF_GUARDS, publishNode } from '../support/guard.js';
import { asList, MORTAL, webDeployment, webService } from '../support/manifests.js';
import { configMap, inNamespace, secret, single } from '../support/objects.js';
import { COUNTED, startPrometheus } from '../support/prometheus.js';
import { temporaryFolder, withRole } from '../support/roles.js';
import { routesIn } from '../support/routes.js';
import { deploySet, webDaemonSet, webStatefulSet } from '../support/sets.js';
import { ROOT } from '../support/shell.js';

const CANARY = 'canary web --image lab/web:v2 --detach';
const PAUSING = `${CANARY} --weight 50 ${NO_WAITS}`;
const byGuard = ({ user }) => user.username.includes(':rollout-guard-');

beforeAll(() => publishNode(cluster));

test('a guard takes a good canary through its steps and a promotion from elsewhere, and nothing is left', async ({
  app,
  expect,
  onTestFinished,
}) => {
  await app.deploy({ replicas: 1 });
  const [before, viewer] = await Promise.all([app.footprint(), withRole(app, 'view', onTestFinished)]);
  const traffic = await app.traffic();

  const { json } = await app.rollout(`${CANARY} --steps 50:1h,pause ${QUICK}`);

  expect(json).toMatchObject({ outcome: 'detached', reason: 'Detached' });
  const follower = app.start('status web --watch', viewer);
  const [job] = (await app.get('jobs')).items;
  expect((await app.rollout('promote web --now')).json).toMatchObject({ outcome: 'paused' });
  const { release } = (await app.rollout('status web')).json;
  expect(release).toMatchObject({ phase: 'paused', watchers: [{ name: `job/${job.metadata.name}` }] });
  expect((await app.rollout('promote web')).json.outcome).toBe('succeeded');
  expect((await follower.ended).code).toBe(0);
  expect(await guardHasGone(app)).toMatchObject({ id: json.id, outcome: 'succeeded' });
  await app.expectNoLoss(traffic);
  expect(await app.versions()).toEqual({ v2: 1 });
  expect(await app.footprint()).toEqual(before);
  const writes = (await app.writes()).filter(({ objectRef }) => objectRef.resource === 'deployments');
  expect(byGuard(writes.at(-1))).toBe(true);
});

test('a guard rolls back a canary that crashes, and status and history have the evidence', async ({ app, expect }) => {
  await app.deploy({ replicas: 1, container: MORTAL });
  const before = await app.footprint();
  const oldPods = await app.pods();
  const { json } = await app.rollout(`${CANARY} --weight 50 ${QUICK}`);
  expect(json).toMatchObject({ outcome: 'paused', reason: 'Detached' });
  const traffic = await app.traffic();

  const crashedAt = Date.now();
  await crashCanary(app);

  const cause = { reason: 'ContainerCrashed', logs: expect.arrayContaining(['fatal: out of connections']) };
  expect(await guardHasGone(app)).toMatchObject({ id: json.id, outcome: 'failed', cause });
  // Only the crashed pod may have lost any: the old one served throughout, and alone once the new one was stopped.
  const stop = (await app.writes()).find(
    (each) => byGuard(each) && each.verb === 'delete' && /^(pods|replicasets)$/.test(each.objectRef.resource),
  );
  const { failedAt, versions } = await traffic.stop();
  expect(failedAt.filter((at) => at < crashedAt - 1000 || at > Date.parse(stop.requestReceivedTimestamp))).toEqual([]);
  expect(versions.v1.count).toBeGreaterThan(0);
  expect(await app.pods()).toEqual(oldPods);
  expect(await app.footprint()).toEqual(before);
  for (const verb of ['status', 'history']) {
    const { stdout } = await app.cluster.start([verb, 'web', '-n', app.namespace]).ended;
    expect(stdout).toContain(
      `Release ${json.id} failed, and was rolled back: deployment/web: container "app" exited with code 4`,
    );
    expect(stdout).toContain('│ fatal: out of connections');
  }
});

/** A webhook on loopback, both here and in the guard's pod. `listen` starts the second, and resolves to what it will hear. */
async function webhook(app, onTestFinished) {
  const here = [];
  const server = createServer(async (request, response) =>
    response.end(void here.push(JSON.parse(await text(request)))),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address();
  const script = `http.createServer((request, response) => request.on('end', () => response.end(process.exit)).pipe(process.stdout))
    .listen(${port}, '127.0.0.1', () => fs.writeFileSync('/dev/shm/listening', ''))`;
  async function listen() {
    const pod = await guardPod(app);
    const heard = app.kubectl('exec', pod, '--', 'node', '-e', script).catch(({ stdout }) => stdout);
    await app.kubectl('exec', pod, '--', 'sh', '-c', 'until [ -e /dev/shm/listening ]; do sleep 0.2; done');
    return { heard: heard.then(JSON.parse) };
  }
  return { url: `http://127.0.0.1:${port}/hook`, here, listen };
}

test('a guard runs a gate with its credentials, rolls back when that begins to fail, and notifies', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const command = ['sh', '-c', 'touch /dev/shm/metrics; exec web'];
  await app.deploy({ replicas: 1, container: { command } });
  const [before, hook] = await Promise.all([app.footprint(), webhook(app, onTestFinished)]);
  const gate = '--check-http /metrics?key=s3cr3t-key --every 2';
  const { json, stderr } = await app.rollout(`${CANARY} --steps 50:1h ${gate} --notify ${hook.url} ${QUICK}`);
  expect(hook.here.map(({ event }) => event)).toEqual(['started', 'detached']);
  const [traffic, { heard }] = await Promise.all([app.traffic(), hook.listen()]);
  const visible = [stderr, await app.get('configmaps,pods,jobs'), await app.kubectl('logs', await guardPod(app))];
  expect(JSON.stringify(visible)).not.toMatch(/s3cr3t|\/hook/);

  const { name } = (await app.pods()).find(({ image }) => image.endsWith('v2'));
  await app.kubectl('exec', name, '--', 'rm', '/dev/shm/metrics');

  const ended = await guardHasGone(app);
  expect(ended).toMatchObject({ outcome: 'failed', cause: { gate: 'check-http' } });
  expect(JSON.stringify(ended)).not.toContain('s3cr3t');
  expect(await heard).toMatchObject({ id: json.id, event: 'ended', outcome: 'failed', restored: true });
  await app.expectNoLoss(traffic);
  expect(await app.footprint()).toEqual(before);
});

further(test)('two aborts, a promote and a guard at once give one writer and one outcome', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  // Its second step outlasts the test, so the promotion cannot end the release first.
  await app.rollout(`${CANARY} --steps 50,pause,100:1h --interval 0 ${NO_WAITS}`);

  const commands = ['promote web', 'abort web', 'abort web'].map((line) => app.start(line));
  const [promoted, ...aborts] = await Promise.all(commands.map(({ ended }) => ended));

  expect(aborts.map(({ code }) => code)).toEqual([0, 0]);
  expect([1, 2]).toContain(promoted.code);
  expect(await guardHasGone(app)).toMatchObject({
    outcome: 'aborted',
    cause: { message: expect.stringContaining('abort') },
  });
  const rolledBack = [promoted, ...aborts].filter(({ stderr }) => /deployment\/web: cleaning up/.test(stderr));
  const writes = await app.writes();
  const deletions = writes.filter(
    ({ verb, objectRef }) => verb === 'delete' && /^rollout-\w{10}$/.test(objectRef.name),
  );
  expect(deletions).toHaveLength(1);
  expect(rolledBack).toHaveLength(byGuard(deletions[0]) ? 0 : 1);
  expect(await app.versions()).toEqual({ v1: 1 });
  expect(await app.footprint()).toEqual(before);
});

test.for(
  andFurther(
    [['--guard-image lab/web:typo', /cannot pull lab\/web:typo/]],
    [
      ['--guard-image lab/web:v1', /"?node"?.* not found/],
      ['--guard-account default', /is forbidden: User "system:serviceaccount:/],
    ],
  ),
)(
  'a guard that cannot start is explained, and the release is rolled back: %s',
  async ([flags, why], { app, expect }) => {
    await app.deploy({ replicas: 1 });
    const before = await app.footprint();

    const { json, stderr } = await app.rollout(`${PAUSING} ${flags}`, 1);

    expect(json).toMatchObject({ reason: 'GuardFailed', restored: true });
    expect(stderr).toMatch(why);
    await guardHasGone(app);
    expect(await app.footprint()).toEqual(before);
  },
);

test('what cannot go to a guard is refused before any change', async ({ app, expect, onTestFinished }) => {
  await app.deploy({ replicas: 0 });
  const edit = await withRole(app, 'edit', onTestFinished);
  const refusals = [
    ['--check-cmd true', /--check-cmd runs on this machine/],
    [`--plugin ${join(ROOT, 'examples/plugins/forbid-log.js')} --forbid-log panic`, /"forbid-log" is a plugin/],
    ['--guard-account nobody', /no service account "nobody"/],
    ['--context a --context b', /takes one --context/],
    ['', /Role cannot be created[\s\S]*--guard-account/, edit],
  ];

  for (const [flags, why, env] of refusals)
    expect((await app.rollout(`${PAUSING} ${flags}`, 2, env)).json.message).toMatch(why);

  expect(await app.writes()).toEqual([]);
});

further(test)(
  'a guard passes the restricted level, may change only its own release, and no Service selects it',
  async ({ app, expect }) => {
    const securityContext = {
      ...{ runAsNonRoot: true, runAsUser: 65534, allowPrivilegeEscalation: false },
      ...{ capabilities: { drop: ['ALL'] }, seccompProfile: { type: 'RuntimeDefault' } },
    };
    await app.kubectl('label', 'namespace', app.namespace, 'pod-security.kubernetes.io/enforce=restricted');
    await app.deploy({
      replicas: 1,
      container: { securityContext, env: [{ name: 'MODE', value: 'pause' }], readinessProbe: undefined },
    });
    await app.rollout(PAUSING);

    const { metadata, spec } = await app.get('pod', await guardPod(app));
    const can = (...words) =>
      app
        .kubectl('auth', 'can-i', ...words, `--as=system:serviceaccount:${app.namespace}:${spec.serviceAccountName}`)
        .catch(() => 'no');
    const asked = [
      'patch deploy/web',
      'patch deploy/other',
      'delete deploy/web',
      'get secret/other',
      'list secrets',
      'create roles',
    ];
    expect(await Promise.all(asked.map((line) => can(...line.split(' '))))).toEqual([
      'yes',
      'no',
      'no',
      'no',
      'no',
      'no',
    ]);
    expect(Object.keys(spec.containers[0].resources)).toEqual(['limits', 'requests']);
    expect(await app.kubectl('get', 'endpointslices', '-o', 'json')).not.toContain(metadata.name);
    await app.rollout('promote web');
    await guardHasGone(app);
  },
);

further(test)('a guard refuses a program that is not its own', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  await app.rollout(PAUSING);
  const [{ metadata }] = (await app.get('configmaps', '-l', OF_GUARDS)).items;

  await app.kubectl('delete', 'configmap', metadata.name);
  await app.kubectl('create', 'configmap', metadata.name, '--from-literal=guard.js.gz=other');
  await app.kubectl('delete', 'pod', await guardPod(app));

  await app
    .eventually(() => app.kubectl('logs', `job/${metadata.name}`).catch(String))
    .toContain('does not hold the program');
  await app.rollout('abort web');
  expect(await app.versions()).toEqual({ v1: 1 });
});

further(test)(
  'an evicted guard comes back, keeps its hold, and goes on; promote --detach leaves the rest to it',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 2 });
    const before = await app.footprint();
    await app.rollout(`${CANARY} --steps 50:1h,pause,100:1h ${NO_WAITS}`);
    const release = async () => (await app.rollout('status web')).json.release;
    const [name, { waiting }] = [await guardPod(app), await release()];

    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
    await app.post(`/api/v1/namespaces/${app.namespace}/pods/${name}/eviction`, eviction);

    await app
      .eventually(async () => (await app.pods(OF_GUARDS)).map((pod) => pod.ready && pod.name !== name))
      .toEqual([true]);
    await app.eventually(async () => app.kubectl('logs', await guardPod(app))).toContain('keeping watch');
    expect(await release()).toMatchObject({ waiting, watchers: [expect.anything()] });
    await app.rollout('promote web --now');
    expect((await app.rollout('promote web --detach')).json.reason).toBe('UnderWay');
    expect((await app.rollout('status web')).json.workloads[0].actualWeight).toBe(100);
    await app.rollout('promote web --now');
    expect((await guardHasGone(app)).outcome).toBe('succeeded');
    expect(await app.footprint()).toEqual(before);
  },
);

further(test)('the same command again replaces the guard, and --expire works from one', async ({ app, expect }) => {
  await app.deploy({ replicas: 1 });
  const before = await app.footprint();
  await app.rollout(PAUSING);
  const first = await guardPod(app);
  expect((await app.rollout('promote web --check-http /', 2)).json.message).toContain(
    'not started with this --check-http',
  );

  await app.rollout(PAUSING);
  await app.eventually(async () => (await app.pods(OF_GUARDS)).map(({ name }) => name === first)).toEqual([false]);
  expect((await app.rollout('status web')).json.release.phase).toBe('paused');
  await app.rollout(`${PAUSING} --expire 1s`);

  expect(await guardHasGone(app)).toMatchObject({ outcome: 'aborted', cause: { reason: 'Expired' } });
  expect(await app.footprint()).toEqual(before);
});

further(test)(
  'a release with nothing to wait for ends without a guard, and one begun without --detach is not handed over',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 1 });
    expect((await app.rollout('rolling web --image lab/web:v3 --settle 0 --detach')).json.outcome).toBe('succeeded');
    await app.rollout(PAUSING.replace('--detach', ''));

    expect((await app.rollout(PAUSING, 2)).json.message).toContain('begun without --detach');
    expect((await app.rollout('promote web --detach', 2)).json.message).toContain('No guard has release');
    expect((await app.writes()).filter(({ objectRef }) => objectRef.resource === 'jobs')).toEqual([]);
  },
);

further(test)(
  'a command that is interrupted or killed while its guard starts leaves nothing',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 1 });
    const before = await app.footprint();
    await app.apply({
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'two' },
      spec: { hard: { pods: 2 } },
    });
    const line = `${PAUSING} --lock-duration 2`;
    expect((await app.rollout(`${line} --blocked-timeout 2`, 1)).json.failure.detail).toContain('exceeded quota');

    for (const signal of ['SIGINT', 'SIGKILL']) {
      await guardHasGone(app);
      const run = app.start(line);
      await app.eventually(async () => (await app.get('jobs')).items[0]?.spec.suspend).toBe(false);
      run.child.kill(signal);
      expect((await run.ended).code).toBe(signal === 'SIGINT' ? 130 : null);
      await app.rollout('abort web');
    }

    await guardHasGone(app);
    expect(await app.footprint()).toEqual(before);
  },
);

further(test)(
  'a guard frees the Service of a blue/green whose Deployment is replaced by force',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 1 });
    await app.rollout(`blue-green web --image lab/web:v2 --no-switch --detach ${NO_WAITS}`);

    await app.send('replace --force', single({ image: 'lab/web:v3' }));

    await app.eventually(() => guardObjects(app)).toEqual([]);
    expect((await app.get('service/web')).spec.selector).toEqual({ app: 'web' });
    expect((await app.footprint()).marks).toEqual([]);
  },
);

further(test)(
  'under --no-rollback a guard leaves a failed release as it is, and goes when that is aborted',
  async ({ app, expect }) => {
    await app.deploy({ replicas: 1, container: MORTAL });
    await app.rollout(`${PAUSING} --no-rollback`);

    await crashCanary(app);

    await app.eventually(async () => (await app.rollout('status web')).json.release.phase).toBe('halted');
    await app.rollout('abort web');
    expect((await guardHasGone(app)).cause.reason).toBe('ContainerCrashed');
  },
);

const HOLDING = `--steps 50:8 --detach ${NO_WAITS}`;
const side = (version, replicas) =>
  webDeployment({ name: `web-${version}`, replicas, labels: { app: 'web', version } });
const shop = (image, ...more) => [
  single({
    image,
    container: { ...MORTAL, envFrom: [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'keys' } }] },
  }),
  ...[webService(), configMap('settings', { image }), secret('keys', { image }), ...more],
];

/** Each begins a release that needs other permissions, and names a workload of it. */
const RELEASES = {
  async 'a StatefulSet'(app) {
    await deploySet(app, webStatefulSet(), webService());
    return [await app.rollout(`canary web --image lab/web:v2 ${HOLDING}`), 'statefulset/web'];
  },
  async 'a DaemonSet'(app) {
    await deploySet(app, webDaemonSet(), webService());
    return [await app.rollout(`canary web --image lab/web:v2 ${HOLDING}`), 'daemonset/web'];
  },
  async 'a pair'(app) {
    await app.apply(side('stable', 2), side('canary', 0), webService());
    await app.rolledOut('web-stable');
    return [
      await app.rollout(`canary web-stable --with web-canary --image lab/web:v2 ${HOLDING}`),
      'deployment/web-stable',
    ];
  },
  async 'a route'(app, expect) {
    const routes = routesIn(app, expect);
    await app.deploy({ replicas: 1 });
    await routes.apply(routes.manifest());
    return [await app.rollout(`canary web --image lab/web:v2 --route web ${HOLDING}`)];
  },
  async 'manifests with configuration'(app) {
    await app.release('rolling --settle 0', shop('lab/web:v1'));
    return [await app.release(`canary ${HOLDING}`, shop('lab/web:v2'))];
  },
  async 'a Job as a gate'(app, _expect, onTestFinished) {
    await app.release('rolling --settle 0', shop('lab/web:v1'));
    const file = join(await temporaryFolder(onTestFinished), 'job.json');
    const container = { name: 'app', command: ['true'], envFrom: [{ secretRef: { name: 'keys' } }] };
    await writeFile(
      file,
      JSON.stringify({
        apiVersion: 'batch/v1',
        kind: 'Job',
        spec: { template: { spec: { containers: [container] } } },
      }),
    );
    return [await app.release(`canary --check-job ${file} ${HOLDING}`, shop('lab/web:v2'))];
  },
  async 'a chart with hooks and a test'(app) {
    const { upgrade, release } = helmUser(app, 4);
    await upgrade({ replicas: 1 });
    await app.rolledOut();
    const hooks = { announce: { events: 'post-upgrade', policy: 'hook-succeeded' }, smoke: { events: 'test' } };
    return [await release(`canary --check-helm-test ${HOLDING}`, { replicas: 1, tag: 'v2', hooks })];
  },
  async 'a rolling update whose gates come after its first pods'(app) {
    await app.deploy({ replicas: 3 });
    return [await app.rollout('rolling web --image lab/web:v2 --check-http / --detach --settle 3')];
  },
  async Prometheus(app) {
    await app.deploy({ replicas: 1, container: COUNTED });
    const gate = ['--prometheus', await startPrometheus(app), '--check-metric', 'vector(1) > 0'];
    const line = [...`canary web --image lab/web:v2 ${HOLDING}`.split(' '), ...gate];
    return [await app.rollout(line, 0, { ROLLOUT_PROMETHEUS_TOKEN: 'a-long-token' })];
  },
};

further(test.for(Object.keys(RELEASES)))(
  'the Role of a guard is enough for %s',
  async (name, { app, expect, onTestFinished }) => {
    const [{ json }, workload] = await RELEASES[name](app, expect, onTestFinished);

    expect(json.outcome).toBe('detached');
    expect(await guardHasGone(app, workload)).toMatchObject({ id: json.id, outcome: 'succeeded' });
    expect(
      (await app.requests())
        .filter((each) => byGuard(each) && each.responseStatus.code === 403)
        .map(({ requestURI }) => requestURI)
        // Only a Deployment can have left a candidate, so nothing rests on this look.
        .filter((path) => !(/set\//.test(workload) && path.includes('/replicasets?'))),
    ).toEqual([]);
    await app
      .eventually(async () =>
        (await app.footprint()).marks.filter((title) => !/-rollout-\w{10}$|sh\.helm\.|smoke/.test(title)),
      )
      .toEqual([]);
  },
);

further(test)(
  'a guard rolls an app back, and prunes one, across namespaces and the whole cluster',
  async ({ app, expect, onTestFinished }) => {
    const other = await createNamespace(cluster.api);
    onTestFinished(() => emptyNamespace(cluster.api, other));
    const priority = { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name: other }, value: 0 };
    deleteAfter(onTestFinished, `/apis/scheduling.k8s.io/v1/priorityclasses/${other}`);
    // With `--namespace`, no manifest may name another.
    const env = { KUBECONFIG: join(await temporaryFolder(onTestFinished), 'config') };
    const config = JSON.parse(await app.kubectl('config', 'view', '--minify', '--flatten', '-o', 'json'));
    config.contexts[0].context.namespace = app.namespace;
    await writeFile(env.KUBECONFIG, JSON.stringify(config));
    const release = async (line, image, ...more) => {
      const items = asList(shop(image, inNamespace(other, single({ image })), ...more));
      const { code, stderr } = await app.cluster.start(`${line} --app shop -f -`.split(' '), env, items).ended;
      expect(code, stderr).toBe(0);
    };
    const expectEnding = async (outcome) => {
      expect((await guardHasGone(app)).outcome).toBe(outcome);
      await app.eventually(() => guardObjects(app, other)).toEqual([]);
      await app
        .eventually(() => app.kubectl('get', 'clusterroles,clusterrolebindings', '-l', OF_GUARDS, '-o', 'name'))
        .toBe('');
    };
    await release('rolling --settle 0', 'lab/web:v1', configMap('dropped', {}));

    await release(`canary --weight 50 --detach ${NO_WAITS}`, 'lab/web:v2', priority);
    await crashCanary(app);
    await expectEnding('failed');
    expect(await app.kubectl('get', 'priorityclass', other, '--ignore-not-found')).toBe('');
    expect((await app.rollout('history --app shop')).json.history[0].rolledBack.cause.reason).toBe('ContainerCrashed');

    await release(`canary ${HOLDING}`, 'lab/web:v3', priority);
    await expectEnding('succeeded');
    expect(await revisionsOf(app)).toEqual({ 1: 'superseded', 2: 'deployed' });
    expect(await app.kubectl('get', 'configmap', 'dropped', '--ignore-not-found')).toBe('');
  },
);
