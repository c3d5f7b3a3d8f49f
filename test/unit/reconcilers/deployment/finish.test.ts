import { expect, test } from 'vitest';
import { HELD_ANNOTATION, LAST_RELEASE_ANNOTATION } from '../../../../src/kube/marks.js';
import { deploymentDriver } from '../../../../src/reconcilers/deployment/driver.js';
import { initialMemory } from '../../../../src/reconcilers/deployment/state.js';
import { describeEnding } from '../../../../src/reconcilers/workload/annotations.js';

const template = { metadata: { labels: { app: 'web' } }, spec: { containers: [{ image: 'v1' }] } };
const before = {
  kind: 'Deployment',
  metadata: { name: 'web', namespace: 'shop', uid: 'web' },
  spec: { replicas: 0, strategy: { type: 'Recreate' }, template },
};
const spec = { before, template, services: [], addOnly: false, policyKeys: [] };
const release = { id: 'r1', key: 'k1', settings: {} };
const ended = { [LAST_RELEASE_ANNOTATION]: describeEnding(release, 'succeeded', spec) };

/** The end of a commit, when the Deployment is given back and its ReplicaSet is seen with these annotations. */
function finishing(annotations, now = 0, stopwatches = {}) {
  const ownerReferences = [{ uid: 'web', controller: true }];
  const observed = {
    Deployment: [{ ...before, metadata: { ...before.metadata, annotations: ended } }],
    ReplicaSet: [
      { kind: 'ReplicaSet', metadata: { name: 'web-a', uid: 'a', annotations, ownerReferences }, spec: before.spec },
    ],
  };
  const memory = { saved: { ...initialMemory(spec), passed: ['complete'] }, stopwatches };
  return deploymentDriver.reconciler(spec, release).reconcile({ kind: 'commit' }, observed, memory, now);
}

test('a release does not end while a late watch could hide the hold that was copied to its ReplicaSet', () => {
  expect(finishing({})).toMatchObject({ obstacle: { state: 'waiting', on: 'controller' }, writes: [] });

  const [{ operations }] = finishing({ ...ended, [HELD_ANNOTATION]: '{}' }).writes;
  expect(operations.at(-1)).toEqual({ op: 'remove', path: '/metadata/annotations/kube-rollout~1held' });

  expect(finishing(ended).obstacle).toBeUndefined();
});

test('a release ends all the same if the controller never copies its annotation', () => {
  const { wakeAt, memory } = finishing({});
  expect(finishing({}, wakeAt, memory.stopwatches).obstacle).toBeUndefined();
});
