import jsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { FIELD_MANAGER } from '../../../src/kube/marks.js';
import { edit, returnFields } from '../../../src/kube/writes.js';

const entry = (manager, time, fields, more) => ({ manager, operation: 'Update', time, fieldsV1: fields, ...more });
const ours = entry(FIELD_MANAGER, 't2', 'image');
const object = (kind, metadata) => ({
  kind,
  metadata: { uid: 'u', generation: 1, resourceVersion: '1', ...metadata },
  spec: {},
});
const apply = (target, [write]) => jsonPatch.applyPatch(structuredClone(target), write.operations).newDocument;

function ownersAfter(managedFields, before) {
  const service = object('Service', { managedFields });
  return apply(service, returnFields(service, before)).metadata.managedFields;
}

test('the earlier owners get their fields back, even one that had lost them all', () => {
  const before = [entry('helm', 't1', 'image ports'), entry('kubectl', 't1', 'replicas')];
  expect(ownersAfter([entry('helm', 't1', 'ports'), ours], before)).toEqual(before);
});

test('a manager that has written since keeps what it has now, and so does the status', () => {
  const others = [entry('helm', 't3', 'ports'), entry('controller', 't1', 'new', { subresource: 'status' })];
  const before = [entry('helm', 't1', 'image'), entry('controller', 't1', 'old', { subresource: 'status' })];
  expect(ownersAfter([...others, ours], before)).toEqual(others);
});

test('with no other owner the list is cleared by one empty entry', () => {
  expect(ownersAfter([ours], [ours])).toEqual([{}]);
});

test('an object in which we own nothing is not written', () => {
  expect(returnFields(object('Service', { managedFields: [entry('helm', 't1', 'ports')] }), [])).toEqual([]);
});

test.each([
  ['Deployment', { generation: 2 }],
  ['Deployment', { uid: 'another' }],
  ['Service', { resourceVersion: '2' }],
])('an edit does not land on a %s that now has %j', (kind, changed) => {
  const writes = edit(object(kind), (draft) => Object.assign(draft.spec, { paused: true }));
  expect(apply(object(kind), writes).spec).toEqual({ paused: true });
  expect(() => apply(object(kind, changed), writes)).toThrow('Test operation failed');
});

test.for(['Jo <jo@example.com>', 'db?a=1&b=2', 'line\u2028break', 'bell\b', '{"note":"a && b"}'])(
  'an edit does not ask the server to compare the text %j',
  (text) => {
    const before = {
      ...object('StatefulSet', { annotations: { cause: text } }),
      spec: { args: [text], more: { text } },
    };
    const [{ operations }] = edit(before, (draft) => {
      draft.metadata.annotations.cause = 'other';
      draft.spec = { args: ['other'] };
    });
    expect(operations.filter(({ op }) => op === 'test').map(({ path }) => path)).toEqual([
      '/metadata/uid',
      '/metadata/generation',
    ]);
  },
);

test("an edit of a ReplicaSet's owner does not land once another has taken it", () => {
  const ownedBy = (uid) => object('ReplicaSet', { ownerReferences: [{ uid }] });
  const writes = edit(ownedBy('a'), ({ metadata }) => Object.assign(metadata.ownerReferences[0], { uid: 'b' }));
  expect(() => apply(ownedBy('c'), writes)).toThrow('Test operation failed');
});
