import { describe } from 'vitest';
import { FIXTURES, isRecord, readFixture } from '../stored/fixtures.js';
import { pathOf, restore, update } from '../stored/restore.js';
import { appIn, test as base, cluster } from '../support/app.js';
import { routesIn } from '../support/routes.js';

const test = base.extend<{ restored }>({
  /** Puts a fixture into the test's namespace, and into a second one if it has two. */
  async restored({ app, task }, use) {
    const { expect, onTestFinished } = task.context;
    await use(async (name: string) => {
      const fixture = readFixture(name);
      const apps = [app];
      if (new Set(fixture.items.map(({ metadata }) => metadata.namespace)).size > 1) {
        const other = `${app.namespace}-other`;
        await app.post('/api/v1/namespaces', { metadata: { name: other } });
        onTestFinished(() => cluster.api('DELETE', `/api/v1/namespaces/${other}`));
        apps.push(appIn(other, undefined, expect));
      }
      if (fixture.items.some(({ kind }) => kind === 'HTTPRoute')) await cluster.gateway();
      return { ...(await restore(fixture, apps)), apps };
    });
  },
});

const WEB = ['Deployment/web', 'Service/web'];
const one = (objects = WEB, pods = 1) => ({
  promote: { objects, versions: { v2: pods } },
  abort: { objects, versions: { v1: pods } },
});

/** What each namespace holds afterwards, but for copies of configuration. */
const ENDS = {
  canary: one(WEB, 2),
  'blue-green': one(WEB, 2),
  configuration: one([...WEB, 'ConfigMap/settings', 'Secret/keys']),
  'new-workload': {
    ...one(),
    promote: { objects: [...WEB, 'Deployment/worker', 'Service/worker'], versions: { v2: 2 } },
  },
  'stateful-set': one(['StatefulSet/web'], 2),
  'daemon-set': one(['DaemonSet/web'], 2),
  pair: one(['Deployment/web-blue', 'Service/web']),
  'routed-canary': one(),
  gates: one(),
  'killed-in-two-namespaces': one(['Deployment/web']),
};

/** The manifests that must hold afterwards. */
function manifestsAfter(verb, { before = [], manifests }) {
  if (verb === 'abort') return before;
  // A pair's canary ends in the first Deployment, and the others were given only an image.
  const isWhole = manifests && !manifests.some(({ metadata }) => metadata.name === 'web-green');
  return isWhole ? manifests : JSON.parse(JSON.stringify(before).replaceAll('lab/web:v1', 'lab/web:v2'));
}

describe.for(FIXTURES)('the stored release %s', (file) => {
  const [name] = file.split('@');

  test.for([
    ['promote', 'succeeded'],
    ['abort', 'aborted'],
  ])('takes `%s`', async ([verb, outcome], { app, restored, expect }) => {
    const fixture = await restored(file);

    const { json, stderr } = await app.rollout(verb === 'promote' ? 'promote --settle 0' : verb);

    expect(json).toMatchObject({ outcome, id: 'stored' });
    expect(stderr).not.toMatch(/someone else/i);
    for (const each of fixture.apps) {
      expect(await each.versions('app')).toEqual(ENDS[name][verb].versions);
      const { marks, objects } = await each.footprint();
      // A copy of configuration stays while a revision reads it.
      const isKept = (title) => verb === 'promote' && /^(ConfigMap\/settings|Secret\/keys)-rollout-/.test(title);
      expect(marks.filter((title) => !isKept(title))).toEqual([]);
      expect(
        Object.keys(objects)
          .filter((title) => !isKept(title))
          .sort(),
      ).toEqual(ENDS[name][verb].objects.toSorted());
    }
    for (const manifest of manifestsAfter(verb, fixture)) {
      const live = await cluster.api(
        'GET',
        pathOf({ ...manifest, metadata: { namespace: app.namespace, ...manifest.metadata } }),
      );
      expect(live).toMatchObject(manifest);
      expect(live.spec?.selector).toEqual(manifest.spec?.selector);
      expect(live.spec?.paused).toBeUndefined();
      expect(live.spec?.updateStrategy?.type ?? 'RollingUpdate').toBe('RollingUpdate');
      expect(live.spec?.updateStrategy?.rollingUpdate.partition ?? 0).toBe(0);
      expect(live.metadata.annotations).not.toHaveProperty(['kube-rollout/held']);
    }
    if (!fixture.before) expect((await app.get('service/web')).spec.selector).toEqual({ app: 'web' });
    if (name === 'routed-canary') expect(await routesIn(app, expect).weights()).toEqual(['web 1']);
    // The Job's file is in the record alone, and its log shows which version answered.
    if (name === 'gates') expect(/│ v2 web-/.test(stderr)).toBe(verb === 'promote');
  });
});

test('a record of a newer format is refused, and left alone', async ({ app, restored, expect }) => {
  const { items } = await restored('canary');
  await update(pathOf(items.find(isRecord)), ({ data }) => {
    data['release.json'] = JSON.stringify({ ...JSON.parse(data['release.json']), format: 99 });
  });

  for (const line of ['promote web', 'abort', 'status web', 'rolling web --image lab/web:v3 --replace']) {
    expect((await app.rollout(line, 2)).json).toMatchObject({
      reason: 'NewerRecord',
      message: expect.stringMatching(/format 99.*Upgrade/),
    });
  }

  expect(await app.writes()).toEqual([]);
});
