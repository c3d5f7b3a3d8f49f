import { expect, test } from 'vitest';
import { irreversibleAmong } from '../../../src/apply/irreversible.js';

const WHEN_SCALED = 'spec.persistentVolumeClaimRetentionPolicy.whenScaled';
const core = (kind, spec = {}) => ({ apiVersion: 'v1', kind, metadata: {}, spec });
const among = (fields, live, schema?) =>
  irreversibleAmong(
    fields.split(' ').map((field) => ({ path: field.split('.'), wanted: true, stored: 'Delete' })),
    live,
    schema,
  )
    .map(({ path }) => path.join('.'))
    .join(' ');

test.for([
  [core('ConfigMap'), 'data.immutable immutable', 'immutable'],
  [
    core('PersistentVolumeClaim'),
    'metadata.labels.a spec.resources.requests.storage',
    'spec.resources.requests.storage',
  ],
  [{ ...core('StatefulSet'), apiVersion: 'apps/v1' }, `spec.minReadySeconds ${WHEN_SCALED}`, WHEN_SCALED],
  [core('PersistentVolume'), 'spec.capacity.storage spec.nodeAffinity', 'spec.nodeAffinity'],
  [core('Service', { type: 'LoadBalancer' }), 'metadata.labels.a spec.type spec.ports', 'spec.type spec.ports'],
  [core('Service', { type: 'LoadBalancer' }), 'spec.ports', ''],
  [core('Service', { type: 'NodePort' }), 'spec.type', ''],
])('of a built-in kind, only some edits cannot be undone (%#)', ([live, fields, expected]) => {
  expect(among(fields, live)).toBe(expected);
});

test("a custom kind's rules on old values mark the fields that they are about", () => {
  const ruled = (rule, more = {}) => ({ 'x-kubernetes-validations': [{ rule }], ...more });
  const properties = {
    grows: ruled('self >= oldSelf'),
    bounded: ruled('self < 9'),
    list: { items: ruled('self == oldSelf') },
  };
  const schema = { properties: { spec: ruled('!has(oldSelf.once) || has(self.once)', { properties }) } };
  const disk = { ...core('Disk'), apiVersion: 'example.com/v1' };

  expect(among('spec.grows spec.bounded spec.once spec.list spec.free', disk, schema)).toBe(
    'spec.grows spec.once spec.list',
  );
});
