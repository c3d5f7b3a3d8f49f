import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe } from 'vitest';
import { cluster, deleteAfter, matrix, modelTest, NO_WAITS, rolloutAnywhere, test } from '../support/app.js';
import { annotated, claim, cronJob, helm, job, pruned, reading, revisionsOf, SHOP, titlesIn } from '../support/apps.js';
import { startCommand } from '../support/command.js';
import { further } from '../support/further.js';
import { helmUpgrade } from '../support/helm.js';
import { AWKWARD, webService } from '../support/manifests.js';
import { MISREADABLE } from '../support/misreadable.js';
import { configMap, idle, inNamespace, namespaceNamed, secret, single } from '../support/objects.js';
import { temporaryFolder, withRole } from '../support/roles.js';
import { webStatefulSet } from '../support/sets.js';

const ROLLING = `rolling ${SHOP}`;
const CANARY = `canary --weight 50 ${SHOP} --drain 0`;
const KEEP = { 'helm.sh/resource-policy': 'keep' };
const NOT_AWAITED = { 'kube-rollout/wait-for': 'none' };
const data = () => annotated(claim('data'), NOT_AWAITED);
const web = (tag, options = {}) => single({ image: `lab/web:${tag}`, ...options });
const history = async (app) => (await app.rollout('history --app shop')).json.history[0].revisions;

