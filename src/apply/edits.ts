import { isDeepStrictEqual } from 'node:util';
import { klona } from 'klona/json';
import { z } from 'zod';
import { isMap, valueAt } from '../manifests/manifest.js';

/** The change of one field. A value that is absent is a field that is. */
export const editSchema = z.object({
  path: z.array(z.string()),
  before: z.unknown().optional(),
  /** What to write. The dry run's answer would not do: the node ports in it are made up. */
  wanted: z.unknown().optional(),
  /** What the server made of that in a dry run. */
  stored: z.unknown().optional(),
});
export type Edit = z.infer<typeof editSchema>;

/** Maps whose keys come and go one by one, so that putting ours back spares everyone else's. */
const OPEN_MAPS = /^(data|binaryData)$|(^|\/)metadata\/(labels|annotations)$/;
const NOT_OURS = /^(status|metadata\/(generation|resourceVersion|managedFields))$/;

/**
 * The fields that writing `wanted` changes. One that the server sets back to its default is no change. One that it
 * clears by itself is: a Service that stops being a NodePort loses its ports' numbers, and must get them back.
 */
export function editsBetween(before: unknown, wanted: unknown, stored: unknown, path: string[] = []): Edit[] {
  if (NOT_OURS.test(path.join('/')) || isDeepStrictEqual(before, stored)) return [];
  if (isDeepStrictEqual(before, wanted))
    return stored === undefined || includes(before, stored) ? editsBetween(before, stored, stored, path) : [];
  const isOpen = OPEN_MAPS.test(path.join('/'));
  const values = [before, wanted, stored];
  if (!values.every((value) => isMap(value) || (isOpen && value === undefined)))
    return [{ path, before, wanted, stored }];
  const keys = new Set(values.flatMap((value) => Object.keys(value ?? {})));
  return [...keys].flatMap((key) =>
    editsBetween(valueAt(before, [key]), valueAt(wanted, [key]), valueAt(stored, [key]), [...path, key]),
  );
}

/** Whose value the field has now. */
export function stateOf(live: unknown, { path, before, wanted, stored }: Edit): 'before' | 'ours' | 'theirs' {
  const value = valueAt(live, path);
  if (isDeepStrictEqual(value, before)) return 'before';
  return isDeepStrictEqual(value, stored) || includes(value, wanted) ? 'ours' : 'theirs';
}

/** Whether the value has all that was written, and perhaps the server's additions. */
export function includes(value: unknown, written: unknown): boolean {
  if (Array.isArray(written))
    return (
      Array.isArray(value) &&
      value.length === written.length &&
      written.every((item, index) => includes(value[index], item))
    );
  if (isMap(written))
    return Object.entries(written).every(([key, item]) => item === null || includes(valueAt(value, [key]), item));
  return value === written;
}

export function setFields(object: object, edits: Edit[], side: 'before' | 'wanted' | 'stored'): void {
  for (const edit of edits) setField(object, edit.path, edit[side]);
}

function setField(parent: object, [key = '', ...rest]: string[], value: unknown): void {
  const child = valueAt(parent, [key]);
  if (value === undefined && (rest.length === 0 || !isMap(child))) return void Reflect.deleteProperty(parent, key);
  const next = rest.length === 0 ? klona(value) : isMap(child) ? child : {};
  Object.defineProperty(parent, key, { value: next, enumerable: true, writable: true, configurable: true });
  if (rest.length > 0) setField(next as object, rest, value);
}
