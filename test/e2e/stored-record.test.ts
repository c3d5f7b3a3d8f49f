import { createNamespace, emptyNamespace } from '../cluster/namespaces.js';
import { FIXTURES, isChunk, isRecord, readFixture } from '../stored/fixtures.js';
import { pathOf, restore, update } from '../stored/restore.js';
import { modelTest, test } from '../support/app.js';
import { further } from '../support/further.js';
import { routesIn } from '../support/routes.js';
import { userIn } from '../support/user.js';

/** Puts a fixture into the test's namespace, and into a second one if it has two. */
async function restored(name: string, { app, expect, onTestFinished }) {
  const fixture = readFixture(name);
  const apps = [app];
  if (new Set(fixture.items.map(({ metadata }) => metadata.namespace)).size > 1) {
    const other = await createNamespace(app.cluster.api);
    onTestFinished(() => emptyNamespace(app.cluster.api, other));
    apps.push(userIn(other, expect, app.cluster));
  }
  if (fixture.items.some(({ kind }) => kind === 'HTTPRoute')) await app.cluster.gateway();
  return { ...(await restore(fixture, apps)), apps };
}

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

/** The model runs no gate and adopts no stored ControllerRevision. It plays the others. */
const ON_CLUSTER = /^(promote gates|promote stateful-set|abort daemon-set)/;
const FURTHER = /^(abort stateful-set|promote daemon-set)/;
const OUTCOMES = { promote: 'succeeded', abort: 'aborted' };

for (const [file, verb] of FIXTURES.flatMap((file) => Object.keys(OUTCOMES).map((verb) => [file, verb]))) {
  const [name] = file.split('@');
  const title = `${verb} ${file}`;
  const play = ON_CLUSTER.test(title) ? test : FURTHER.test(title) ? further(test) : modelTest;

  play(`the stored release ${file} takes \`${verb}\``, async ({ app, expect, onTestFinished }) => {
    const fixture = await restored(file, { app, expect, onTestFinished });

    const { json, stderr } = await app.rollout(verb === 'promote' ? 'promote --settle 0' : verb);

    expect(json).toMatchObject({ outcome: OUTCOMES[verb], id: 'stored' });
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
      const live = await app.cluster.api(
        'GET',
        pathOf({ ...manifest, metadata: { namespace: app.namespace, ...manifest.metadata } }),
      );
      // A release that 0.1.0 began ends, as it did then, with a template that names the copies.
      const isOnCopies = file === 'configuration@0.1.0' && verb === 'promote' && live.kind === 'Deployment';
      expect(isOnCopies ? JSON.parse(JSON.stringify(live).replaceAll(/-rollout-\w+/g, '')) : live).toMatchObject(
        manifest,
      );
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
}

modelTest('a record of a newer format is refused, and left alone', async ({ app, expect, onTestFinished }) => {
  const { items } = await restored('canary', { app, expect, onTestFinished });
  await update(app, pathOf(items.find(isRecord)), ({ data }) => {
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

/** Runs the two commands that a refusal offers, and expects the Deployment to be free and on its old version. */
async function giveUp(app, expect, [deletion, abort]) {
  await app.kubectl(...deletion.split(' ').slice(1));
  expect((await app.rollout(abort.split(' ').slice(1))).json).toMatchObject({ reason: 'Freed', id: 'stored' });
  await app.eventually(() => app.versions()).toEqual({ v1: 2 });
  await app.eventually(async () => (await app.footprint()).marks).toEqual([]);
}

test('a damaged record is refused, hides no other, and can be given up', async ({ app, expect, onTestFinished }) => {
  const record = (await restored('canary', { app, expect, onTestFinished })).items.find(isRecord);
  const data = { 'release.json': '{"format": 1, "id' };
  const metadata = { name: 'rollout-other', labels: { 'kube-rollout/release': 'other' } };
  await app.post(`/api/v1/namespaces/${app.namespace}/configmaps`, { metadata, data });

  const { json, stderr } = await app.rollout('status');
  expect(json).toMatchObject({ outcome: 'paused', id: 'stored' });
  expect(stderr).toMatch(/configmap\/rollout-other should hold a release/);
  // Without a target, the release that is meant may be the damaged one.
  expect((await app.rollout('abort', 2)).json.reason).toBe('DamagedRecord');
  await app.cluster.api('DELETE', `/api/v1/namespaces/${app.namespace}/configmaps/rollout-other`);

  await update(app, pathOf(record), (live) => {
    live.data['release.json'] = live.data['release.json'].replace('"own":2', '"own":"two"');
  });
  const refusal = (await app.rollout('promote web', 2)).json;
  expect(refusal.message).toMatch(/rollout-dcb44a944d .* members\[0\].memory.replicas.own: expected number/);
  expect(await app.writes()).toEqual([]);

  await giveUp(app, expect, refusal.next);
});

modelTest(
  'a release whose Secret is corrupt is refused, and can be given up',
  async ({ app, expect, onTestFinished }) => {
    const secret = (await restored('canary', { app, expect, onTestFinished })).items.find(isChunk);
    await app.cluster.api('DELETE', pathOf(secret));
    const data = { chunk: secret.data.chunk.slice(0, 400) };
    await app.post(`/api/v1/namespaces/${app.namespace}/secrets`, { ...secret, data });
    const before = await app.footprint();

    const { json } = await app.rollout('promote web', 2);

    expect(json).toMatchObject({ reason: 'DamagedRecord', message: expect.stringContaining(secret.metadata.name) });
    expect(await app.footprint()).toEqual(before);
    await giveUp(app, expect, json.next);
  },
);
