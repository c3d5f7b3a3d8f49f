import jsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { fingerprint } from '../../../../src/kube/pod-template.js';
import { rescue } from '../../../../src/reconcilers/deployment/lost-record.js';
import { describeHold } from '../../../../src/reconcilers/workload/annotations.js';

const template = (image, name, labels = {}) => ({
  metadata: { labels: { app: 'web', ...labels } },
  spec: { containers: [{ image, envFrom: [{ secretRef: { name } }] }] },
});

/** The first write that frees a paused Deployment, whose only pods run `running`. */
function firstWrite(running) {
  const wanted = template('v2', 'keys');
  const metadata = { name: 'web', namespace: 'shop', uid: 'web', generation: 1 };
  const deployment = { kind: 'Deployment', metadata, spec: { paused: true, replicas: 1, template: wanted } };
  metadata.annotations = { 'kube-rollout/held': describeHold('1', deployment, { template: fingerprint(wanted) }) };
  const replicaSet = {
    kind: 'ReplicaSet',
    metadata: { name: 'web-a', uid: 'a', generation: 1, ownerReferences: [{ uid: 'web', controller: true }] },
    spec: { replicas: 1, selector: {}, template: running },
  };
  const [{ object, operations }] = rescue.free(deployment, { ReplicaSet: [replicaSet] }, '1');
  return jsonPatch.applyPatch(structuredClone(object), operations).newDocument;
}

const HASH = { 'pod-template-hash': 'a' };

test("a ReplicaSet that still names a copy gets the Deployment's template before that is resumed", () => {
  expect(firstWrite(template('v2', 'keys-rollout-0123456789', HASH))).toMatchObject({
    kind: 'ReplicaSet',
    spec: { template: template('v2', 'keys', HASH) },
  });
});

test('a ReplicaSet of another version keeps its template', () => {
  expect(firstWrite(template('v1', 'keys', HASH)).kind).toBe('Deployment');
});
