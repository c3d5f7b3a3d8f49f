import { allKeys, type Catalog, isCommaList, type Key, RIVALS } from './keys.js';

type Schema = Record<string, unknown>;

const NUMBER = String.raw`\d+(\.\d+)?`;
const PERCENT = '0*(100|[0-9]{1,2})%?';
const DURATION = `${NUMBER}|(?=\\d)(${NUMBER}h)?(${NUMBER}m)?(${NUMBER}s)?(${NUMBER}ms)?`;
const STEP = `(pause|${PERCENT}(:(${DURATION}))?)`;

/** By the placeholder in a flag's help. What a pattern cannot say, such as that steps rise, the command checks. */
const FORMS: Record<string, Schema> = {
  duration: form('number', DURATION, 0, 604_800),
  percent: form('integer', PERCENT, 0, 100),
  percents: form('integer', `${PERCENT}(\\s*,\\s*${PERCENT})*`, 0, 100),
  steps: form('integer', `${STEP}(\\s*,\\s*${STEP})*`, 0, 100),
  'n|%': form('integer', '\\d+%?', 0, 1_000_000),
  count: form('integer', '0*(1000|[1-9][0-9]{0,2})', 1, 1000),
};

/** The JSON Schema of rollout.yaml, in the draft that editors know best. */
export function jsonSchemaOf(catalog: Catalog): Schema {
  const shared = new Map(
    allKeys(catalog)
      .reverse()
      .map((key) => [key.name, key]),
  );
  const propertyOf = (key: Key): Schema =>
    key.help === shared.get(key.name)?.help
      ? { $ref: `#/definitions/${key.name}` }
      : { description: key.help, allOf: [{ $ref: `#/definitions/${key.name}` }] };
  const partOf = (keys: Key[], more: Schema = {}): Schema => ({
    type: ['object', 'null'],
    properties: { ...Object.fromEntries(keys.map((key) => [key.name, propertyOf(key)])), ...more },
    additionalProperties: false,
    allOf: [{ $ref: '#/definitions/Rivals' }],
  });
  const keys = [...shared.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const sections = [...catalog].map(([name, own]) => {
    const section = { description: `for rollout ${name}`, ...partOf(own) };
    const namesake = shared.get(name);
    return [name, namesake ? { anyOf: [section, propertyOf(namesake)] } : section];
  });
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'rollout.yaml',
    description: 'Values for the flags of rollout, and the target. Flags win.',
    ...partOf(keys, Object.fromEntries(sections)),
    definitions: {
      ...Object.fromEntries(keys.map((key) => [key.name, { description: key.help, ...valueSchemaOf(key) }])),
      Rivals: { not: { type: 'object', anyOf: RIVALS.map((pair) => ({ required: pair })) } },
    },
  };
}

function valueSchemaOf(key: Key): Schema {
  if (key.placeholder === undefined) return { type: 'boolean' };
  if (key.choices) return { enum: key.choices };
  const loose = { type: key.takesNumbers ? ['string', 'number'] : 'string', minLength: 1 };
  const one = (key.takesNumbers && FORMS[key.placeholder]) || loose;
  if (key.isRepeatable) return { anyOf: [one, { type: 'array', items: one }] };
  return isCommaList(key) ? { anyOf: [one, { type: 'array', items: one, minItems: 1 }] } : one;
}

function form(numbers: string, pattern: string, minimum: number, maximum: number): Schema {
  return { type: ['string', numbers], pattern: `^\\s*(${pattern})\\s*$`, minimum, maximum };
}
