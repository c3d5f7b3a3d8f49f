import { modelTest, NO_WAITS, test } from '../support/app.js';
import { asList, webService } from '../support/manifests.js';
import { configMap, single } from '../support/objects.js';

const PAUSING = `blue-green --no-switch --hold 0 ${NO_WAITS}`;
const container = { envFrom: [{ configMapRef: { name: 'settings' } }] };

function shop(version) {
  const labels = { version: `${version}` };
  return [
    single({
      image: `lab/web:v${version}`,
      container,
      metadata: { labels },
      spec: { progressDeadlineSeconds: 600 + version },
    }),
    { ...webService(), metadata: { name: 'web', labels } },
    configMap('settings', labels),
  ];
}

modelTest('what others undo or delete during a pause is written again', async ({ app, expect }) => {
  await app.apply(...shop(1));
  await app.rolledOut();
  const next = [...shop(2), configMap('added', { a: '1' })];
  const { json } = await app.release(PAUSING, next);
  const created = json.objects.filter(({ action }) => action === 'create').map(({ name }) => name);
  expect(created).toHaveLength(2);
  await app.apply(...shop(1));
  await app.kubectl('delete', 'configmap', ...created);

  const { stderr } = await app.rollout('promote');

  expect(stderr).toContain('configmap/added: someone else deleted it, so it is created again');
  expect(stderr).toContain('service/web: someone else changed its metadata.labels.version back');
  const names = (await app.get('configmaps')).items.map(({ metadata }) => metadata.name);
  expect(names).toEqual(expect.arrayContaining(created));
  expect((await app.get('deployment/web')).spec.progressDeadlineSeconds).toBe(602);
  expect((await app.release('blue-green', next)).json.outcome).toBe('unchanged');
});

test('an object that others change after it was written fails the release before the commit', async ({
  app,
  expect,
}) => {
  await app.apply(...shop(1));
  await app.rolledOut();
  const change = `kubectl -n ${app.namespace} patch configmap added -p '{"data":{"a":"theirs"}}'`;
  const items = [...shop(2), configMap('added', { a: '1' })];

  const line = ['rolling', '--settle', '0', '--check-cmd', change, '-f', '-'];
  const { json } = await app.rollout(line, 1, {}, asList(items));

  expect(json).toMatchObject({ reason: 'ChangedByOthers', restored: true, failure: { workload: 'configmap/added' } });
  expect(await app.versions()).toEqual({ v1: 1 });
});
