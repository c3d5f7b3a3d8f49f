import fc from 'fast-check';
import { expect, test } from 'vitest';
import { asApplied as apply } from '../../../src/apply/last-applied.js';
import { merge } from '../../../src/apply/merge.js';
import { KUBECTL_MANAGER, LAST_APPLIED } from '../../../src/kube/marks.js';
import { check } from '../seeded.js';

const asApplied = (manifest) => apply(manifest).applied;
const widget = (spec, metadata = {}) => ({
  ...{ apiVersion: 'example.com/v1', kind: 'Widget', spec },
  metadata: { name: 'one', ...metadata },
});
const owner = (manager, operation, spec, more = {}) => ({ manager, operation, fieldsV1: { 'f:spec': spec }, ...more });
const lastApplied = (object) => ({ [LAST_APPLIED]: JSON.stringify(object) });
const byName = (...names) => Object.fromEntries(names.map((name) => [`k:{"name":"${name}"}`, { 'f:name': {} }]));
const named = (...names) => names.map((name) => ({ name }));
const AB = { 'f:a': {}, 'f:b': {} };

test.for([
  ['no one is known to have applied', undefined, [], { a: 2, b: 1 }],
  ['the last manifest had', { a: 1, b: 1 }, [], { a: 2 }],
  ['kubectl owns only as a default', { a: 1 }, [owner(KUBECTL_MANAGER, 'Update', AB)], { a: 2, b: 1 }],
  ['kubectl owns, without its annotation', undefined, [owner(KUBECTL_MANAGER, 'Update', AB)], { a: 2 }],
  ['Helm 3 wrote', undefined, [owner('helm', 'Update', AB)], { a: 2 }],
  ['a pipeline applied', undefined, [owner('ci', 'Apply', AB)], { a: 2 }],
  ['kubectl applied server-side', undefined, [owner('kubectl', 'Apply', { 'f:b': {} })], { a: 2 }],
  ['a controller applied', undefined, [owner('operator', 'Apply', { 'f:b': {} })], { a: 2, b: 1 }],
  ['someone edited', undefined, [owner('kubectl-edit', 'Update', AB)], { a: 2, b: 1 }],
  ['went through a subresource', undefined, [owner('ci', 'Apply', AB, { subresource: 'scale' })], { a: 2, b: 1 }],
  [
    'Helm shares with another',
    undefined,
    [owner('helm', 'Apply', AB), owner('operator', 'Apply', { 'f:b': {} })],
    { a: 2, b: 1 },
  ],
])('a field outside the manifest that %s', ([, last, managedFields, expected]) => {
  const live = widget({ a: 1, b: 1 }, { managedFields, annotations: last && lastApplied(widget(last)) });

  expect(merge(live, asApplied(widget({ a: 2 }))).spec).toEqual(expected);
});

test.for([
  ['keeps the items of others in their place', named('a', 'b'), named('a', 'theirs', 'b')],
  ['drops what the last manifest had', named('b'), named('theirs', 'b')],
  ['puts a new item before those of others', named('a', 'new', 'b'), named('a', 'new', 'theirs', 'b')],
  ['puts it after them if it takes the room of another', named('a', 'new'), named('a', 'theirs', 'new')],
  ["takes the manifest's order", named('b', 'new', 'a'), named('theirs', 'b', 'new', 'a')],
  ['keeps the items of others when the manifest has none', undefined, named('theirs')],
])('a list with keys %s', ([, list, expected]) => {
  const managedFields = [
    owner('helm', 'Apply', { 'f:list': byName('a', 'b') }),
    owner('kubectl-set', 'Update', { 'f:list': byName('theirs') }),
  ];

  const merged = merge(widget({ list: named('a', 'theirs', 'b') }, { managedFields }), widget({ list }));

  expect(merged.spec.list).toEqual(expected);
});

