import { expect, test } from 'vitest';
import { configMap, manifestOf, namesOf, readText, WEB } from './reading.js';

const valueIn = async (yaml: string) => (await manifestOf(configMap('a', `x: ${yaml}`))).object.x;

// As `kubectl create --dry-run=client -o json` of Kubernetes 1.34 prints them.
test.each([
  ['[0644, 0o644, 089, 0x1F, -0b11, +5, 1_000, 1e3, .5, 1.10]', [420, 420, 89, 31, -3, 5, 1000, 1000, 0.5, 1.1]],
  ['[yes, No, ON, off, y, N, tRue, ~, Null]', [true, false, true, false, true, false, 'tRue', null, null]],
  ['[e1, 1234567e890, 1.2.3, ._5, 80:22, 2001-12-14]', ['e1', '1234567e890', '1.2.3', '._5', '80:22', '2001-12-14']],
  ['["0644", !!str 123, !!int "3", !!binary aGk=, !foo 12]', ['0644', '123', 3, 'hi', '12']],
  ['{y: 1, 0644: 2, "n": 3}', { true: 1, 420: 2, n: 3 }],
  ['[&b {p: 1, q: 2}, {<<: *b, p: 0}, {p: 0, <<: *b}]', [1, 0, 1].map((p) => ({ p, q: 2 }))],
  ['{<<: [{p: 1}, {p: 2, q: 3}]}', { p: 1, q: 3 }],
  ['[&a 1, &b [*a], &a 2, *b, *a]', [1, [1], 2, [1], 2]],
  ['|\n  a  \n\n  ---\n  b', 'a  \n\n---\nb\n'],
  ['"a\nb\n"', 'a b '],
  ['[\n-, host:,#note\n"it\\\'s"\n]#note', ['-', 'host:', "it's"]],
  ['\n|\n  a', 'a\n'],
])('%j is read as kubectl reads it', async (yaml, value) => {
  expect(await valueIn(yaml)).toEqual(value);
});

test('what the standard allows is read, though kubectl refuses it', async () => {
  expect(await valueIn('[http://a/b?c=1, :80, "\\/", {a:[1]}]')).toEqual(['http://a/b?c=1', ':80', '/', { a: [1] }]);
});

test('of a key given twice the last wins, with a warning that shows no value if they differ', async () => {
  const { manifests, warnings } = await readText(configMap('a', 'data:\n  p: q\n  p: q\n  r: hunter2\n  r: s\n'));
  expect(manifests[0].object.data).toEqual({ p: 'q', r: 's' });
  expect(warnings).toEqual([
    {
      workload: 'configmap/a',
      text: 'stdin:8: the key "r" is given twice with different values; the last one is used',
    },
  ]);
});

test('__proto__ stays data, and an alias is a copy', async () => {
  const value = await valueIn('[&a {__proto__: {p: 1}}, {<<: *a}, *a]');
  expect(JSON.stringify(value)).toBe(`[${Array(3).fill('{"__proto__":{"p":1}}')}]`);
  expect(value[0]).not.toBe(value[2]);
});

test.each([
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['a byte-order mark', (text) => `\uFEFF${text}`],
  ['UTF-16', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['big-endian UTF-16', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['a byte-order mark from a joined file', (text) => `# first\n---\n\uFEFF${text}`],
  ['a version directive', (text) => `%YAML 1.1\n---\n${text}`],
  ['blank lines and trailing spaces', (text) => text.replaceAll('\n', '  \n\n')],
  ['empty documents', (text) => `# head\n---\n--- # none\n# comment\n---\n${text}...\n---\nnull\n---`],
  ['JSON', (_text, object) => JSON.stringify(object, null, '\t')],
  ['nested lists', (_text, object) => JSON.stringify({ kind: 'List', items: [{ kind: 'List', items: [object] }] })],
  [
    'a typed list',
    (_text, { apiVersion, kind, ...item }) => JSON.stringify({ apiVersion, kind: `${kind}List`, items: [item] }),
  ],
])('%s: the same as the clean file', async (_name, change) => {
  const { object } = await manifestOf(WEB);
  const { manifests, faults } = await readText(change(WEB, object));
  expect({ objects: manifests.map((each) => each.object), faults }).toEqual({ objects: [object], faults: [] });
});

test('JSON objects may follow one another, as jq prints them', async () => {
  const objects = ['a', 'b', 'c'].map((name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } }));
  const reading = await readText(objects.map((object) => JSON.stringify(object, null, 2)).join('\n'));
  expect(namesOf(reading)).toEqual(['a', 'b', 'c']);
  expect(reading.manifests[2].place(['kind'])).toBe('stdin:17');
});

