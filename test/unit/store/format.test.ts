// A key that is optional could be renamed without any stored release being refused: its value would just be lost.
// So every key of the format is listed in a file. Lines may be added to it, and none may be changed or removed.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { drivers, typeOf } from '../../../src/reconcilers/registry.js';
import { decodeSpecs, decodeState } from '../../../src/store/codec.js';
import { stateSchema } from '../../../src/store/state.js';
import { FIXTURES, storedIn } from '../../stored/fixtures.js';

const entries = [
  ...Object.keys(drivers).map((kind) => ({ kind })),
  ...stateSchema.shape.members.element.shape.role.unwrap().options.map((role) => ({ role })),
  ...['delete', 'record', 'hook'].map((action) => ({ action })),
];
const schemas = [
  ['state', stateSchema],
  ...entries.flatMap((entry) =>
    Object.entries(typeOf(entry).stored).map(([part, schema]) => [
      `${entry.action ?? entry.role ?? entry.kind}.${part}`,
      schema,
    ]),
  ),
];

/** A line for each key and each value of an enum. A part that was listed before is named, and not listed again. */
function linesOf(path: string, schema, listed: Map<string, string>): string[] {
  const { type, properties = {}, required = [], items, additionalProperties: values } = schema;
  const choices = schema.oneOf ?? schema.anyOf;
  if (choices) {
    const nameOf = ({ properties }) => (properties?.kind ? `${path}(${properties.kind.const})` : path);
    return choices.flatMap((each) => linesOf(nameOf(each), each, listed));
  }
  if (type === 'array') return linesOf(`${path}[]`, items, listed);
  if (values?.type) return linesOf(`${path}.*`, values, listed);
  const keys = Object.keys(properties);
  if (keys.length === 0) {
    const literals = 'const' in schema ? [schema.const] : schema.enum;
    return literals?.map((each) => `${path} = ${each}`) ?? [`${path}: ${type ?? 'anything'}`];
  }
  const text = JSON.stringify({ ...schema, $schema: undefined });
  if (listed.has(text)) return [`${path}: as ${listed.get(text)}`];
  listed.set(text, path);
  return keys.flatMap((key) => linesOf(`${path}.${key}${required.includes(key) ? '' : '?'}`, properties[key], listed));
}

test('the schemas have the keys of formats 1 and 2, and no others', () => {
  const listed = new Map();
  const lines = schemas.flatMap(([name, schema]) => linesOf(name, z.toJSONSchema(schema), listed));

  const frozen = [1, 2].flatMap((format) =>
    readFileSync(new URL(`../../stored/format-${format}.txt`, import.meta.url), 'utf8')
      .trim()
      .split('\n'),
  );
  expect(lines.toSorted()).toEqual(frozen.sort());
});

test.for(FIXTURES)('the schemas know every key of the stored release %s, and add none', (name) => {
  const { configMap, secrets } = storedIn(name);
  const state = decodeState(configMap);
  const specs = decodeSpecs(configMap, state, secrets);

  // Unlike the codec, `parse` drops unknown keys and applies defaults.
  expect(stateSchema.parse(state)).toEqual(state);
  for (const [at, entry] of state.members.entries()) {
    const { spec, saved } = typeOf(entry).stored;
    expect(saved.parse(entry.memory)).toEqual(entry.memory);
    expect(spec.parse(specs[at])).toEqual(specs[at]);
  }
});
