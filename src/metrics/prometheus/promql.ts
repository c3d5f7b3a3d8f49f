import { fillIn, placeholdersIn, type QueryLanguage } from '../provider.js';

/** No pod has this name, while an empty pattern would match every series that lacks the label. */
const NO_POD = '-';

export const promql: QueryLanguage = {
  trivial: '1',
  placeholderFault(query, lists): string | undefined {
    const known = [...lists, 'namespace', 'workload'];
    for (const { written, name, index } of placeholdersIn(query)) {
      if (!known.includes(name))
        return `has ${written}, which is none of ${known.map((each) => `{{${each}}}`).join(', ')}`;
      if (lists.includes(name) && !/[=!]~\s*["'`][^"'`]*$/.test(query.slice(0, index)))
        return `needs ${written} in a pattern, as in pod=~"${written}"`;
    }
    return undefined;
  },
  fill(query, { name, namespace }, lists): string {
    const texts: Record<string, string> = { namespace: quoted(namespace), workload: quoted(name) };
    for (const [key, pods] of Object.entries(lists))
      texts[key] = `(?:${[...new Set(pods)].sort().map(pattern).join('|') || NO_POD})`;
    return fillIn(query, (key) => texts[key]);
  },
  counters: {
    isRate: (query) => /\b(i?rate|increase|i?delta|histogram_quantile)\s*\(/.test(query),
    // The line break ends a comment that the query may end in.
    union: (queries, label) =>
      Object.entries(queries)
        .map(([key, query]) => `label_replace((${query}\n), "${label}", "${key}", "", "")`)
        .join(' or '),
  },
};

/** A dot is all that a valid name needs escaped, and `[.]` reads the same within each kind of quotes. */
function pattern(name: string): string {
  return quoted(name.replace(/[\\^$*+?()[\]{}|]/g, '\\$&').replaceAll('.', '[.]'));
}

function quoted(text: string): string {
  return JSON.stringify(text).slice(1, -1).replaceAll("'", '\\x27').replaceAll('`', '\\x60');
}