test('a field is placed on its line, or on that of its nearest ancestor', async () => {
  const { manifests } = await readText(`${configMap('a')}---\nkind: List\nitems:\n- ${WEB.replaceAll('\n', '\n  ')}`);
  const container = ['spec', 'template', 'spec', 'containers', 0];
  const places = [undefined, [...container, 'image'], [...container, 'env', 3]].map(manifests[1].place);
  expect(places).toEqual(['stdin:7', 'stdin:24', 'stdin:23']);
});

test.each([
  [configMap('hunter2'), /^stdin:5: kind and metadata are given twice; is a line of --- missing/],
  ['x: "hunter2\\q"', /^stdin:4: not valid YAML: a backslash/],
  ['x: @hunter2', /^stdin:4: .*needs quotes/],
  ['x: *hunter2', /^stdin:4: this alias has no anchor/],
  ['x: |hunter2\n  a', /^stdin:4: not valid YAML/],
  ['x: "a" hunter2', /^stdin:4: not valid YAML/],
  ['x:\n\ty: hunter2', /^stdin:5: .*not tabs/],
  ['x:\n    a: 1\n  b: hunter2', /^stdin:6: .*indentation/],
  ['x:\n\u00A0\u00A0a: hunter2', /^stdin:5: .*no-break spaces/],
  ['x:\n  a: 1\n  b:hunter2\n  c: 2', /^stdin:6: .*a colon and a space/],
  ['x:\n  a:hunter2\n  c: 2', /^stdin:5: .*a colon and a space/],
  ['x: {{ hunter2 }}', /^stdin:4: .*template/],
  ['x: {<<: hunter2}', /^stdin:4: << takes a map/],
  ['x: [ :[hunter2]]', /^stdin:4: not valid YAML/],
  ['x: .inf', /^stdin:4: JSON has no such number/],
  ['x: 9007199254740993', /^stdin:4: .*would be rounded/],
  ['...\nx: hunter2', /^stdin:5: .*second document/],
  ['x: &a [*a]', /^stdin:4: nested more than/],
])('%j is a fault that does not quote the source, and the next document is read', async (yaml, fault) => {
  const reading = await readText(`${configMap('a', yaml)}\n---\n${configMap('b')}`);
  expect(reading.faults).toEqual([expect.stringMatching(fault)]);
  expect(reading.faults[0]).not.toContain('hunter2');
  expect(namesOf(reading)).toEqual(['b']);
});

test.each(['[', '{"a":', '- '])('a million of %j in one another are refused', async (opening) => {
  expect((await readText(opening.repeat(1e6))).faults).toEqual(['stdin:1: nested more than 200 levels deep']);
});

test('aliases that multiply are refused', async () => {
  const levels = Array.from({ length: 12 }, (_, at) => `k${at + 1}: &k${at + 1} [${Array(9).fill(`*k${at}`)}]`);
  const { faults } = await readText(configMap('a', `k0: &k0 ${'x'.repeat(500)}\n${levels.join('\n')}`));
  expect(faults).toEqual([expect.stringMatching(/^stdin:\d+: aliases expand to more than 16 MB$/)]);
});

test('reading stops at a hundred faults', async () => {
  const { faults } = await readText('text\n---\n'.repeat(10_000));
  expect(faults.slice(99)).toEqual([expect.stringContaining('stdin:199: '), 'stdin: stopped at 100 faults']);
});
