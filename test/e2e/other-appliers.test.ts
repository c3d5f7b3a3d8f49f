import { test } from '../support/app.js';
import { andFurther, further } from '../support/further.js';
import { helmUpgrade } from '../support/helm.js';
import { webService } from '../support/manifests.js';
import { configMap, idle, secret } from '../support/objects.js';
import { temporaryFolder } from '../support/roles.js';

/** Everything has `kept` and, if asked, `dropped`. */
function shop(kept, { hasMore = false, ...options } = {}) {
  const values = { kept, ...(hasMore && { dropped: 'x' }) };
  const env = Object.entries(values).map(([name, value]) => ({ name, value }));
  const ports = Object.keys(values).map((name, index) => ({ name, port: 80 + index }));
  const spec = { minReadySeconds: Number(kept), ...(hasMore && { strategy: { type: 'Recreate' } }) };
  return [
    idle({ metadata: { labels: values }, spec, container: { env }, ...options }),
    webService('web', undefined, { ports }),
    configMap('settings', values),
    secret('keys', values),
  ];
}

async function keysIn(app) {
  const [web, service, settings, keys] = await Promise.all(
    ['deployment/web', 'service/web', 'configmap/settings', 'secret/keys'].map((name) => app.get(name)),
  );
  const namesOf = (list) => list.map(({ name }) => name);
  const lists = [
    Object.keys(web.metadata.labels).filter((key) => !key.includes('/')),
    namesOf(web.spec.template.spec.containers[0].env),
    namesOf(service.spec.ports),
    ...[settings, keys].map(({ data }) => Object.keys(data).filter((key) => key !== 'NOTE')),
  ];
  return { keys: lists.map((list) => list.sort().join()), value: settings.data.kept, strategy: web.spec.strategy.type };
}

test.for(
  andFurther(
    [['Helm', helmUpgrade]],
    [
      ['kubectl apply', (app, items) => app.apply(...items)],
      [
        'a server-side apply',
        (app, items) => app.send('apply --server-side --field-manager=ci --validate=false', ...items),
      ],
    ],
  ),
)(
  'over objects made by %s, dropped fields go and come back with a rollback, and that tool still works',
  async ([, apply], { app, expect, onTestFinished }) => {
    const folder = await temporaryFolder(onTestFinished);
    const everywhere = (keys) => Array(5).fill(keys);
    await apply(app, shop('1', { hasMore: true }), folder);
    const before = await app.footprint();

    await app.release('rolling', shop('2', { replicas: 1, image: 'lab/web:no' }), 1);
    expect(await keysIn(app)).toEqual({ keys: everywhere('dropped,kept'), value: '1', strategy: 'Recreate' });
    expect(await app.footprint()).toEqual(before);

    await app.kubectl('set', 'env', 'deployment/web', 'theirs=x');
    const { stderr } = await app.release('rolling --settle 0', shop('2'));
    const keys = everywhere('kept').with(1, 'kept,theirs');
    expect(await keysIn(app)).toEqual({ keys, value: '2', strategy: 'RollingUpdate' });
    expect(stderr).toContain('updated configmap/settings, secret/keys, service/web\n');
    expect(stderr).not.toContain('deployment/web: updating');

    await apply(app, shop('3', { image: 'lab/web:v3' }), folder);
    expect(await keysIn(app)).toEqual({ keys, value: '3', strategy: 'RollingUpdate' });
    expect((await app.get('deployment/web')).spec.template.spec.containers[0].image).toBe('lab/web:v3');
  },
);

further(test)('what a release has installed can be taken over by either kind of apply', async ({ app, expect }) => {
  await app.release('rolling --settle 0', shop('1', { hasMore: true }));
  await app.release('rolling --settle 0', shop('2'));

  await app.send('apply --server-side --validate=false', ...shop('3'));
  expect(await keysIn(app)).toMatchObject({ value: '3' });
  await app.apply(...shop('4'));
  expect(await keysIn(app)).toEqual({ keys: Array(5).fill('kept'), value: '4', strategy: 'RollingUpdate' });
});

further(test)(
  'an object too large for its annotation can be taken over by a server-side apply',
  async ({ app, expect }) => {
    const large = (name, letter, more = {}) => configMap(name, { text: letter.repeat(300_000), ...more });
    await app.release('rolling', [large('created', 'a', { dropped: 'x' }), configMap('grown', { text: 'a' })]);
    await app.release('rolling', [large('grown', 'b')]);

    await app.send('apply --server-side --validate=false', large('created', 'c'), large('grown', 'c'));

    for (const name of ['created', 'grown']) {
      const { data } = await app.get('configmap', name);
      expect([Object.keys(data), data.text[0]]).toEqual([['NOTE', 'text'], 'c']);
    }
  },
);

test('Helm adopts what a release has added beside its objects', async ({ app, expect, onTestFinished }) => {
  const folder = await temporaryFolder(onTestFinished);
  const chart = (value) => [
    idle(),
    idle({ name: 'added', container: { args: [value] } }),
    configMap('added', { value }),
  ];
  const hook = { ...configMap('hook', {}), metadata: { name: 'hook', annotations: { 'helm.sh/hook': 'pre-upgrade' } } };
  await helmUpgrade(app, [idle()], folder);

  const { stderr } = await app.release('rolling --settle 0', [...chart('1'), hook]);
  expect(stderr).toContain('Helm\'s record of the release "shop" will be stale');
  expect(stderr).toContain('configmap/hook: it is a Helm hook (pre-upgrade), and does not run');

  await helmUpgrade(app, chart('1'), folder);
  await helmUpgrade(app, chart('2'), folder);
  expect((await app.get('configmap/added')).data).toMatchObject({ value: '2' });
  await helmUpgrade(app, [idle()], folder);
  await expect(app.get('configmap/added')).rejects.toThrow('not found');
});
