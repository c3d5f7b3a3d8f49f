import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { modelTest, NO_WAITS, test } from '../support/app.js';
import { webService } from '../support/manifests.js';
import { configMap, idle, secret, single } from '../support/objects.js';
import { temporaryFolder } from '../support/roles.js';

const COPY = /^(settings|keys)-rollout-[a-f\d]{10}$/;
const READS = {
  container: {
    envFrom: [{ configMapRef: { name: 'settings' } }],
    volumeMounts: [{ name: 'keys', mountPath: '/keys' }],
  },
  pod: { volumes: [{ name: 'keys', secret: { secretName: 'keys' } }] },
};

const configuration = (value) => [configMap('settings', { MESSAGE: value }), secret('keys', { password: value })];
const shop = (value, options = {}) => [single({ ...READS, ...options }), webService(), ...configuration(value)];

/** What the ConfigMap and the Secret of these names hold. */
async function valuesOf(app, [settings, keys] = ['settings', 'keys']) {
  const [{ data }, { data: hidden }] = await Promise.all([app.get('configmap', settings), app.get('secret', keys)]);
  return `${data.MESSAGE} ${Buffer.from(hidden.password, 'base64')}`;
}

const namesIn = (spec) => [spec.containers[0].envFrom[0].configMapRef.name, spec.volumes[0].secret.secretName];
const readBy = async (app, name = 'web') => namesIn((await app.get('deployment', name)).spec.template.spec);
const copiesIn = async (app) => (await app.get('configmaps,secrets', '-l', 'kube-rollout/copy')).items;

/** What each pod would read now. */
async function seenByPods(app) {
  const pods = (await app.get('pods')).items.filter(({ metadata }) => !metadata.deletionTimestamp);
  return (await Promise.all(pods.map(({ spec }) => valuesOf(app, namesIn(spec))))).sort();
}

test('changed configuration rolls its readers, and a failure puts back both image and configuration', async ({
  app,
  expect,
}) => {
  await app.release(`rolling ${NO_WAITS}`, [...shop('one'), idle({ name: 'other' })]);
  const [first] = await app.pods();

  const { json } = await app.release('rolling --settle 0', [...shop('two'), idle({ name: 'other' })]);
  const [second] = await app.pods();
  expect(json.workloads.map(({ name }) => name)).toEqual(['web']);
  expect(second.name).not.toBe(first.name);
  expect(await app.kubectl('exec', second.name, '--', 'sh', '-c', 'echo $MESSAGE $(cat /keys/password)')).toBe(
    'two two',
  );
  expect((await app.release('rolling', shop('two'))).json.outcome).toBe('unchanged');

  const before = await app.footprint();
  await app.release('rolling', shop('three', { image: 'lab/web:no' }), 1);
  expect(await valuesOf(app)).toBe('two two');
  expect(await app.pods()).toEqual([second]);
  expect(await app.footprint()).toEqual(before);
});

test('under a canary only the new pods see a change, until the promotion', async ({ app, expect }) => {
  const history = { spec: { revisionHistoryLimit: 0 } };
  const canary = `canary --weight 50 ${NO_WAITS}`;
  await app.release('rolling --settle 0', shop('one', history));

  await app.release(canary, shop('two', history));
  expect(await seenByPods(app)).toEqual(['one one', 'two two']);
  expect(await valuesOf(app)).toBe('one one');
  const copy = { immutable: true, metadata: { name: expect.stringMatching(COPY) } };
  expect(await copiesIn(app)).toMatchObject([copy, copy]);

  const tested = (await app.get('pods')).items
    .filter(({ spec, metadata }) => COPY.test(namesIn(spec)[0]) && !metadata.deletionTimestamp)
    .map(({ metadata }) => expect.objectContaining({ name: metadata.name }));

  const { json } = await app.rollout('promote');
  expect(json.message).toContain('The pods read configmap/settings from its copy');
  expect(await valuesOf(app)).toBe('two two');
  expect(await readBy(app)).toEqual(['settings', 'keys']);
  expect(await app.pods()).toEqual(tested);
  expect(await app.send('diff', ...shop('two', history))).toBe('');
  expect((await app.release(canary, shop('two', history))).json.outcome).toBe('unchanged');

  await app.apply(...configuration('rotated'));
  expect((await app.rollout('status web')).json.message).toContain('read a copy of secret/keys, which has changed');
  const again = await app.release('blue-green --dry-run', shop('rotated', history));
  expect(again.json).toMatchObject({ reason: 'DryRun', workloads: [{ name: 'web' }] });
  await app.kubectl('rollout', 'restart', 'deployment/web');
  await app.rolledOut();
  expect(await seenByPods(app)).toEqual(['rotated rotated']);
  expect((await app.rollout('status web')).json.message).not.toContain('copy');
});

modelTest("an aborted canary's copies go with it", async ({ app, expect }) => {
  const history = { spec: { revisionHistoryLimit: 0 } };
  await app.release('rolling --settle 0', shop('one', history));
  const before = await app.footprint();

  await app.release(`canary --weight 50 ${NO_WAITS}`, shop('bad', history));
  expect(await copiesIn(app)).toHaveLength(2);
  await app.rollout('abort');

  expect(await app.footprint()).toEqual(before);
});

