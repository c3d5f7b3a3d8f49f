import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import published from '../../../../rollout.schema.json' with { type: 'json' };
import { catalogOf } from '../../../../src/cli/catalog.js';
import { problemsOf } from '../../../../src/cli/config/check.js';
import { jsonSchemaOf } from '../../../../src/cli/config/json-schema.js';
import { defineProgram } from '../../../../src/cli/program.js';
import { configured } from './configuring.js';
import { BAD_FILES } from './files.js';

const ROOT = join(import.meta.dirname, '../../../..');
const catalog = catalogOf(defineProgram());
const schemaAccepts = new Ajv({ allowUnionTypes: true, strictTypes: false }).compile(published);
const commandAccepts = (content) => [...problemsOf(content, catalog)].length === 0;

test('the published schema is current; `npm run generate` writes it', () => {
  expect(published).toEqual(jsonSchemaOf(catalog));
});

test.each(BAD_FILES)('the schema refuses %j too', (text) => {
  expect(schemaAccepts(parse(text))).toBe(false);
});

test('both accept the examples and the fixtures', async () => {
  const files = ['examples', 'test/fixtures'].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('rollout.yaml'))
      .map((name) => join(ROOT, folder, name)),
  );
  expect(files.length).toBeGreaterThan(3);
  for (const file of files) {
    const text = readFileSync(file, 'utf8');
    expect([schemaAccepts(parse(text)), (await configured(text)).faults], file).toEqual([true, undefined]);
  }
});

test('on every key, the schema accepts what the command accepts, and agrees where it knows the form', () => {
  const scalars = [null, true, '', 'web', 'json', 'canary', 2, 100, 101, -1, 2.5, '2', '25%', '1m30s', '5 s', '5,10'];
  const values = [...scalars, [], {}, [5, 10], ['web'], [['web']], [null]];
  const known = [undefined, 'duration', 'percent', 'percents', 'n|%', 'count'];
  const disagreements = [...catalog].flatMap(([command, keys]) =>
    keys.flatMap(({ name, placeholder, choices }) =>
      values
        .flatMap((value) => [{ [name]: value }, { [command]: { [name]: value } }])
        .filter((content) => {
          const [bySchema, byCommand] = [schemaAccepts(content), commandAccepts(content)];
          return choices || known.includes(placeholder) ? bySchema !== byCommand : byCommand && !bySchema;
        }),
    ),
  );
  expect(disagreements).toEqual([]);
}, 60_000);

test('a flag that a command gains is a key, and only a switch, which no section can be taken for, has the name of a command', () => {
  const program = defineProgram();
  program.commands[0].option('--proof <file>', 'more', (text, earlier: string[] = []) => [...earlier, text]);
  expect([...problemsOf({ proof: ['a', 'b'] }, catalogOf(program))]).toEqual([]);
  expect([...catalog.values()].flat().filter(({ name, placeholder }) => catalog.has(name) && placeholder)).toEqual([]);
});