test('a port without a protocol is the TCP one, and keeps what the server gave it', () => {
  const ports = {
    'k:{"port":53,"protocol":"TCP"}': { 'f:port': {} },
    'k:{"port":53,"protocol":"UDP"}': { 'f:port': {} },
  };
  const tcp = { port: 53, protocol: 'TCP', nodePort: 30053 };
  const live = widget(
    { ports: [{ port: 53, protocol: 'UDP' }, tcp] },
    { managedFields: [owner('helm', 'Apply', { 'f:ports': ports })] },
  );

  expect(merge(live, widget({ ports: [{ port: 53 }] })).spec.ports).toEqual([tcp]);
});

test('a list without keys, and a map that is applied as one value, are replaced', () => {
  const managedFields = [owner('helm', 'Apply', { 'f:args': {}, 'f:selector': {} })];
  const wanted = { args: ['c'], selector: { b: '2' } };

  expect(merge(widget({ args: ['a', 'b'], selector: { a: '1' } }, { managedFields }), widget(wanted)).spec).toEqual(
    wanted,
  );
});

test("Helm's own marks stay, since its next upgrade needs them", () => {
  const fieldsV1 = { 'f:metadata': { 'f:annotations': { 'f:meta.helm.sh/release-name': {}, 'f:note': {} } } };
  const annotations = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': 'a', note: 'x' };
  const live = widget({}, { annotations, managedFields: [{ manager: 'helm', operation: 'Apply', fieldsV1 }] });

  expect(Object.keys(merge(live, asApplied(widget({}))).metadata.annotations)).toEqual([
    'meta.helm.sh/release-name',
    'meta.helm.sh/release-namespace',
    LAST_APPLIED,
  ]);
});

test.for([
  ['kubectl', { annotations: lastApplied({ stringData: { a: '', b: '' } }) }],
  ['a pipeline', { managedFields: [{ manager: 'ci', operation: 'Apply', fieldsV1: { 'f:stringData': AB } }] }],
])('a key that %s wrote as stringData can be dropped', ([, metadata]) => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata };
  const applied = asApplied({ ...secret, metadata: {}, stringData: { a: 'new' } });

  expect(merge({ ...secret, data: { a: '', b: '', theirs: '' } }, applied).data).toEqual({ a: 'bmV3', theirs: '' });
});

test('a Deployment keeps its replicas when the manifest drops them, and loses the limits of another strategy', () => {
  const deployment = (spec, metadata = {}) => ({ apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec });
  const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%' } };
  const live = deployment({ replicas: 7, strategy }, { annotations: lastApplied(deployment({ replicas: 2 })) });

  expect(merge(live, deployment({ strategy: { type: 'Recreate' } })).spec).toEqual({
    replicas: 7,
    strategy: { type: 'Recreate' },
  });
});

test("the server's own fields are left out of a manifest that was exported", () => {
  const annotations = { 'deployment.kubernetes.io/revision': '3', 'kube-rollout/held': '{}' };
  const exported = { ...widget({ a: 1 }, { uid: 'u', resourceVersion: '9', annotations }), status: { ready: true } };

  expect(asApplied(exported)).toEqual(asApplied(widget({ a: 1 })));
});

test.for(['x'.repeat(500_000), '語'.repeat(100_000)])('a large object still fits its annotation (%#)', (text) => {
  const note = asApplied(widget({ text })).metadata.annotations[LAST_APPLIED];

  expect(JSON.parse(note).spec).toEqual({ text: '' });
});

test('an object of very many fields is still known by its annotation', () => {
  const { applied, isOutlined } = apply(widget({ list: Array(100_000).fill('abc') }));

  expect(JSON.parse(applied.metadata.annotations[LAST_APPLIED])).toEqual(widget(undefined));
  expect(isOutlined).toBe(true);
});