modelTest('a copy stays while a pod reads it, and the next release reads the original', async ({ app, expect }) => {
  const worker = (value, options) => [single({ name: 'worker', ...READS }), ...shop(value, options)];
  await app.release('rolling --settle 0', worker('one'));

  await app.release(`blue-green --hold 0 ${NO_WAITS}`, [
    ...worker('two', { image: 'lab/web:v3' }),
    idle({ name: 'new', ...READS }),
  ]);
  for (const name of ['web', 'worker', 'new']) expect(await readBy(app, name), name).toEqual(['settings', 'keys']);
  expect((await app.get('replicasets')).items).toHaveLength(5);
  expect((await app.footprint()).marks).toEqual([
    expect.stringMatching(/^ConfigMap/),
    expect.stringMatching(/^Secret/),
  ]);
  expect((await app.rollout('undo web --dry-run')).json.warnings.join()).toContain(
    'undo restores its template, and not secret/keys and configmap/settings',
  );

  await app.apply(...configuration('rotated'));
  await app.rollout(`blue-green web --image lab/web:v2 --hold 0 ${NO_WAITS}`);
  expect(await seenByPods(app)).toEqual(['rotated rotated', 'two two']);
  await app.rollout('restart worker --settle 0');
  expect(await copiesIn(app)).toEqual([]);
});

modelTest('creating an optional Secret rolls the pods that have run without it', async ({ app, expect }) => {
  const container = {
    envFrom: [{ secretRef: { name: 'extra', optional: true } }],
    command: ['sh', '-c', '[ "$TOKEN" != bad ] && exec web'],
  };
  await app.deploy({ replicas: 1, container });

  const failed = await app.release('recreate --crash-limit 1', [secret('extra', { TOKEN: 'bad' })], 1);
  expect(failed.json.restored).toBe(true);
  const [restored] = await app.pods();
  await app.release('rolling --settle 0', [secret('extra', { TOKEN: 'good' })]);

  expect(await app.pods()).toEqual([{ ...restored, name: expect.not.stringContaining(restored.name) }]);
  expect(atob((await app.get('secret/extra')).data.TOKEN)).toBe('good');
});

modelTest(
  'readers outside the manifests are rolled, unless they are paused or managed by others',
  async ({ app, expect }) => {
    const synced = { annotations: { 'argocd.argoproj.io/tracking-id': 'shop' } };
    await app.apply(
      ...configuration('one'),
      idle({ name: 'outside', ...READS }),
      idle({ name: 'paused', ...READS, spec: { paused: true } }),
      idle({ name: 'synced', ...READS, metadata: synced }),
      idle({ name: 'unrelated' }),
    );

    const { json, stderr } = await app.release('rolling --settle 0', configuration('two'));

    expect(json.workloads).toMatchObject([{ name: 'outside', revision: 2 }]);
    expect(stderr).toContain('deployment/outside: it is not in the manifests, and is rolled because it reads');
    expect(stderr).toMatch(/deployment\/paused: it reads .* is not rolled, since it is paused/);
    expect(stderr).toMatch(/deployment\/synced: it reads .* is not rolled, since Argo CD manages it/);
    for (const name of ['paused', 'synced', 'unrelated'])
      expect((await app.get('deployment', name)).metadata.generation, name).toBe(1);
  },
);

test("a Secret's values appear in no diff, log, record or error", async ({ app, expect, onTestFinished }) => {
  const log = join(await temporaryFolder(onTestFinished), 'log');
  const values = ['old-hunter2', 'new-hunter2'];
  const [old, fresh] = values;
  const keys = (value, more = {}) => ({ ...secret('keys', { password: value }), ...more });
  const web = (value, options) =>
    idle({ container: { env: [{ name: 'TOKEN', value }], envFrom: [{ secretRef: { name: 'keys' } }] }, ...options });
  await app.apply(keys(old), web(old));
  const release = (line, items, code) => app.release(`${line} --log-level debug --log-file ${log}`, items, code);

  const runs = [
    await release('rolling --dry-run', [keys(fresh), web(fresh)]),
    await release('rolling', [keys(fresh, { type: 'kubernetes.io/tls' })], 2),
    await release('rolling', [keys(fresh, { immutabel: true })], 2),
    await release('rolling', [keys(fresh, { data: { other: fresh } })], 2),
    await release('rolling --no-rollback', [keys(fresh), web(fresh, { replicas: 1, image: 'lab/web:no' })], 3),
    await app.rollout('history web --revision 2'),
  ];
  const record = await app.get('configmaps');
  runs.push(await app.rollout(`abort --log-level debug --log-file ${log}`));

  expect(runs[0].json.diff).toEqual(
    expect.arrayContaining(['@@ /data/password @@', '(changed; the value is not shown)']),
  );
  const logged = await readFile(log, 'utf8');
  expect(logged).toContain('"kind":"Secret"');
  const all = [logged, JSON.stringify(record), ...runs.flatMap(({ stdout, stderr }) => [stdout, stderr])].join();
  for (const value of values) {
    expect(all).not.toContain(value);
    expect(all).not.toContain(Buffer.from(value).toString('base64'));
  }
});
