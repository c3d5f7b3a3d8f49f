import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { run } from '../cluster/run.js';
import { needsShared } from '../cluster/third-party.js';
import { cluster, NO_WAITS, QUICK, test } from '../support/app.js';
import { revisionsOf } from '../support/apps.js';
import { helmUser, SHOP_CHART, scratchFolder } from '../support/charts.js';
import { andFurther } from '../support/further.js';
import { PODINFO } from '../support/public-manifests.js';
import { withRole } from '../support/roles.js';

const ONE = { replicas: 1 };
const withImage = (tag: string) => ({ replicaCount: 2, 'image.repository': 'lab/web', 'image.tag': tag });

const CHARTS = {
  podinfo: {
    find: (context) => needsShared('podinfo')(context) ?? join(PODINFO, 'chart'),
    valuesAt: (tag: string) => ({
      ...withImage(tag),
      extraEnvs: [{ name: 'PORT', value: '9898' }],
      'probes.readiness.periodSeconds': 1,
      'hooks.preUpgrade.job.enabled': true,
    }),
    service: { service: 'shop-podinfo', port: 9898 },
    selector: 'app.kubernetes.io/name=shop-podinfo',
  },
  'helm create': {
    async find({ onTestFinished }) {
      const folder = join(await scratchFolder(onTestFinished), 'shop');
      await run(['helm', 'create', folder], cluster.env);
      return folder;
    },
    valuesAt: (tag: string) => ({
      ...withImage(tag),
      'readinessProbe.periodSeconds': 1,
      'readinessProbe.timeoutSeconds': 10,
      livenessProbe: null,
    }),
    service: { service: 'shop' },
    selector: 'app.kubernetes.io/instance=shop',
  },
  shop: {
    find: () => SHOP_CHART,
    valuesAt: (tag: string) => ({
      tag,
      random: true,
      settings: { TAG: tag },
      widget: { tag },
      worker: { enabled: true, tag },
    }),
    service: { service: 'web' },
    selector: 'app=web',
  },
};

test.for(
  andFurther(
    [['podinfo', 3]],
    [
      ['podinfo', 4],
      ['helm create', 3],
      ['helm create', 4],
      ['shop', 3],
      ['shop', 4],
    ],
  ),
)(
  'the chart %s takes each strategy under Helm %s, and loses no request',
  { timeout: 480_000 },
  async ([name, major], { app, expect, onTestFinished, task }) => {
    const { find, valuesAt, service, selector } = CHARTS[name];
    const { upgrade, release, helm, history } = helmUser(app, major, await find({ onTestFinished, task }));
    await upgrade(valuesAt('v1'), '--wait');
    const traffic = await app.traffic({ ...service, rate: 15 });

    expect((await release(`canary --weight 50 ${QUICK}`, valuesAt('v2'))).json.outcome).toBe('paused');
    const tested = (await app.pods(selector)).filter(({ image }) => image.endsWith('v2'));
    await app.rollout('promote --app shop');
    expect(await app.pods(selector)).toEqual(expect.arrayContaining([tested[0]]));
    await release(`blue-green --hold 0 ${QUICK}`, valuesAt('v3'));
    expect((await release(`blue-green ${QUICK}`, valuesAt('typo'), 1)).json).toMatchObject({
      reason: 'ImagePullFailed',
      restored: true,
    });
    await release(`rolling ${QUICK}`, valuesAt('v1'));
    expect(Object.keys((await app.expectNoLoss(traffic)).versions).sort()).toEqual(['v1', 'v2', 'v3']);
    await release('recreate --settle 0', valuesAt('v2'));

    expect(await app.versions(selector)).toEqual({ v2: 2 });
    expect((await history()).slice(-2)).toEqual(['4 superseded', '5 deployed']);
    expect((await app.rollout('status --app shop')).json.drift).toEqual([]);
    await helm('rollback shop 3 --wait');
    await app.eventually(() => app.versions(selector)).toEqual({ v3: 2 });
  },
);

test.for(andFurther([4], [3]))(
  'during a canary Helm %s is held off, and afterwards it goes on from there',
  async (major, { app, expect, onTestFinished }) => {
    const { upgrade, release, helm, history } = helmUser(app, major);
    await upgrade(ONE);
    await app.rolledOut();
    const canary = `canary --weight 50 ${NO_WAITS} --reuse-values --check-http /`;
    const edit = await withRole(app, 'edit', onTestFinished);

    await release(canary, { tag: 'v3' }, 0, edit);
    await app.rollout('abort --app shop', 0, edit);
    expect(await history(), 'nothing that `helm rollback` could pick').toEqual(['1 deployed']);

    const values = { tag: 'v2', random: true };
    await release(canary, values);
    const [tested] = (await app.pods()).filter(({ image }) => image.endsWith('v2'));
    await expect(upgrade({ tag: 'v3' })).rejects.toThrow(/another operation .* is in progress/);
    expect((await release(canary, values)).json.outcome, 'a retried job, whose rendering differs').toBe('unchanged');
    expect((await release(canary, { tag: 'v3' }, 2)).json.reason).toBe('ReleaseUnderWay');

    const promoted = await app.rollout('promote --app shop', 0, { ...edit, PATH: '' });
    expect(promoted.json).toMatchObject({ app: { revision: 2 }, notes: 'Revision 2 of shop runs v2.\n' });
    expect(promoted.stderr).toContain('NOTES:\nRevision 2 of shop runs v2.');
    expect(await app.pods()).toEqual([tested]);
    expect((await app.get('configmap/facts')).data).toMatchObject({ isUpgrade: 'true', hasService: 'true' });

    await upgrade({ random: false }, '--reuse-values');
    expect(JSON.parse(await helm('get values shop -o json'))).toEqual({ ...ONE, tag: 'v2', random: false });
    await app.rolledOut();
    expect((await release('rolling --reuse-values')).json.outcome).toBe('unchanged');
    expect(await history()).toEqual(['1 superseded', '2 superseded', '3 deployed']);
  },
);

