import { expect, test } from 'vitest';
import { copyName, copyOf, originalOf } from '../../../src/apply/config-copies.js';
import { referencesOf } from '../../../src/kube/config-references.js';
import { Configuration, notRestored, RESTARTED_AT, withOriginals } from '../../../src/planner/configuration.js';

const config = (kind, value, metadata = {}) => ({
  ...{ apiVersion: 'v1', kind, data: { key: value } },
  metadata: { name: 'app', namespace: 'shop', uid: 'u', ...metadata },
});
const desired = (kind, before, after) => ({ live: config(kind, before), stored: config(kind, after) });
const workload = (spec, namespace = 'shop') => ({
  metadata: { namespace },
  spec: { template: { metadata: { labels: {} }, spec: { containers: [], ...structuredClone(spec) } } },
});
const namesIn = ({ spec }) => referencesOf(spec.template).map(({ name }) => name);
const mounting = (name) => ({ volumes: [{ configMap: { name } }] });
const name = 'app';

test.for([
  ['ConfigMap', mounting(name)],
  ['Secret', { volumes: [{ secret: { secretName: name } }] }],
  ['ConfigMap', { volumes: [{ projected: { sources: [{ configMap: { name } }] } }] }],
  ['Secret', { volumes: [{ projected: { sources: [{ secret: { name } }] } }] }],
  ['ConfigMap', { containers: [{ env: [{ valueFrom: { configMapKeyRef: { name } } }] }] }],
  ['Secret', { initContainers: [{ env: [{ valueFrom: { secretKeyRef: { name } } }] }] }],
  ['ConfigMap', { initContainers: [{ envFrom: [{ configMapRef: { name } }] }] }],
  ['Secret', { containers: [{ envFrom: [{ secretRef: { name } }] }] }],
])('a changed %s that is read by %j is swapped for its copy, and back', ([kind, spec]) => {
  const wanted = workload(spec);

  new Configuration([desired(kind, 'a', 'b')]).pointAtCopies({ wanted });
  expect(namesIn(wanted)).toEqual([copyName(config(kind, 'b'))]);

  expect(withOriginals(wanted.spec.template)).toEqual(workload(spec).spec.template);
});

test.for([
  ['of another kind', desired('Secret', 'a', 'b'), workload(mounting(name))],
  ['in another namespace', desired('ConfigMap', 'a', 'b'), workload(mounting(name), 'other')],
  ['whose content stays', desired('ConfigMap', 'a', 'a'), workload(mounting(name))],
  ['that only pulls images', desired('Secret', 'a', 'b'), workload({ imagePullSecrets: [{ name }] })],
])('configuration %s rolls nothing', ([, changed, { spec, metadata }]) => {
  expect(new Configuration([changed]).changedFor(spec.template, metadata.namespace)).toEqual([]);
});

const COPY = copyName(config('ConfigMap', 'a'));

test.for([
  ['is as wanted if the original is the same', [desired('ConfigMap', 'a', 'a')], true],
  ['is as wanted if the original is not in the release', [], true],
  ['is out of date once the original has moved on', [desired('ConfigMap', 'b', 'b')], false],
])('a template that names a copy %s', ([, desiredObjects, expected]) => {
  const [running, wanted] = [COPY, name].map((each) => workload(mounting(each)).spec.template);

  expect(new Configuration(desiredObjects).isCoveredBy(running, wanted, 'shop')).toBe(expected);
});

test.for([
  [true, 1],
  [undefined, 0],
])('a Secret that is created, and read with optional: %s, counts as %i changes', ([optional, count]) => {
  const { template } = workload({ containers: [{ envFrom: [{ secretRef: { name, optional } }] }] }).spec;

  expect(new Configuration([{ wanted: config('Secret', 'a') }]).changedFor(template, 'shop')).toHaveLength(count);
});

test.for([
  ['from a copy to the original', COPY, {}, name, ['configmap/app']],
  ['from a restart', name, { [RESTARTED_AT]: 'then' }, name, ['configmap/app']],
  ['to a copy', name, { [RESTARTED_AT]: 'then' }, COPY, []],
  ['from another image', name, {}, name, []],
])('an undo %s says what it does not restore', ([, running, annotations, earlier, expected]) => {
  const template = (reads, metadata) => ({ ...workload(mounting(reads)).spec.template, metadata });

  expect(notRestored(template(running, { annotations }), template(earlier, {}))).toEqual(expected);
});

test('what a workload that is not rolled reads waits for the commit', () => {
  const desiredObjects = [desired('ConfigMap', 'a', 'b'), desired('Secret', 'a', 'b')];

  new Configuration(desiredObjects).holdBackFor(workload(mounting(name)));

  expect(desiredObjects.map(({ isLate }) => isLate)).toEqual([true, undefined]);
});

test("a copy is named by its content and its original's uid, and has none of its labels", () => {
  expect(originalOf(COPY)).toBe(name);
  expect(copyName(config('ConfigMap', 'b'))).not.toBe(COPY);
  expect(copyName(config('ConfigMap', 'a', { uid: 'other' }))).not.toBe(COPY);
  expect(copyOf(config('ConfigMap', 'a', { labels: { app: 'web' } })).metadata).toEqual({
    name: COPY,
    namespace: 'shop',
    labels: { 'kube-rollout/copy': 'true' },
  });
});
