import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { RESOURCES } from '../../src/kube/kinds.js';

const ROOT = join(import.meta.dirname, '../..');
const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');
const files = ['src', 'strategies'].flatMap((folder) =>
  readdirSync(join(ROOT, folder), { recursive: true }).flatMap((file) =>
    file.endsWith('.ts') ? join(folder, file) : [],
  ),
);
/** Types, re-exports and lazy imports count too. */
const importsOf = new Map(
  files.map((file) => [
    file,
    [...read(file).matchAll(/(?:from |import |import\()'(\.[^']*)\.js'/g)].map(([, path]) =>
      join(dirname(file), `${path}.ts`),
    ),
  ]),
);
const imports = [...importsOf].flatMap(([from, all]) => all.map((to) => ({ from, to })));
const show = ({ from, to }) => `${from} imports ${to}`;

/** The manual's table is the rule: each row names one or more folders or files. */
const layers = [...read('docs/how-it-works.md').matchAll(/^\| (`(?:src|strategies)[^|]*)\|/gm)].map(([, cell]) =>
  cell.match(/[\w./-]+/g),
);
const layerOf = (file: string) =>
  layers.findIndex((paths) => paths.some((path) => file === path || file.startsWith(`${path}/`)));

test('the table in the manual has a place for every file, and no row without one', () => {
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  expect(layers.filter((_, layer) => !files.some((file) => layerOf(file) === layer))).toEqual([]);
  expect(imports.length).toBeGreaterThan(files.length);
});

test('imports point down the table', () => {
  expect(imports.filter(({ from, to }) => layerOf(to) < layerOf(from)).map(show)).toEqual([]);
});

test('no import leads in a circle', () => {
  const done = new Set();
  const circles = [];
  const visit = (file, path) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    else if (!done.has(file)) for (const next of importsOf.get(file)) visit(next, [...path, file]);
    done.add(file);
  };
  for (const file of files) visit(file, []);
  expect(circles).toEqual([]);
});

test('a strategy sees only the plugin API', () => {
  const others = imports.filter(({ from, to }) => from.startsWith('strategies/') && to.startsWith('src/'));
  expect([...new Set(others.map(({ to }) => to))]).toEqual(['src/plugin.ts']);
});

test.for([
  ['src/routers', /^src\/routers\/[^/]+\//],
  ['src/metrics', /^src\/metrics\/[^/]+\//],
  ['src/reconcilers', /^src\/reconcilers\/(statefulset|daemonset)\//],
])('only its registry imports a folder of %s', ([seam, pattern]) => {
  const folderOf = (file) => pattern.exec(file)?.[0];
  const entering = imports.filter(({ from, to }) => folderOf(to) && folderOf(to) !== folderOf(from));
  expect([...new Set(entering.map(({ from }) => from))]).toEqual([`${seam}/registry.ts`]);
});

test('the engine names no kind, and imports no reconciler of one', () => {
  const kind = new RegExp(`['.](${[...Object.keys(RESOURCES), 'HTTPRoute'].join('|')})\\b`);
  const isEngine = (file) => file.startsWith('src/engine/');
  expect(files.filter((file) => isEngine(file) && kind.test(read(file)))).toEqual([]);
  const ofOneKind = /^src\/reconcilers\/(?!registry|workload|resource)/;
  expect(imports.filter(({ from, to }) => isEngine(from) && ofOneKind.test(to)).map(show)).toEqual([]);
});
