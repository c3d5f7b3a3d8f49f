import { cluster, deleteAfter, test } from '../support/app.js';
import { webService } from '../support/manifests.js';
import { configMap, idle, secret, single } from '../support/objects.js';

const BROKEN = single({ image: 'lab/web:no' });
const DEFINITIONS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

function disks(group, names = ['v1']) {
  const size = { type: 'integer', 'x-kubernetes-validations': [{ rule: 'self >= oldSelf' }] };
  const schema = {
    openAPIV3Schema: { type: 'object', properties: { spec: { type: 'object', properties: { size } } } },
  };
  const versions = names.map((name) => ({ name, served: true, storage: name === names.at(-1), schema }));
  return {
    ...{
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `disks.${group}` },
    },
    spec: { group, scope: 'Namespaced', names: { kind: 'Disk', plural: 'disks' }, versions },
  };
}

test('a write that cannot be undone waits for the commit, or is refused', async ({ app, expect, onTestFinished }) => {
  const group = `${app.namespace}.example.com`;
  deleteAfter(onTestFinished, `${DEFINITIONS}/disks.${group}`);
  await app.post(DEFINITIONS, disks(group));
  await app.eventually(() => cluster.api('GET', `/openapi/v3/apis/${group}/v1`).catch(() => undefined)).toBeDefined();
  const objects = (size, seal = {}) => [
    { ...configMap('settings', { size: `${size}` }), ...seal },
    { ...secret('keys', { size: `${size}` }), ...seal },
    { apiVersion: `${group}/v1`, kind: 'Disk', metadata: { name: 'data' }, spec: { size } },
  ];
  const state = async () => {
    const [settings, keys] = [await app.get('configmap/settings'), await app.get('secret/keys')];
    const disk = await cluster.api('GET', `/apis/${group}/v1/namespaces/${app.namespace}/disks/data`);
    return [settings.data.size, settings.immutable, atob(keys.data.size), keys.immutable, disk.spec.size];
  };
  await app.apply(idle(), ...objects(1));
  const next = objects(2, { immutable: true });

  const failed = await app.release('rolling', [BROKEN, ...next], 1);
  expect(failed.stderr).toContain('disk/data: a rollback might not undo the change to its spec.size');
  expect(await state()).toEqual(['1', undefined, '1', undefined, 1]);

  const refused = await app.release('rolling', [BROKEN, disks(group, ['v1', 'v2'])], 2);
  expect(refused.json.message).toContain('that version cannot be taken out again');

  const { json } = await app.release('rolling --settle 0', [idle({ image: 'lab/web:v2' }), ...next]);
  expect(json.objects.map(({ name }) => name)).toEqual(['settings', 'keys', 'data']);
  expect(await state()).toEqual(['2', true, '2', true, 2]);
});

test('a release is refused if a policy would keep an object from being put back', async ({
  app,
  expect,
  onTestFinished,
}) => {
  const settings = (mode) => configMap('settings', { mode });
  await app.apply(idle(), webService(), settings('legacy'));
  const [apiVersion, metadata] = ['admissionregistration.k8s.io/v1', { name: app.namespace }];
  const on = (operation, resource) => ({
    apiGroups: [''],
    apiVersions: ['v1'],
    operations: [operation],
    resources: [resource],
  });
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': app.namespace } },
    resourceRules: [on('UPDATE', 'configmaps'), on('DELETE', 'services')],
  };
  const validations = [
    { expression: "request.operation != 'DELETE'", message: 'Services stay' },
    { expression: "object == null || object.?data.?mode.orValue('') != 'legacy'", message: 'legacy is banned' },
  ];
  const policy = [
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec: { matchConstraints, validations } },
    {
      apiVersion,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata,
      spec: { policyName: app.namespace, validationActions: ['Deny'] },
    },
  ];
  onTestFinished(() => app.send('delete', ...policy));
  await app.apply(...policy);
  await app
    .eventually(() => app.kubectl('delete', 'service/web', '--dry-run=server').catch(() => 'in force'))
    .toBe('in force');

  const { json } = await app.release('rolling', [BROKEN, webService(), webService('added'), settings('modern')], 2);

  expect(json.message).toMatch(/configmap\/settings: its present state may not be written back: .*legacy is banned/);
  expect(json.message).toMatch(/service\/added: once created, it may not be deleted: .*Services stay/);
  expect(await app.writes()).toEqual([]);
  await app.kubectl('label', 'service/web', 'protected=yes');
  await app.release('rolling --dry-run', [BROKEN, webService(), webService('added')]);
  await app.release('rolling', [idle(), settings('modern')]);
  expect((await app.get('configmap/settings')).data).toMatchObject({ mode: 'modern' });
});