test.for([
  ['the program that set its marks', 'deployer', { a: 2 }],
  ['another version of that program', 'deployer_v2.1', { a: 2 }],
  ['a program named after it', 'helm-controller', { a: 2 }],
  ['no other program', 'operator', { a: 2, b: 1 }],
  ['not kubectl, which marks an object to have it adopted', 'kubectl-edit', { a: 2, b: 1 }],
])('Helm is %s', ([, manager, expected]) => {
  const annotations = { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': 'a' };
  const fieldsV1 = { 'f:metadata': { 'f:annotations': { 'f:meta.helm.sh/release-name': {} } } };
  const markers = ['deployer_v1.0', 'kubectl-edit'].map((name) => ({ manager: name, operation: 'Update', fieldsV1 }));
  const live = widget({ a: 1, b: 1 }, { annotations, managedFields: [...markers, owner(manager, 'Update', AB)] });

  expect(merge(live, asApplied(widget({ a: 2 }))).spec).toEqual(expected);
});

test('a map that is one value stays whole while another manager owns it too', () => {
  const managedFields = ['helm', 'operator'].map((name) => owner(name, 'Apply', { 'f:selector': {} }));

  expect(merge(widget({ selector: { a: '1' } }, { managedFields }), widget({})).spec).toEqual({ selector: { a: '1' } });
});

test('a key without a value removes what anyone set, and not what the server gave', () => {
  const live = widget({ a: 1, given: 1 }, { managedFields: [owner('kubectl-edit', 'Update', AB)] });

  expect(merge(live, widget({ a: null, given: null })).spec).toEqual({ given: 1 });
});

test("kubectl's lists of a custom kind are replaced whole, but not its finalizers", () => {
  const fieldsV1 = { 'f:metadata': { 'f:finalizers': { 'v:"theirs"': {} } }, 'f:spec': { 'f:list': byName('theirs') } };
  const metadata = { finalizers: ['theirs'], managedFields: [{ manager: 'operator', operation: 'Update', fieldsV1 }] };

  const merged = merge(
    widget({ list: named('theirs') }, metadata),
    widget({ list: named('a') }, { finalizers: ['a'] }),
  );

  expect([merged.spec.list, merged.metadata.finalizers]).toEqual([named('a'), ['a', 'theirs']]);
});

test('a key that a list repeats is merged item by item', () => {
  const list = [
    { name: 'a', value: 1 },
    { name: 'a', from: 2 },
  ];
  const live = widget(
    { list },
    { managedFields: [owner('helm', 'Update', { 'f:list': { 'k:{"name":"a"}': { '.': {} } } })] },
  );

  expect(merge(live, widget({ list })).spec.list).toEqual(list);
});

test.for([
  [{ serviceAccountName: 'old' }, {}, undefined],
  [{ serviceAccountName: 'old' }, { serviceAccountName: '' }, undefined],
  [{ serviceAccount: 'old' }, {}, undefined],
  [{ serviceAccount: 'old' }, { serviceAccount: 'new' }, 'new'],
  [{ serviceAccountName: 'old' }, { serviceAccount: 'new' }, 'new'],
  [{}, {}, 'old'],
])('both names of the service account change together from %j to %j', ([earlier, later, expected]) => {
  const deployment = (spec, metadata = {}) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { template: { spec } },
  });
  const annotations = lastApplied(deployment(earlier));
  const live = deployment({ serviceAccountName: 'old', serviceAccount: 'old' }, { annotations });

  expect(merge(live, deployment(later)).spec.template.spec).toEqual({
    serviceAccountName: expected,
    serviceAccount: expected,
  });
});

const { fields } = fc.letrec((tie) => ({
  fields: fc.dictionary(fc.constantFrom('a', 'b', 'c'), tie('value'), { noNullPrototype: true }),
  value: fc.oneof({ maxDepth: 3 }, fc.nat(2), fc.array(fc.nat(2), { maxLength: 2 }), tie('fields')),
}));

test('after any earlier manifest, the object is the new one and what others added', () => {
  check(
    fc.property(fields, fields, (earlier, next) => {
      const live = asApplied(widget(earlier));
      live.spec.theirs = 1;
      const merged = merge(live, asApplied(widget(next)));

      expect(merged.spec).toEqual({ ...next, theirs: 1 });
      expect(merge(merged, asApplied(widget(next)))).toEqual(merged);
    }),
  );
});
