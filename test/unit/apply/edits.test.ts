import fc from 'fast-check';
import { expect, test } from 'vitest';
import { editsBetween, setFields, stateOf } from '../../../src/apply/edits.js';
import { check } from '../seeded.js';

const pathsOf = (...sides) => editsBetween(...sides).map(({ path }) => path.join('.'));

test.for([
  ['a changed field', { a: { b: 1, c: 1 } }, { a: { b: 2, c: 1 } }, { a: { b: 2, c: 1 } }, ['a.b']],
  ['a list, as one value', { a: [1, 2] }, { a: [1, 3] }, { a: [1, 3] }, ['a']],
  ['the first datum, by its key', {}, { data: { a: '1' } }, { data: { a: '1' } }, ['data.a']],
  [
    "a custom kind's own data, as one value",
    { spec: {} },
    { spec: { data: { a: 1 } } },
    { spec: { data: { a: 1 } } },
    ['spec.data'],
  ],
  ['no field that the server sets back', { a: 1 }, {}, { a: 1 }, []],
  ['no field that only the server or others change', { a: 1 }, { a: 1 }, { a: 2, b: 1 }, []],
  ['no status', { status: 1 }, { status: 2 }, { status: 2 }, []],
  ['a field that the server clears', { a: 1, b: 1 }, { a: 2, b: 1 }, { a: 2 }, ['a', 'b']],
  [
    'a list that the server clears a part of',
    { a: [{ b: 1, c: 1 }] },
    { a: [{ b: 1, c: 1 }] },
    { a: [{ b: 1 }] },
    ['a'],
  ],
])('the edits hold %s', ([, before, wanted, stored, paths]) => {
  expect(pathsOf(before, wanted, stored)).toEqual(paths);
});

test.for([
  [[{ port: 1 }], 'before'],
  [[{ port: 2, nodePort: 30001 }], 'ours'],
  [[{ port: 2, nodePort: 30999 }], 'ours'],
  [[{ port: 2 }, { port: 3 }], 'theirs'],
  [undefined, 'theirs'],
])('ports of %j are %s', ([ports, state]) => {
  const edit = {
    path: ['ports'],
    before: [{ port: 1 }],
    wanted: [{ port: 2 }],
    stored: [{ port: 2, nodePort: 30001 }],
  };

  expect(stateOf({ ports }, edit)).toBe(state);
});

test('a key named __proto__ is a key like any other', () => {
  const object = { data: {} };
  const wanted = JSON.parse('{"data":{"__proto__":"x"}}');

  setFields(object, editsBetween(object, wanted, wanted), 'wanted');

  expect(JSON.stringify(object)).toBe(JSON.stringify(wanted));
});

const { fields } = fc.letrec((tie) => ({
  fields: fc.dictionary(fc.constantFrom('a', 'b', 'c.d/e'), tie('value'), { noNullPrototype: true }),
  value: fc.oneof({ maxDepth: 3 }, fc.nat(2), fc.array(fc.nat(2), { maxLength: 2 }), tie('fields')),
}));

test('writing gives what is wanted, and putting back what was there, with the fields of others kept', () => {
  check(
    fc.property(fields, fields, (before, wanted) => {
      const edits = editsBetween(before, wanted, wanted);
      const live = { ...structuredClone(before), theirs: 1 };
      expect(edits.filter((edit) => stateOf(live, edit) !== 'before')).toEqual([]);

      setFields(live, edits, 'wanted');
      expect(live).toEqual({ ...wanted, theirs: 1 });
      expect(edits.filter((edit) => stateOf(live, edit) !== 'ours')).toEqual([]);

      setFields(live, edits, 'before');
      expect(live).toEqual({ ...before, theirs: 1 });
    }),
  );
});