test.for(
  andFurther(
    [[3, 'promote', 1]],
    [
      [3, 'abort', 0],
      [4, 'promote', 1],
    ],
  ),
)(
  'a rollback by Helm %s during a canary stands after `%s`, even where it sets what the canary did',
  async ([major, verb, code], { app, expect }) => {
    const { upgrade, release, helm, history } = helmUser(app, major);
    const first = {
      replicas: 2,
      tag: 'v1',
      annotations: { of: 'first' },
      settings: { OF: 'first' },
      password: 'of-first',
    };
    await upgrade(first);
    await upgrade({ replicas: 2, tag: 'v2' });
    await app.rolledOut();
    await release(`canary --weight 10 ${NO_WAITS}`, { ...first, tag: 'v3' });

    await helm(`rollback shop 1 ${major === 4 ? '--force-conflicts' : ''}`);
    const { json } = await app.rollout(`${verb} --app shop`, code);

    expect(json.reason).toBe(verb === 'abort' ? 'Aborted' : 'ChangedByOthers');
    await app.eventually(() => app.versions()).toEqual({ v1: 2 });
    expect(await history()).toEqual(['1 superseded', '2 superseded', '4 deployed']);
    expect((await app.rollout('status --app shop')).json.drift).toEqual([]);
  },
);

test.for(andFurther([4], [3]))(
  'a release that Helm %s has left pending is named, and can be taken over',
  async (major, { app, expect }) => {
    const { upgrade, release, history, env } = helmUser(app, major);
    await upgrade(ONE);
    const hook = '--set-json=hooks={"slow":{"events":"pre-upgrade","script":"sleep 600"}}';
    const stuck = spawn('helm', ['upgrade', 'shop', SHOP_CHART, '-n', app.namespace, hook], {
      env: { ...cluster.env, ...env },
    });
    await app.eventually(() => revisionsOf(app)).toEqual({ 1: 'deployed', 2: 'pending-upgrade' });
    stuck.kill('SIGKILL');

    const { json } = await release('rolling', { tag: 'v2' }, 2);
    expect(json.reason).toBe('HelmPending');
    expect(json.message).toMatch(/revision 2 .* is pending-upgrade.*--take-over/);

    await release('rolling --settle 0 --take-over --reuse-values', { tag: 'v2' });
    expect(await history()).toEqual(['1 superseded', '2 failed', '3 deployed']);
    expect(await app.versions()).toEqual({ v2: 1 });
  },
);

test("a new image for a workload of Helm's is released, with a warning", async ({ app, expect }) => {
  await helmUser(app, 4).upgrade(ONE);
  await app.rolledOut();

  const { stderr } = await app.rollout('rolling web --image lab/web:v2 --settle 0');
  expect(stderr).toMatch(/next upgrade will undo this.* --app shop -n \S+ --chart CHART --reuse-values/);
  expect(await app.versions()).toEqual({ v2: 1 });
  expect((await app.rollout('rolling --app shop --image lab/web:v3', 2)).json.reason).toBe('AppHasChart');
});

test.for(andFurther([], [3, 4]))(
  'Helm %s can install again after a first install has failed, and so can we after its own',
  async (major, { app, expect }) => {
    const { upgrade, release, helm, history } = helmUser(app, major);
    expect((await release('rolling', { ...ONE, tag: 'typo' }, 1)).json.left).toContain('configmap/kept');
    expect(await revisionsOf(app)).toEqual({});
    await expect(
      upgrade({ ...ONE, report: true, hooks: { task: { events: 'post-install', script: 'false' } } }),
    ).rejects.toThrow();

    expect((await release('rolling --settle 0', ONE)).json.objects).toContainEqual(
      expect.objectContaining({ name: 'report', action: 'delete' }),
    );
    expect(await history()).toEqual(['1 failed', '2 deployed']);
    await helm('uninstall shop --keep-history --wait');
    await release('rolling --settle 0 --history-max 2', ONE);
    expect(await history()).toEqual(['2 uninstalled', '3 deployed']);
  },
);
