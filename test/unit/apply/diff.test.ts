import fc from 'fast-check';
import { expect, test } from 'vitest';
import { diffOf, hiddenIn } from '../../../src/apply/diff.js';
import { check } from '../seeded.js';

const [a, b] = [{ name: 'a' }, { name: 'b' }];

test.for([
  ['a value', { x: 1, y: 1 }, { x: 2, y: 1 }, ['@@ /x @@', '-1', '+2']],
  ['an empty map', {}, { emptyDir: {} }, ['@@ /emptyDir @@', '+{}']],
  ['one line of a text', { x: 'a\nb\nc\n' }, { x: 'a\nB\nc\n' }, ['@@ /x @@', '-b', '+B']],
  ['an item, by its name', { x: [b] }, { x: [{ ...a, y: 1 }, b] }, ['@@ /x/a/y @@', '+1']],
  ['the order of items', { x: [a, b] }, { x: [b, a] }, ['@@ /x @@', '(the order changes)']],
  ['the order of lines', { x: 'a\nb' }, { x: 'b\na' }, ['@@ /x @@', expect.stringContaining('only the order')]],
  [
    "a toleration's value",
    { x: [{ value: 1 }] },
    { x: [{ value: 2 }] },
    ['@@ /x @@', '-[{"value":1}]', '+[{"value":2}]'],
  ],
  ['nothing of the status', { status: 1, metadata: { generation: 1 } }, { status: 2, metadata: { generation: 2 } }, []],
])('a diff shows %s', ([, before, after, lines]) => {
  expect(diffOf(before, after, hiddenIn({ kind: 'Deployment' }))).toEqual(lines);
});

test('a diff of a long text says how many lines it leaves out', () => {
  const text = (mark) => Array.from({ length: 1003 }, (_, at) => `${mark}${at}`).join('\n');

  const lines = diffOf({ x: text('a') }, { x: text('b') }, () => false);

  expect(lines.slice(1000, 1003)).toEqual(['-a999', '-(and 3 more lines)', '+b0']);
  expect(lines).toHaveLength(2003);
});

const password = fc.constantFrom('hunter2', 'hunter3', 'hunter\n4');
const name = fc.constantFrom('a', 'b', undefined);

test("a Secret's changes are named, and its values never shown", () => {
  const texts = fc.option(fc.dictionary(fc.constantFrom('a', 'b'), password), { nil: undefined });
  const secret = fc.record({ data: texts, metadata: fc.record({ annotations: texts }) });
  check(
    fc.property(secret, secret, (before, after) => {
      const diff = diffOf(before, after, hiddenIn({ kind: 'Secret' }));

      expect(diff.join()).not.toContain('hunter');
      expect(diff.includes('@@ /data/a @@')).toBe(before.data?.a !== after.data?.a);
    }),
  );
});

test('the values of variables are never shown, even in lists with repeated or missing names', () => {
  const env = fc.option(fc.array(fc.record({ name, value: password }), { maxLength: 3 }), { nil: undefined });
  const pod = fc.record({ containers: fc.array(fc.record({ name, env }), { maxLength: 2 }) });
  check(
    fc.property(pod, pod, (before, after) => {
      expect(diffOf(before, after, hiddenIn({ kind: 'Deployment' })).join()).not.toContain('hunter');
    }),
  );
});
