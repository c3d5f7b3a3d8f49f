import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { connectCluster, startCluster } from '../cluster/index.js';
import { createNamespace, emptyNamespace } from '../cluster/namespaces.js';
import { appIn, test as base, cluster } from '../support/app.js';
import { andFurther, further } from '../support/further.js';
import { asList, webDeployment, webService } from '../support/manifests.js';
import { temporaryFolder } from '../support/roles.js';

const BOTH = '--context east --context west';
const QUICK = '--settle 0 --drain 0';
let started: Awaited<ReturnType<typeof startCluster>>;

beforeAll(async () => {
  started = await startCluster({ isSecond: true });
  await cluster.publishImage('lab/east-only:v2');
});
afterAll(() => started?.stop());

/** The same app in the same namespace of two clusters, and a kubeconfig that has both. */
const test = base.extend<{ both }>({
  async both({ app: east, task }, use) {
    const { expect, onTestFinished } = task.context;
    const { namespace } = east;
    const second = connectCluster(started.handle);
    await createNamespace(second.api, namespace);
    const west = appIn(namespace, expect, second);
    await Promise.all([east, west].map((app) => app.deploy({ replicas: 1 })));

    const merged = { apiVersion: 'v1', kind: 'Config', clusters: [], users: [], contexts: [] };
    for (const [name, app] of Object.entries({ east, west })) {
      const { clusters, users } = JSON.parse(
        await app.kubectl('config', 'view', '--minify', '--flatten', '-o', 'json'),
      );
      merged.clusters.push({ ...clusters[0], name });
      merged.users.push({ ...users[0], name });
      merged.contexts.push({ name, context: { cluster: name, user: name } });
    }
    const env = { KUBECONFIG: join(await temporaryFolder(onTestFinished), 'config') };
    await writeFile(env.KUBECONFIG, JSON.stringify(merged));
    await use({
      ...{ east, west },
      start: (line: string) => east.start(`${line} ${BOTH}`, env),
      rollout: async (line: string, code = 0, input?: string) =>
        (await east.rollout(`${line} ${BOTH}`, code, env, input)).json,
      versions: () => Promise.all([east.versions(), west.versions()]),
      footprints: () => Promise.all([east.footprint(), west.footprint()]),
    });
    await emptyNamespace(second.api, namespace);
  },
});

test('a canary pauses in both clusters under one id, and is promoted in both', async ({ both, expect }) => {
  const before = await both.footprints();
  const paused = await both.rollout(`canary web --image lab/web:v2 --weight 50 --parallel 2 ${QUICK}`);
  const { id } = paused;
  expect(paused).toMatchObject({
    outcome: 'paused',
    clusters: ['east', 'west'].map((context) => ({ context, id, outcome: 'paused' })),
  });
  expect(paused.next[0]).toBe(`rollout promote web --id ${id} -n ${both.east.namespace} ${BOTH}`);
  expect((await both.rollout('status web')).clusters.map(({ release }) => release.phase)).toEqual(['paused', 'paused']);

  expect(await both.rollout(`promote web --id ${id}`)).toMatchObject({ message: 'succeeded in east, west' });
  expect(await both.versions()).toEqual([{ v2: 1 }, { v2: 1 }]);
  expect(await both.footprints()).toEqual(before);
});

test.for(andFurther(['canary --weight 50'], ['rolling', 'blue-green --hold 0', 'rolling --parallel 2']))(
  'under `%s`, a failure in the second cluster undoes the first',
  async (strategy, { both, expect }) => {
    const before = await both.footprints();
    const drain = strategy.startsWith('rolling') ? '' : '--drain 0';
    expect(
      await both.rollout(
        `${strategy} web --image lab/east-only:v2 --pull-limit 1 --pull-denied-limit 1 --settle 0 ${drain}`,
        1,
      ),
    ).toMatchObject({
      ...{ outcome: 'failed', reason: 'ImagePullFailed', restored: true },
      clusters: [
        { context: 'east', outcome: 'aborted', reason: 'OtherClusterFailed', restored: true },
        { context: 'west', outcome: 'failed', restored: true },
      ],
    });
    expect(await both.versions()).toEqual([{ v1: 1 }, { v1: 1 }]);
    expect(await both.footprints()).toEqual(before);
  },
);

further(test)(
  'a failure in the first stops the second, and --no-undo-others keeps what is done',
  async ({ both, expect }) => {
    const stopped = await both.rollout('rolling web --image lab/web:typo', 1);
    expect(stopped.clusters[1]).toMatchObject({ outcome: 'unchanged', reason: 'NotStarted' });
    expect(await both.west.writes()).toEqual([]);

    const kept = await both.rollout(
      'rolling web --image lab/east-only:v2 --pull-limit 1 --settle 0 --no-undo-others',
      3,
    );
    expect(kept).toMatchObject({ message: 'succeeded in east; failed and rolled back in west', restored: false });
    expect(kept.next).toEqual([`rollout undo deployment/web -n ${both.east.namespace} --context east`]);
    expect(await both.versions()).toEqual([{ v2: 1 }, { v1: 1 }]);
  },
);

further(test)('what the second cluster would refuse changes neither', async ({ both, expect }) => {
  await both.west.kubectl('rollout', 'pause', 'deployment/web');
  expect(await both.rollout('rolling web --image lab/web:v2', 2)).toMatchObject({
    reason: 'Paused',
    clusters: [{ reason: 'NotStarted' }, { outcome: 'refused' }],
  });
  expect((await both.rollout('rolling web --image lab/web:v2 --context north', 2)).reason).toBe('ContextNotFound');
  expect((await both.rollout('switch web a=b', 2)).reason).toBe('InvalidOption');
  expect(await both.east.writes()).toEqual([]);
});

further(test)(
  'manifests are read once for all, and after a kill the finished cluster can still be aborted',
  async ({ both, expect }) => {
    const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { a: 'b' } };
    await both.rollout(
      'rolling -f - --settle 0',
      0,
      asList([settings, webDeployment({ replicas: 1, image: 'lab/web:v2' }), webService()]),
    );
    expect((await both.west.get('configmap/settings')).data).toEqual({ a: 'b' });

    const killed = both.start('rolling web --image lab/web:v3 --settle 5s --lock-duration 2s');
    await killed.said(/west: \[2\/3\]/);
    killed.child.kill('SIGKILL');
    expect(await both.east.versions()).toEqual({ v3: 1 });
    expect(await both.rollout('abort web')).toMatchObject({ message: 'undone in east, west', restored: true });
    expect(await both.versions()).toEqual([{ v2: 1 }, { v2: 1 }]);
  },
);
