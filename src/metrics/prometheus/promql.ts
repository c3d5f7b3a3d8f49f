import type { GatedWorkload } from '../../gates/gate.js';

const PLACEHOLDER = /\{\{\s*(\w*)\s*\}\}/g;
const CONDITION = /^(.*[^\s<>=!])\s*(<=|>=|==|!=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*$/is;
/** No pod has this name, while an empty pattern would match every series that lacks the label. */
const NO_POD = '-';

const HOLDS = {
  '<': (value, bound) => value < bound,
  '<=': (value, bound) => value <= bound,
  '>': (value, bound) => value > bound,
  '>=': (value, bound) => value >= bound,
  '==': (value, bound) => value === bound,
  '!=': (value, bound) => value !== bound,
} satisfies Record<string, (value: number, bound: number) => boolean>;

export interface Condition {
  query: string;
  /** Such as `< 0.05`. */
  wanted: string;
  holds(value: number): boolean;
}

/** We compare, and Prometheus does not: it would answer a broken bound and a lack of data alike, with nothing. */
export function conditionOf(text: string): Condition | undefined {
  const [, query, sign, bound] = CONDITION.exec(text) ?? [];
  if (!query) return undefined;
  const holds = HOLDS[sign as keyof typeof HOLDS];
  return { query: query.trim(), wanted: `${sign} ${bound}`, holds: (value) => holds(value, Number(bound)) };
}

/** `lists` are the placeholders that stand for several pods here. */
export function placeholderFault(query: string, lists: string[]): string | undefined {
  const known = [...lists, 'namespace', 'workload'];
  for (const { 0: written, 1: name = '', index } of query.matchAll(PLACEHOLDER)) {
    if (!known.includes(name))
      return `has ${written}, which is none of ${known.map((each) => `{{${each}}}`).join(', ')}`;
    if (lists.includes(name) && !/[=!]~\s*["'`][^"'`]*$/.test(query.slice(0, index)))
      return `needs ${written} in a pattern, as in pod=~"${written}"`;
  }
  return undefined;
}

export function fill(
  query: string,
  { name, namespace }: Pick<GatedWorkload, 'name' | 'namespace'>,
  lists: Record<string, string[]>,
): string {
  const texts: Record<string, string> = { namespace: quoted(namespace), workload: quoted(name) };
  for (const [key, pods] of Object.entries(lists))
    texts[key] = `(?:${[...new Set(pods)].sort().map(pattern).join('|') || NO_POD})`;
  return query.replace(PLACEHOLDER, (written, key: string) => texts[key] ?? written);
}

/** A dot is all that a valid name needs escaped, and `[.]` reads the same within each kind of quotes. */
function pattern(name: string): string {
  return quoted(name.replace(/[\\^$*+?()[\]{}|]/g, '\\$&').replaceAll('.', '[.]'));
}

function quoted(text: string): string {
  return JSON.stringify(text).slice(1, -1).replaceAll("'", '\\x27').replaceAll('`', '\\x60');
}
