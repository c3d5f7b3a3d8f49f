import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Deployment, ManagedFields } from '../kube/kinds.js';
import { FIELD_MANAGER } from '../kube/marks.js';
import { valueAt } from '../manifests/manifest.js';

/** A field of the user's that a release sets for a while, told apart from what others write to it. */
export interface Borrowed<T> {
  /** The user's value, which it gets back. */
  own: T;
  /** The values that are no surprise: ours, and before it the one that stands until our write lands. */
  expected: T[];
}

export function borrowed<T>(value: z.ZodType<T>): z.ZodType<Borrowed<T>> {
  return z.object({ own: value, expected: z.array(value) });
}

export function untouched<T>(own: T): Borrowed<T> {
  return { own, expected: [own] };
}

export function intend<T>(field: Borrowed<T>, current: T, wanted: T): void {
  if (!isDeepStrictEqual(current, wanted)) field.expected = [current, wanted];
}

/** Takes note of the field's value, and says whether someone else set it. Their value is then the one to keep. */
export function observe<T>(field: Borrowed<T>, current: T): boolean {
  const index = field.expected.findIndex((value) => isDeepStrictEqual(value, current));
  if (index === -1) field.own = current;
  if (index === -1 || index === field.expected.length - 1) field.expected = [current];
  return index === -1;
}

/**
 * The same for the replicas, where someone may ask for the very count that the release has lowered them to. Our
 * write took the field from all its owners, so an owner beside us has set it since. Only a scale or an apply counts:
 * whoever restores an object from a backup owns all of its fields, and means nothing by it.
 */
export function observeReplicas(field: Borrowed<number>, current: Deployment, before: Deployment): boolean {
  const { replicas } = current.spec;
  if (observe(field, replicas)) return true;
  if (replicas === field.own || replicas === before.spec.replicas) return false;
  const entries = current.metadata.managedFields ?? [];
  const isNew = (entry: ManagedFields): boolean =>
    !before.metadata.managedFields?.some((each) => isDeepStrictEqual(each, entry));
  const isClaim = (entry: ManagedFields): boolean =>
    entry.manager !== FIELD_MANAGER &&
    valueAt(entry.fieldsV1, ['f:spec', 'f:replicas']) !== undefined &&
    (entry.subresource === 'scale' || (entry.operation === 'Apply' && isNew(entry)));
  if (!entries.some(({ manager }) => manager === FIELD_MANAGER) || !entries.some(isClaim)) return false;
  Object.assign(field, untouched(replicas));
  return true;
}
