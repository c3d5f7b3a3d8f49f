import { closest } from 'fastest-levenshtein';
import { excerpt, type FieldPath, formatPath, isMap, mismatch, type Problem } from '../../manifests/manifest.js';
import { allKeys, type Catalog, commandsWith, isCommaList, isSection, type Key, RIVALS } from './keys.js';

type Fields = Record<string, unknown>;

/** Checks the whole file, whichever command reads it: a fault in `undo:` must not wait for an emergency. */
export function* problemsOf(content: unknown, catalog: Catalog): Generator<Problem> {
  if (content === null) return;
  if (!isMap(content)) return yield { path: [], cause: `the file${mismatch([], 'a map', content).cause}` };
  if ('apiVersion' in content && 'kind' in content) {
    return yield { path: [], cause: 'this is a manifest, not a file of options; rename it, or pass --no-config' };
  }
  const general = Object.entries(content).filter(([name, value]) => !isSection(catalog, name, value));
  yield* partProblems(Object.fromEntries(general), [], allKeys(catalog), catalog);
  for (const [command, keys] of catalog) {
    const section = content[command] ?? {};
    if (!isSection(catalog, command, section)) continue;
    if (isMap(section)) yield* partProblems(section, [command], keys, catalog);
    else if (commandsWith(catalog, `no-${command}`).length > 0 && typeof section === 'boolean')
      yield unknownKey([command], command, allKeys(catalog), []);
    else yield mismatch([command], 'a map', section);
  }
}

/** The values of a key as they would be typed, one for each time that the flag is given. */
export function textsOf(key: Key, value: unknown): string[] {
  const texts = [value].flat().map(String);
  return isCommaList(key) ? [texts.join(',')] : texts;
}

function* partProblems(part: Fields, root: FieldPath, keys: Key[], catalog: Catalog): Generator<Problem> {
  for (const [name, value] of Object.entries(part)) {
    const path = [...root, name];
    // At the top level there is one for each command, and their checks may differ.
    const meant = keys.filter((key) => key.name === name);
    const owners = commandsWith(catalog, name);
    if (name === 'plugin' && root.length > 0) yield { path, cause: 'plugin goes at the top level' };
    else if (meant.length > 0)
      yield* meant.map((key) => [...valueProblems(key, value, path)]).find(([any]) => any) ?? [];
    else if (owners.length > 0) yield { path, cause: `${root[0]} takes no ${name}; it is for ${owners.join(', ')}` };
    else if (catalog.has(name)) yield { path, cause: `${name} is a section of its own; check the indentation` };
    else yield unknownKey(path, name, keys, root.length > 0 ? [] : [...catalog.keys()]);
  }
  for (const [one, other] of RIVALS) {
    if (one in part && other in part) yield { path: [...root, other], cause: `${other} does not go with ${one}` };
  }
}

function unknownKey(path: FieldPath, name: string, keys: Key[], sections: string[]): Problem {
  const typed = excerpt(name, 60);
  const spellings = new Map([
    ...keys.flatMap((key) => key.aliases.map((alias) => [alias, key.name] as const)),
    ...[...keys.map((key) => key.name), ...sections].map((each) => [each, each] as const),
  ]);
  const bare = typed.replace(/^-+/, '').toLowerCase();
  const words = [...spellings.keys()].filter(({ length }) => length > 1);
  const nearest = spellings.get(typed) ?? spellings.get(bare) ?? spellings.get(closest(bare, words));
  return { path, cause: `unknown key "${typed}"; did you mean "${nearest}"?` };
}

function* valueProblems(key: Key, value: unknown, path: FieldPath): Generator<Problem> {
  if (key.placeholder === undefined) {
    if (typeof value !== 'boolean') yield mismatch(path, 'true or false', value);
    return;
  }
  const isList = Array.isArray(value) && (key.isRepeatable || isCommaList(key));
  const items = isList ? value.map((item, index) => ({ item, at: [...path, index] })) : [{ item: value, at: path }];
  const misshapen = items.flatMap(({ item, at }) => shapeProblem(key, item, at) ?? []);
  yield* misshapen;
  if (isCommaList(key) && misshapen.length > 0) return;
  for (const { item, at } of isCommaList(key) ? [{ item: value, at: path }] : items) {
    const cause = misshapen.some((each) => each.path === at) ? undefined : key.problemOf(textsOf(key, item).join());
    if (cause) yield { path: at, cause };
  }
}

function shapeProblem(key: Key, value: unknown, path: FieldPath): Problem | undefined {
  const name = formatPath(path);
  // Falling back to a default here could release to the wrong place.
  if (value === null || value === '') return { path, cause: `${name} is empty; give it a value, or leave it out` };
  if (Array.isArray(value)) return { path, cause: `${name} takes one value, not a list` };
  if (isMap(value)) return { path, cause: `${name} must be text, not a map; quote a value that holds ": "` };
  if (typeof value === 'string' || (typeof value === 'number' && key.takesNumbers)) return undefined;
  if (key.takesNumbers) return { path, cause: `${name} takes a value, not true or false` };
  return mismatch(path, 'text', value);
}
