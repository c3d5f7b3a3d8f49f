import stringify from 'safe-stable-stringify';
import { expect, test } from 'vitest';
import { editsBetween } from '../../../src/apply/edits.js';
import { asApplied } from '../../../src/apply/last-applied.js';
import { waveOf } from '../../../src/apply/order.js';
import { COPY_LABEL, LAST_APPLIED } from '../../../src/kube/marks.js';
import { addressOf, keyOf } from '../../../src/kube/objects.js';
import { digestOf } from '../../../src/reconcilers/resource/drift.js';
import { ResourceReconciler } from '../../../src/reconcilers/resource/reconciler.js';

const APPLY = { kind: 'apply' };
const COMMIT = { kind: 'commit' };
const RESTORE = { kind: 'restore', ending: 'aborted' };
const object = (kind, fields, metadata = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'a', namespace: 'b', ...metadata },
  ...fields,
});
const stored = (draft, uid = 'ours') => ({ ...draft, metadata: { ...draft.metadata, uid, resourceVersion: '1' } });

/** Shows the member one state after another, and returns what it makes of the last. */
function after(wanted, before, saved, ...turns) {
  const address = addressOf(wanted.kind, 'b', 'a');
  const common = { resource: { apiVersion: 'v1', plural: '' }, address, wave: waveOf(wanted, false) };
  const reconciler = new ResourceReconciler({
    ...common,
    ...(before ? { edits: editsBetween(before, wanted, wanted) } : { edits: [], draft: wanted }),
  });
  const { obstacle, writes } = turns.reduce(
    ({ memory }, [goal, live]) => reconciler.reconcile(goal, { read: new Map([[keyOf(wanted), live]]) }, memory, 0),
    { memory: { saved, stopwatches: {} } },
  );
  return obstacle?.failure?.reason ?? writes.map(({ verb }) => verb).join();
}

test.for([
  ['ConfigMap', 'is deleted', undefined, 'create'],
  ['ServiceAccount', 'is deleted', undefined, 'ChangedByOthers'],
  ['ConfigMap', 'gets another value', { data: { a: '2', blank: '' } }, 'ChangedByOthers'],
  ['ConfigMap', 'gets another key', { data: { a: '1', blank: '', more: '1' } }, ''],
  ['ConfigMap', 'has its blank filled', { data: { a: '1', blank: '1' } }, ''],
  ['Service', 'is pinned', { spec: { selector: { side: 'b' } } }, ''],
])('a created %s that %s', ([kind, , change, expected]) => {
  const draft = asApplied(object(kind, { data: { a: '1', blank: '' }, spec: { selector: { side: 'a' } } })).applied;
  const later = change && stored({ ...draft, ...change });

  expect(after(draft, undefined, {}, [APPLY, undefined], [APPLY, stored(draft)], [COMMIT, later])).toBe(expected);
});

test.for([
  ['Service', 'is put back', { spec: { type: 'old' } }, APPLY, 'patch'],
  ['Service', 'gets a third value', { spec: { type: 'theirs' } }, APPLY, 'ChangedByOthers'],
  ['ConfigMap', 'is put back, which pods may have read', { spec: { type: 'old' } }, APPLY, 'ChangedByOthers'],
  ['Service', 'has its selector moved by the release', { spec: { type: 'new', selector: { a: 'old' } } }, APPLY, ''],
  [
    'Service',
    'still has the old selector at the end',
    { spec: { type: 'new', selector: { a: 'old' } } },
    COMMIT,
    'patch',
  ],
  [
    'Service',
    'is applied again from a like manifest',
    { metadata: { annotations: { [LAST_APPLIED]: 'alike' } } },
    APPLY,
    '',
  ],
])('an updated %s that %s', ([kind, , change, goal, expected]) => {
  const version = (name) =>
    object(kind, { spec: { type: name, selector: { a: name } } }, { annotations: { [LAST_APPLIED]: name } });
  const [before, wanted] = [version('old'), version('new')];
  const later = stored({ ...wanted, ...change });

  expect(after(wanted, before, {}, [APPLY, stored(before)], [APPLY, stored(wanted)], [goal, later])).toBe(expected);
});

test('a rollback deletes only the object that the release created', () => {
  const copy = object('ConfigMap', { data: { a: '1' } }, { labels: { [COPY_LABEL]: 'true' } });
  const undoing = (live, saved = {}) => after(copy, undefined, { isSent: true, ...saved }, [RESTORE, live]);

  expect(undoing(stored(copy))).toBe('delete');
  expect(undoing(stored(object('ConfigMap', { data: { a: '1' } })))).toBe('');
  expect(undoing(stored(copy, 'theirs'), { uid: 'ours' })).toBe('');
});

test('a created object is unchanged to a later run, which has its draft from the record', () => {
  const draft = object('ConfigMap', { type: undefined, data: { b: '1', a: '2' }, spec: { only: undefined } });
  const recorded = JSON.parse(stringify(draft));

  expect(digestOf(stored(recorded), recorded)).toBe(digestOf(stored(recorded), draft));
});
