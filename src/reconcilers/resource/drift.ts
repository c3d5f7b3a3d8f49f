import { isDeepStrictEqual } from 'node:util';
import stringify from 'safe-stable-stringify';
import { type Edit, stateOf } from '../../apply/edits.js';
import type { Address, AnyObject, Draft } from '../../kube/kinds.js';
import { LAST_APPLIED, shortHash } from '../../kube/marks.js';
import { isKind, isWorkload } from '../../kube/objects.js';
import { isMap, valueAt } from '../../manifests/manifest.js';
import type { Via } from '../../model/steps.js';
import { routerFor } from '../../routers/registry.js';

/** Whether the release itself may set the field for a while, to move pods or traffic. */
export function isBorrowed(object: Address, [top, field]: string[], via?: Via): boolean {
  if (top !== 'spec') return false;
  if (isKind(object, 'Service')) return field === 'selector';
  return isWorkload(object) || (field !== undefined && routerFor(object, via)?.borrows?.(field) === true);
}

/** The edits that were written, and no longer stand. */
export function lostAmong(edits: Edit[], live: AnyObject): Edit[] {
  const isReapplied = edits.some((edit) => edit.path.at(-1) === LAST_APPLIED && stateOf(live, edit) === 'before');
  return edits.filter((edit) => {
    const state = stateOf(live, edit);
    if (state === 'ours' || edit.wanted === undefined) return state !== 'ours';
    // A controller may fill a blank with the very value that it had.
    if (state === 'before') return isReapplied || !isBlank(edit.wanted);
    return !isDeepStrictEqual(asFarAs(valueAt(live, edit.path), edit.wanted), asFarAs(edit.stored, edit.wanted));
  });
}

/** Of the fields that the draft sets. The uid salts it, so that guesses at a Secret cannot be tested against it. */
export function digestOf(live: AnyObject, draft: Draft): string {
  const { [LAST_APPLIED]: _, ...annotations } = draft.metadata.annotations ?? {};
  const fields = Object.entries(valueAt(draft, ['spec']) ?? {}).filter(([key]) => !isBorrowed(draft, ['spec', key]));
  const set = { ...draft, metadata: { labels: draft.metadata.labels, annotations }, spec: Object.fromEntries(fields) };
  return shortHash(stringify([live.metadata.uid, asFarAs(live, set)]));
}

/** The value without what was added to the written one, and without what fills its blanks. */
function asFarAs(value: unknown, written: unknown): unknown {
  if (isBlank(written)) return undefined;
  if (Array.isArray(written)) return written.map((item, index) => asFarAs(valueAt(value, [index]), item));
  if (!isMap(written)) return value;
  return Object.fromEntries(Object.entries(written).map(([key, item]) => [key, asFarAs(valueAt(value, [key]), item)]));
}

/** What a manifest leaves for a controller to fill in, such as an aggregated role's rules or a `caBundle`. */
function isBlank(value: unknown): boolean {
  if (typeof value === 'object') return Object.values(value ?? {}).every((item) => item === undefined);
  return value === undefined || value === '' || value === 'Cg==';
}
