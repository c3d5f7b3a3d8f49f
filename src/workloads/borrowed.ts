import { isDeepStrictEqual } from 'node:util';

/** A field of the user's that a release sets for a while, told apart from what others write to it. */
export interface Borrowed<T> {
  /** The user's value, which it gets back. */
  own: T;
  /** The values that are no surprise: ours, and before it the one that stands until our write lands. */
  expected: T[];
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
