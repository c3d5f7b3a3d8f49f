export interface ManifestObject {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    [key: string]: unknown;
  };
  [key: string]: unknown;
}

export interface Manifest {
  object: ManifestObject;
  /** `FILE:LINE` of this field, or of its nearest ancestor that is written; of the object without a path. */
  place(path?: (string | number)[]): string;
}

export type FieldPath = (string | number)[];

/** What is wrong with one field. */
export interface Problem {
  path: FieldPath;
  cause: string;
}

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function valueAt(value: unknown, path: FieldPath): unknown {
  return path.reduce(
    (parent, key) =>
      typeof parent === 'object' && parent !== null && Object.hasOwn(parent, key)
        ? Reflect.get(parent, key)
        : undefined,
    value,
  );
}

/** The path as the API server writes it: `spec.containers[0].image`, `metadata.labels[a.b/c]`. */
export function formatPath(path: FieldPath): string {
  return path
    .map((key) => (/^[a-z_][\w-]*$/i.test(String(key)) ? `.${key}` : `[${excerpt(String(key))}]`))
    .join('')
    .replace(/^\./, '');
}

/** Users' text, fit for one line of a message. */
export function excerpt(text: string, longest = 100): string {
  const short = text.length > longest ? `${text.slice(0, longest)}…` : text;
  return short.replace(/\s*\p{Cc}[\s\p{Cc}]*/gu, ' ');
}

/** Says that a field holds the wrong type of value, and how that comes about. It never repeats the value. */
export function mismatch(path: FieldPath, wanted: string, value: unknown): Problem {
  const found = wanted.includes('number') && typeof value === 'number' ? 'a fraction, or this large' : typeOf(value);
  return { path, cause: `${formatPath(path)} must be ${wanted}, not ${found}${slipBehind(wanted, value)}` };
}

export function typeOf(value: unknown): string {
  if (value === null || value === undefined) return 'empty';
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a map';
  if (typeof value === 'boolean') return 'true or false';
  return typeof value === 'number' ? 'a number' : 'text';
}

function slipBehind(wanted: string, value: unknown): string {
  if (wanted === 'text' && (typeof value === 'number' || typeof value === 'boolean')) return '; put it in quotes';
  if (wanted === 'a list' && isMap(value)) return '; start each item with "- "';
  if (wanted === 'a map' && Array.isArray(value)) return '; leave out the "- " before its entries';
  if (typeof value !== 'string') return '';
  if (wanted === 'a map' && /:\S/.test(value)) return '; is a space missing after a colon?';
  const fitsUnquoted = wanted.includes('number') ? /^-?[\d.]+$/ : /^(?:true|false)$/;
  return fitsUnquoted.test(value) && !wanted.match(/map|list/) ? '; leave out the quotes' : '';
}

/** A custom kind may end in List too, such as an AllowList, but then it has a name. */
export function isList(value: Record<string, unknown>): boolean {
  if (value.kind === 'List') return true;
  const named = valueAt(value, ['metadata', 'name']) !== undefined;
  return typeof value.kind === 'string' && value.kind.endsWith('List') && 'items' in value && !named;
}