describe('the history', () => {
  test('is one that Helm lists, reads, rolls back and uninstalls, with the edit role', async ({
    app,
    expect,
    onTestFinished,
  }) => {
    const env = await withRole(app, 'edit', onTestFinished);
    const release = (items, code = 0, line = ROLLING) =>
      app.rollout(`${line} -f -`, code, env, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    const at = (version) => [
      idle({ image: `lab/web:${version}` }),
      secret('keys', { token: `hunter-${version}` }),
      namespaceNamed(app.namespace),
      data(),
    ];
    const outputs = [await release(at('v1')), await release([...at('v2'), cronJob('report')])];
    outputs.push(await release([...at('v3'), job('migrate', { image: 'lab/web:missing' })], 1));
    outputs.push(
      await app.rollout('history --app shop --revision 2', 0, env),
      await app.rollout('status --app shop', 0, env),
    );

    expect(JSON.parse(await helm(app, 'list', '-o', 'json'))).toMatchObject([
      { name: 'shop', revision: '2', status: 'deployed' },
    ]);
    const manifest = await helm(app, 'get', 'manifest', 'shop');
    const read = await app.cluster.kubectl(
      ['create', '--dry-run=client', '-f', '-', '-o', 'jsonpath={.kind} {.stringData.NOTE}|'],
      manifest,
    );
    expect(read).toContain(`Secret ${AWKWARD}`);
    expect(read.match(/(?<=^|\|)\w+/g)).toEqual([
      'Namespace',
      'Secret',
      'PersistentVolumeClaim',
      'Deployment',
      'CronJob',
    ]);
    expect((await app.get('deployment/web')).metadata.labels).toEqual({ app: 'web' });
    const exposed = JSON.stringify([outputs, await app.get('configmaps')]);
    for (const value of ['hunter', btoa('hunter')]) expect(exposed).not.toContain(value);

    await helm(app, 'rollback', 'shop');
    expect((await app.get('deployment/web')).spec.template.spec.containers[0].image).toBe('lab/web:v1');
    expect((await history(app)).map(({ revision, outcome, id }) => [revision, outcome, id !== null])).toEqual([
      [1, 'succeeded', true],
      [2, 'succeeded', true],
      [null, 'failed', true],
      [3, 'succeeded', false],
    ]);
    expect((await app.rollout(`undo ${SHOP}`, 0, env)).json.app.revision).toBe(4);
    expect(await titlesIn(app)).toContain('cronjob/report');

    await helm(app, 'uninstall', 'shop');
    expect(await titlesIn(app)).toEqual(['persistentvolumeclaim/data']);
    await app.eventually(async () => (await app.get('configmaps')).items.length).toBe(1);
  });

  further(test)('holds text and keys that kubectl reads back as they were', async ({ app, expect }) => {
    const keys = MISREADABLE.filter((text) => /^[\w-][\w.-]*$/.test(text));
    const data = Object.fromEntries([
      ...keys.map((key) => [key, key]),
      ...MISREADABLE.map((text, at) => [`key${at}`, text]),
    ]);
    await app.release(ROLLING, [configMap('texts', data)]);

    const read = await app.cluster.kubectl(
      ['create', '--dry-run=client', '-f', '-', '-o', 'json'],
      await helm(app, 'get', 'manifest', 'shop'),
    );

    expect(JSON.parse(read).data).toEqual(configMap('texts', data).data);
  });

  further(test)('goes on after a helm rollback that failed, which has run no hook', async ({ app, expect }) => {
    const suspended = (name, image) => job(name, { image }, { suspend: true });
    const teardown = annotated(suspended('teardown', 'lab/web:v1'), { 'argocd.argoproj.io/hook': 'PostDelete' });
    const at = (tag) => [idle(), configMap(tag, {}), suspended('seed', `lab/web:${tag}`), teardown];
    for (const tag of ['v1', 'v2']) await app.release(ROLLING, at(tag));

    await expect(helm(app, 'rollback', 'shop')).rejects.toThrow(/immutable/);
    expect(await titlesIn(app, 'jobs')).toEqual(['job/seed']);
    await app.rollout(`undo ${SHOP}`);

    expect(await titlesIn(app)).toEqual(['configmap/v2', 'deployment/web', 'job/seed']);
  });

  modelTest(
    'that was uninstalled during a pause before the first change fails the release',
    async ({ app, expect }) => {
      await app.release(ROLLING, [configMap('settings', {})]);
      await app.release(CANARY, [configMap('settings', { changed: 'yes' })]);
      await app.kubectl('delete', 'secret/sh.helm.release.v1.shop.v1');

      expect((await app.rollout('promote --app shop', 1)).json.reason).toBe('ChangedByOthers');
      expect((await app.get('configmaps')).items.map(({ metadata }) => metadata.name)).not.toContain(
        'rollout-app-shop',
      );
    },
  );

  test('holds helm upgrade off, and notices a helm rollback', async ({ app, expect, onTestFinished }) => {
    for (const version of ['1', '2'])
      await app.release(ROLLING, [web('v1'), configMap('settings', { version })].slice(0, +version));
    await app.release(CANARY, [web('v2')]);

    await expect(helmUpgrade(app, [], await temporaryFolder(onTestFinished))).rejects.toThrow(/in progress/);
    // Helm 3.14 does not roll back to an object that exists and that the latest record lacks.
    await helm(app, 'rollback', 'shop', '1');

    const { json } = await app.rollout('promote --app shop', 1);
    expect(json).toMatchObject({ reason: 'ChangedByOthers', restored: true });
    expect(await revisionsOf(app)).toEqual({ 1: 'superseded', 2: 'superseded', 4: 'deployed' });
    expect(await titlesIn(app)).toEqual(['configmap/settings', 'deployment/web']);
    expect(await app.versions()).toEqual({ v1: 1 });
  });

  further(test)(
    "of a chart is not replaced by plain manifests, nor are the chart's objects taken",
    async ({ app, expect, onTestFinished }) => {
      const items = [configMap('settings', {})];
      await helmUpgrade(app, items, await temporaryFolder(onTestFinished));

      expect((await app.release(ROLLING, items, 2)).json.reason).toBe('AppHasChart');
      expect((await app.release('rolling --app other', items, 2)).json.reason).toBe('OwnedByOtherApp');
      expect(await app.writes()).toEqual([]);
    },
  );

  modelTest(
    'keeps the last ten revisions, and gets none from a release that changes nothing',
    async ({ app, expect }) => {
      const at = (version) => [configMap('settings', { version: String(version) })];
      for (let version = 1; version <= 12; version++) await app.release(ROLLING, at(version));
      const writes = await app.writes();

      expect((await app.release(ROLLING, at(12))).json.outcome).toBe('unchanged');

      expect(await app.writes()).toEqual(writes);
      expect((await history(app)).map(({ revision }) => revision)).toEqual([3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
      expect(Object.values(await revisionsOf(app))).toEqual([...Array(9).fill('superseded'), 'deployed']);
    },
  );

  modelTest(
    'lists an aborted release with its id, cause and images, and has no revision for it',
    async ({ app, expect }) => {
      await app.release(ROLLING, [web('v1'), webService()]);
      await app.rollout([...CANARY.split(' '), '--image', 'lab/web:v2', '--id', 'try-2', '-m', AWKWARD]);
      expect(await revisionsOf(app)).toEqual({ 1: 'deployed', 2: 'pending-upgrade' });

      await app.rollout('abort --app shop');

      expect(await revisionsOf(app)).toEqual({ 1: 'deployed' });
      expect((await history(app))[1]).toMatchObject({
        ...{ revision: null, id: 'try-2', outcome: 'aborted', cause: AWKWARD },
        images: { 'deployment/web/app': 'lab/web:v2' },
      });
      expect((await app.rollout('promote --app shop', 2)).json.reason).toBe('NotPromotable');
      expect((await app.rollout('undo --app shop', 2)).json.reason).toBe('RevisionNotFound');
    },
  );

  modelTest('answers a retried promote, undo and abort', async ({ app, expect }) => {
    await app.release(ROLLING, [web('v1'), webService()]);
    const { json } = await app.rollout(`${CANARY} --image lab/web:v2 --id two`);
    expect(json.next[0]).toContain('rollout promote --app shop --id two');
    expect((await app.rollout(`canary --weight 100 ${SHOP}`)).json).toMatchObject({ outcome: 'paused', id: 'two' });

    for (const reason of ['Released', 'AlreadyPromoted'])
      expect((await app.rollout('promote --app shop --id two')).json.reason).toBe(reason);
    for (const reason of ['Released', 'AlreadyReleased'])
      expect((await app.rollout(`undo ${SHOP} --id back`)).json.reason).toBe(reason);
    expect((await app.rollout('abort --app shop')).json.reason).toBe('NothingUnderWay');
    expect(await app.versions()).toEqual({ v1: 1 });
    for (const line of ['abort', 'promote', 'status', 'history', 'undo', 'restart', 'rolling --image a:1'])
      expect((await app.rollout(`${line} --app shap`, 2)).json, line).toMatchObject({
        reason: 'AppNotFound',
        message: expect.stringContaining('"shop"'),
      });
  });

  modelTest('refuses a revision that no Secret could hold, before any write', async ({ app, expect }) => {
    const items = ['a', 'b'].map((name) => configMap(name, { noise: randomBytes(450_000).toString('base64') }));

    expect((await app.release(ROLLING, items, 2)).json.reason).toBe('RevisionTooLarge');
    expect(await app.writes()).toEqual([]);
  });

  modelTest('goes on after the record of a paused release was deleted', async ({ app, expect }) => {
    await app.release(ROLLING, [web('v1'), webService()]);
    const { json } = await app.rollout(`${CANARY} --image lab/web:v2`);
    await app.kubectl('delete', `configmap/rollout-${json.id}`);

    await app.rollout('abort --app shop', 3);
    await app.rollout(`${ROLLING} --image lab/web:v3`);

    expect(await revisionsOf(app)).toEqual({ 1: 'superseded', 2: 'deployed' });
    expect(await app.versions()).toEqual({ v3: 1 });
  });

  modelTest('a queued --image starts from the revision that it has waited for', async ({ app, expect }) => {
    await app.release(ROLLING, [web('v1')]);
    const first = app.start(
      'rolling --app shop --settle 20s -f -',
      {},
      JSON.stringify({ kind: 'List', items: [web('v2'), cronJob('report')] }),
    );
    await first.said(/stay ready/);

    await app.rollout(`${ROLLING} --image app=lab/web:v3 --wait-for-lock 5m`);

    expect((await first.ended).code).toBe(0);
    expect(await titlesIn(app)).toEqual(['cronjob/report', 'deployment/web']);
    expect(await app.versions()).toEqual({ v3: 1 });
  });

  modelTest('one change among 1,000 objects writes that object and the records', async ({ app, expect }) => {
    const at = (version) =>
      Array.from({ length: 1000 }, (_, index) => configMap(`part-${index}`, index === 7 ? { version } : {}));
    await app.release(ROLLING, at('1'));
    const before = (await app.writes()).length;

    await app.release(ROLLING, at('2'));

    const names = (await app.writes()).slice(before).map(({ objectRef }) => objectRef.name);
    expect(names.filter((name) => name && !/^(rollout-|sh\.helm\.)/.test(name))).toEqual(['part-7', 'part-7']);
    expect(names.length).toBeLessThan(25);
  });
});

describe('pruning', () => {
  test('comes after the commit, is listed beforehand, and spares what holds data or is kept', async ({
    app,
    expect,
  }) => {
    const dropped = [cronJob('report'), configMap('old', {}), data(), annotated(configMap('kept', {}), KEEP)];
    await app.apply(web('v1', { container: reading('old') }), webService(), ...dropped);
    await app.rolledOut();
    const pods = await app.pods();
    await app.release(ROLLING, [web('v1', { container: reading('old') }), webService(), ...dropped]);
    expect(await app.pods(), 'naming the app replaces no pod').toEqual(pods);
    const before = await titlesIn(app);
    const expected = {
      pruned: ['configmap/old', 'cronjob/report'],
      left: ['configmap/kept', 'persistentvolumeclaim/data'],
    };
    const listed = ({ json }) => ({ pruned: pruned(json), left: json.left.sort() });

    const dryRun = await app.release(`${CANARY} --dry-run`, [web('v2'), webService()]);
    expect(listed(dryRun)).toEqual(expected);
    expect(dryRun.stderr).toContain('--- cronjob/report (pruned after the commit)');
    await app.release(CANARY, [web('v2'), webService()]);
    expect(await titlesIn(app)).toEqual(expect.arrayContaining(before));
    const promoted = await app.rollout('promote --app shop');

    expect(listed(promoted)).toEqual(expected);
    expect(promoted.stderr).toContain('pruned cronjob/report');
    expect(await titlesIn(app)).toEqual([
      'configmap/kept',
      'deployment/web',
      'persistentvolumeclaim/data',
      'service/web',
    ]);
  });

  matrix([
    [
      'lost its marks',
      (app) => app.kubectl('annotate', 'configmap/old', 'meta.helm.sh/release-name-'),
      /marks no longer/,
    ],
    [
      'been marked to keep',
      (app) => app.kubectl('annotate', 'configmap/old', 'helm.sh/resource-policy=keep'),
      /policy is keep/,
    ],
    [
      'been created anew',
      (app) => app.kubectl('delete', 'configmap/old').then(() => app.apply(configMap('old', {}))),
      /anew/,
    ],
    [
      'come under a policy',
      (app) => app.cluster.deny(app.namespace, { no: "request.operation == 'DELETE' && request.name == 'old'" }),
      /refuses/,
    ],
  ])('leaves an object that has %s during the pause', async ([, interfere, why], { app, expect }) => {
    await app.release(ROLLING, [idle(), configMap('old', {})]);
    await app.release(CANARY, [idle()]);
    await interfere(app);

    const { json } = await app.rollout('promote --app shop');

    expect(json).toMatchObject({ left: ['configmap/old'], objects: [], message: expect.stringMatching(why) });
    expect(await titlesIn(app)).toContain('configmap/old');
  });

  modelTest.for([['configmap/settings-5hgt8f2k7c'], ['configmap/settings-0a1b2c3d'], ['configmap/settings-v1']])(
    'keeps the generated %s while a ReplicaSet that can return reads it',
    async ([title], { app, expect }) => {
      const at = (name) => [configMap(name, {}), idle({ container: reading(name) })];
      await app.release(ROLLING, at(title.split('/')[1]));

      expect((await app.release(ROLLING, at('second'))).json.left).toEqual([title]);
      expect(pruned((await app.release(ROLLING, at('third'))).json)).toEqual(['configmap/second']);
      const reader = (await app.get('replicasets')).items.find((each) =>
        JSON.stringify(each.spec).includes(title.split('/')[1]),
      );
      await app.kubectl('delete', `replicaset/${reader.metadata.name}`);
      expect(pruned((await app.release(ROLLING, at('third'))).json)).toEqual([title]);
    },
  );

  modelTest.for([
    ['a workload of the app', [idle({ container: reading('old') })], []],
    ['a CronJob of the app', [idle(), cronJob('report', reading('old'))], []],
    ["someone else's workload", [idle()], [idle({ name: 'other', container: reading('old') })]],
  ])('keeps configuration that %s still reads', async ([, items, others], { app, expect }) => {
    await app.release(ROLLING, [...items, configMap('old', {})]);
    if (others.length > 0) await app.apply(...others);

    expect((await app.release(ROLLING, items)).json.left).toEqual(['configmap/old']);
  });

  modelTest(
    'takes a dropped workload with its generated configuration, and does not roll it first',
    async ({ app, expect }) => {
      const container = { envFrom: ['shared', 'own-5hgt8f2k7c'].map((name) => ({ configMapRef: { name } })) };
      await app.release(ROLLING, [
        web('v1'),
        configMap('shared', {}),
        configMap('own-5hgt8f2k7c', {}),
        single({ name: 'worker', container }),
      ]);

      const { json } = await app.release(ROLLING, [web('v1'), configMap('shared', { changed: 'yes' })]);

      expect(json.workloads).toEqual([]);
      expect(await titlesIn(app)).toEqual(['configmap/shared', 'deployment/web']);
    },
  );

  further(test)('takes a change of API version for no removal', async ({ app, expect }) => {
    const autoscaler = (version) => ({
      ...{ apiVersion: `autoscaling/${version}`, kind: 'HorizontalPodAutoscaler', metadata: { name: 'web' } },
      spec: { maxReplicas: 3, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
    });
    const uid = () => app.kubectl('get', 'hpa/web', '-o', 'jsonpath={.metadata.uid}');
    await app.release(ROLLING, [idle(), autoscaler('v1')]);
    const before = await uid();

    expect(pruned((await app.release(ROLLING, [idle(), autoscaler('v2')])).json)).toEqual([]);
    expect(await uid()).toBe(before);
  });

  modelTest.for([
    ['none of its workloads', [idle({ name: 'other' })], 'WouldPruneAll', ['deployment/other']],
    ['no objects', [], 'InvalidManifest', []],
  ])('refuses manifests with %s, unless a flag insists', async ([, items, reason, left], { app, expect }) => {
    await app.release(ROLLING, [idle(), webService()]);
    const writes = await app.writes();

    expect((await app.release(ROLLING, items, 2)).json.reason).toBe(reason);
    expect(await app.writes()).toEqual(writes);
    await app.release(`${ROLLING} --allow-prune-all`, items);
    expect(await titlesIn(app)).toEqual(left);
  });

  modelTest.for([['the next release'], ['undo']])(
    '--no-prune keeps all, and %s still knows of it',
    async ([next], { app, expect }) => {
      await app.release(ROLLING, [idle()]);
      await app.release(ROLLING, [idle(), cronJob('report')]);

      expect((await app.release(`${ROLLING} --no-prune`, [idle()])).json.left).toEqual(['cronjob/report']);
      expect(await titlesIn(app)).toContain('cronjob/report');
      await (next === 'undo' ? app.rollout(`undo ${SHOP} --to-revision 1`) : app.release(ROLLING, [idle()]));
      expect(await titlesIn(app)).toEqual(['deployment/web']);
    },
  );

  modelTest.for([
    [
      'one of its workloads is missing',
      [idle(), idle({ name: 'worker' })],
      (app) => app.kubectl('delete', 'deployment/worker'),
    ],
    [
      '--no-prune has let them through',
      [idle()],
      (app) => app.release(`${ROLLING} --no-prune`, [configMap('other', {})]),
    ],
    ['the app has only CronJobs', [cronJob('report')], () => undefined],
  ])('refuses the wrong manifests when %s', async ([, items, before], { app, expect }) => {
    await app.release(ROLLING, items);
    await before(app);

    expect((await app.release(ROLLING, [configMap('other', {})], 2)).json.reason).toBe('WouldPruneAll');
  });

  modelTest(
    'leaves a service account in use, what has a controller, and a StatefulSet that would take its claims',
    async ({ app, expect }) => {
      const stays = idle({ pod: { serviceAccountName: 'web' } });
      const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'web' } };
      const set = webStatefulSet({ name: 'db', replicas: 0 });
      set.spec.persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete' };
      await app.release(ROLLING, [stays, account, set, secret('keys', {})]);
      const { kind, apiVersion, metadata } = await app.get('deployment/web');
      const ownerReferences = [{ kind, apiVersion, name: 'web', uid: metadata.uid, controller: true }];
      await app.kubectl(
        'patch',
        'secret/keys',
        '--type=merge',
        '-p',
        JSON.stringify({ metadata: { ownerReferences } }),
      );

      expect((await app.release(ROLLING, [stays])).json.left.sort()).toEqual([
        'secret/keys',
        'serviceaccount/web',
        'statefulset/db',
      ]);
    },
  );

  modelTest('is refused beforehand if a policy forbids it', async ({ app, expect }) => {
    await app.release(ROLLING, [idle(), cronJob('report')]);
    await app.cluster.deny(app.namespace, { no: "request.operation == 'DELETE' && request.name == 'report'" });

    expect((await app.release(ROLLING, [idle()], 2)).json.message).toMatch(/prune cronjob\/report.*--no-prune/s);
  });

  modelTest('does not happen without --app, or when the release fails', async ({ app, expect }) => {
    await app.release(ROLLING, [web('v1'), cronJob('report')]);

    expect(pruned((await app.release(ROLLING, [web('missing')], 1)).json)).toEqual([]);
    expect((await app.release(`rolling ${NO_WAITS}`, [web('v2')])).stderr).toContain('pass --app shop');

    expect(await titlesIn(app)).toContain('cronjob/report');
    expect(await revisionsOf(app)).toEqual({ 1: 'deployed' });
  });

  matrix([['resume']])(
    'that was killed cannot be aborted, and is finished by %s',
    async ([verb], { app, proxy, expect }) => {
      await app.release(ROLLING, [idle(), cronJob('report'), configMap('old', {})]);
      const victim = app.start(`${ROLLING} --lock-duration 2s -f -`, proxy.env, JSON.stringify(idle()));
      proxy.inject(({ method, name, isWrite }) => {
        if (!isWrite || method !== 'DELETE' || name !== 'old') return undefined;
        victim.child.kill('SIGKILL');
        return 'reset';
      });
      await victim.ended;
      expect(await titlesIn(app, 'cronjobs')).toEqual([]);

      expect((await app.rollout('abort --app shop', 2)).json.reason).toBe('AlreadyCommitted');
      expect(pruned((await app.rollout(`${verb} --app shop`)).json)).toEqual(['configmap/old', 'cronjob/report']);
      expect(await titlesIn(app)).toEqual(['deployment/web']);
    },
  );

  further(test)(
    'two overlays of one name each have their own history, and leave their namespaces',
    async ({ app, expect, onTestFinished }) => {
      const other = `${app.namespace}-staging`;
      deleteAfter(onTestFinished, `/api/v1/namespaces/${other}`);
      const overlay = (namespace) => [namespaceNamed(namespace), inNamespace(namespace, idle())];

      for (const namespace of [app.namespace, other]) {
        const { json } = await rolloutAnywhere(expect, ROLLING, overlay(namespace));
        expect(json.app).toEqual({ name: 'shop', namespace, revision: 1 });
      }
      const { json } = await rolloutAnywhere(expect, ROLLING, overlay(other).slice(1));

      expect(json.left).toEqual([`namespace/${other}`]);
      expect(await titlesIn(app)).toEqual(['deployment/web']);
    },
  );
});

describe('undo', () => {
  matrix([['blue-green --hold 0 --drain 0'], ['rolling'], ['recreate'], ['canary --steps 50 --interval 0 --drain 0']])(
    'with --strategy %s brings back all of a revision, and runs none of its Jobs',
    async ([strategy], { app, expect }) => {
      const at = (tag) => [web(tag, { container: reading('settings') }), webService(), configMap('settings', { tag })];
      await app.release(ROLLING, [...at('v1'), cronJob('old'), job('seed')]);
      await app.release(ROLLING, [...at('v2'), cronJob('new')]);

      await app.rollout(`undo ${SHOP} --strategy ${strategy}`);

      expect(await app.versions()).toEqual({ v1: 1 });
      expect((await app.get('configmap/settings')).data.tag).toBe('v1');
      expect(await titlesIn(app, 'cronjobs,jobs')).toEqual(['cronjob/old']);
      expect((await app.rollout('status --app shop')).json).toMatchObject({ app: { revision: 3 }, drift: [] });
    },
  );
});

test('status says what has drifted, and without a target what there is', async ({ app, expect, onTestFinished }) => {
  const resources = { requests: { cpu: '0.001' } };
  await app.release(ROLLING, [idle({ container: { resources } }), secret('keys', { token: 'one' }), cronJob('report')]);
  expect((await app.rollout('status --app shop')).json.drift).toEqual([]);
  await app.kubectl('set', 'image', 'deployment/web', 'app=lab/web:v2');
  await app.kubectl('patch', 'secret/keys', '-p', '{"stringData":{"token":"two","added":"x"}}');
  await app.kubectl('delete', 'cronjob/report');
  const text = async (env, ...args) =>
    (await startCommand(['status', '-n', app.namespace, ...args], { ...cluster.env, ...env }).ended).stdout;

  expect((await app.rollout('status --app shop')).json.drift).toMatchObject([
    { kind: 'Secret', fields: ['data.token'] },
    { kind: 'Deployment', fields: ['spec.template.spec.containers'] },
    { kind: 'CronJob', isMissing: true },
  ]);
  expect(await text({}, '--app', 'shop')).toMatch(/3 objects have drifted.*cronjob\/report +it is missing/s);
  expect(await text({})).toMatch(/shop +1 +deployed.*deployment\/web +0\/0/s);
  const viewer = await withRole(app, 'view', onTestFinished);
  expect(await text(viewer, '--app', 'shop')).toMatch(/drifted is not known.*deployment\/web/s);
  expect((await app.rollout('status', 0, viewer)).json).toMatchObject({ apps: null, workloads: [{ name: 'web' }] });
});

test('-k builds with kubectl, passes its errors on, and says what to install', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const folder = await temporaryFolder(onTestFinished);
  const write = (text) => writeFile(join(folder, 'kustomization.yaml'), text);
  await write('configMapGenerator: [{name: settings, literals: [a=b]}]');

  await app.rollout(['rolling', '-k', folder]);
  expect(await titlesIn(app)).toEqual([expect.stringMatching(/^configmap\/settings-\w{10}$/)]);
  expect((await app.rollout(['rolling', '-k', folder], 2, { PATH: folder })).json.message).toMatch(
    /kustomize or kubectl.*Install/,
  );
  await write('resources: [absent.yaml]');
  expect((await app.rollout(['rolling', '-k', folder], 2)).json.message).toMatch(
    /kustomize.* has failed: .*absent\.yaml/,
  );
});
