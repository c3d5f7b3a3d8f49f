import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeRelease, pendingSecret } from '../../../src/apply/helm-release.js';
import { readObjects, writeObjects } from '../../../src/apply/revision-manifest.js';
import { MISREADABLE } from '../../support/misreadable.js';

const objectsIn = (text) => {
  const { manifests, notPruned } = readObjects('revision 1', text);
  return [manifests, notPruned].map((list) => list.map(({ object }) => object));
};

test('any object is read back from a revision as it was', () => {
  const text = fc.oneof(fc.constantFrom(...MISREADABLE), fc.string({ unit: 'binary' }));
  const value = fc.oneof(text, fc.integer(), fc.boolean(), fc.constantFrom(0.5, 1e-7, 2 ** 53 - 1), fc.array(text));
  const object = fc
    .dictionary(text, value, { noNullPrototype: true })
    .map((spec) => ({ apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name: 'a' }, spec }));
  fc.assert(
    fc.property(fc.array(object, { maxLength: 3 }), fc.array(object, { maxLength: 1 }), (objects, notPruned) => {
      expect(objectsIn(writeObjects(objects, notPruned))).toEqual([objects, notPruned]);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("a claim gets Helm's resource policy in the revision, and only its own comes back", () => {
  const claim = (annotations) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name: 'a', ...annotations },
  });
  const claims = [claim({}), claim({ annotations: { 'helm.sh/resource-policy': 'keep' } })];
  const text = writeObjects(claims, []);
  expect(text.manifest.match(/resource-policy: "keep"/g)).toHaveLength(2);
  expect(objectsIn(text)).toEqual([claims, []]);
});

test.for(['', btoa('hunter2'), btoa(btoa('{"hunter2"'))])(
  'the damaged record %j is named, and not quoted',
  (release) => {
    const revision = { name: 'shop', namespace: 'a', version: 3, manifest: '', hooks: [], cause: '' };
    const secret = pendingSecret(revision, { id: 'x', startedAt: '2026-01-01T00:00:00Z' });
    expect(decodeRelease(secret).version).toBe(3);
    expect(() => decodeRelease({ ...secret, data: { release } })).toThrow(
      /^secret\/sh.helm.release.v1.shop.v3 should hold(?!.*hunter)/,
    );
  },
);
