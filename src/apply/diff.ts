import { isDeepStrictEqual } from 'node:util';
import type { Draft } from '../kube/kinds.js';
import { isKind } from '../kube/objects.js';
import { isMap, valueAt } from '../manifests/manifest.js';

const LONGEST_LINE = 300;
const MOST_LINES = 1000;
const UNSHOWN = ['/status', '/metadata/generation', '/metadata/resourceVersion', '/metadata/managedFields'];
const BOOKKEEPING = /^\/metadata\/annotations\/.*\/(last-applied-configuration|change-cause)$/;

/** What a Secret does not keep secret. */
const LABELS = /^\/metadata\/labels/;
/** Any other field of a chart's object could hold one of its values. */
const SHOWN_OF_CHART =
  /\/metadata\/labels\/|[cC]ontainers\/[^/]+\/(image|resources\/.*)$|^\/spec\/(min|max)?[rR]eplicas$/;

/** Says by its path whether a field's value must not be shown. */
export type Hidden = (path: string) => boolean;

export function hiddenIn(object: Draft, isOfChart = false): Hidden {
  if (isKind(object, 'Secret')) return (path) => !LABELS.test(path);
  return (path) => (isOfChart ? !SHOWN_OF_CHART.test(path) : /\/env\/.*\/value$/.test(path));
}

/**
 * Only the fields that change, since the lines around them could hold a password. For the same reason the
 * values of a Secret, and those written out in `env`, are never shown.
 */
export function diffOf(before: unknown, after: unknown, isHidden: Hidden, path = ''): string[] {
  if (UNSHOWN.includes(path) || BOOKKEEPING.test(path) || isDeepStrictEqual(before, after)) return [];
  const [was, now] = [byName(before), byName(after)];
  if ([was, now].every((side) => isMap(side) || side === undefined) && !isDeepStrictEqual(was ?? {}, now ?? {})) {
    const keys = new Set([was, now].flatMap((side) => Object.keys(side ?? {})));
    return [...keys].flatMap((key) => diffOf(valueAt(was, [key]), valueAt(now, [key]), isHidden, `${path}/${key}`));
  }
  const header = `@@ ${path} @@`;
  if (Array.isArray(before) && isMap(was) && isDeepStrictEqual(was, now)) return [header, '(the order changes)'];
  if (isHidden(path))
    return [
      header,
      `(${before === undefined ? 'added' : after === undefined ? 'removed' : 'changed'}; the value is not shown)`,
    ];
  const [old, fresh] = [linesOf(before, path), linesOf(after, path)];
  const only = (lines: string[], others: Set<string>, sign: string): string[] => {
    const own = lines.filter((line) => !others.has(line));
    const shown = own.slice(0, MOST_LINES).map((line) => `${sign}${line}`.slice(0, LONGEST_LINE));
    return own.length > MOST_LINES ? [...shown, `${sign}(and ${own.length - MOST_LINES} more lines)`] : shown;
  };
  const lines = [...only(old, new Set(fresh), '-'), ...only(fresh, new Set(old), '+')];
  return [header, ...(lines.length > 0 ? lines : ['(only the order, a repeated line or a hidden value changes)'])];
}

/** A list of named items as a map, so that one more item does not show as a change to all after it. */
function byName(value: unknown): unknown {
  if (!Array.isArray(value)) return value;
  const names = value.map((item) => valueAt(item, ['name']));
  if (value.length === 0 || !names.every((name) => typeof name === 'string') || new Set(names).size < names.length)
    return value;
  return Object.fromEntries(value.map(({ name, ...rest }) => [name, rest]));
}

function linesOf(value: unknown, path: string): string[] {
  if (value === undefined) return [];
  if (typeof value === 'string' && value.includes('\n')) return value.trimEnd().split('\n');
  const withoutValues = (key: string, item: unknown): unknown =>
    /(^|\/)env$/.test(key || path) && Array.isArray(item)
      ? item.map((each) => (valueAt(each, ['value']) === undefined ? each : { ...each, value: '(not shown)' }))
      : item;
  return [JSON.stringify(value, withoutValues)];
}
