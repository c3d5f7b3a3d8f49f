import { SELECTOR_REMEDY } from './checks.js';
import {
  excerpt,
  type FieldPath,
  formatPath,
  isMap,
  type Manifest,
  type ManifestObject,
  mismatch,
  type Problem,
  valueAt,
} from './manifest.js';
import { withoutSecrets } from './redaction.js';

const LONGEST_CAUSE = 500;
const LONGEST_VALUE = 60;
const ERROR_TYPES =
  'Invalid value|Required value|Unsupported value|Duplicate value|Forbidden|Not found|Too long|Too many|Internal error';
const PATH = String.raw`(?:[\w<>-]+|\[[^\]]*\])(?:\.[\w/-]+|\.?\[[^\]]*\])*`;
const FIELD_ERROR = new RegExp(`^(${PATH}): (${ERROR_TYPES})(?:: (.*))?$`, 's');
const BETWEEN_ERRORS = new RegExp(`, (?=${PATH}: (?:${ERROR_TYPES}))`);
const PREAMBLE = /^(?:\S* ?"[^"]*" is invalid|\S+ in version "[^"]*" cannot be handled as a \S+): /;
const JSON_TYPES: Record<string, (value: unknown) => boolean> = {
  string: (value) => typeof value === 'string',
  number: (value) => typeof value === 'number',
  bool: (value) => typeof value === 'boolean',
  array: Array.isArray,
  object: isMap,
};

/** Turns the API server's answer to a strict dry run into one `FILE:LINE: kind/name: cause` for each fault. */
export function explainRejection(manifest: Manifest, serverMessage: string): string[] {
  const { object } = manifest;
  const lines = problemsIn(withoutEcho(serverMessage.trim().replace(PREAMBLE, '')), object).map(({ path, cause }) => {
    const shown = excerpt(withoutSecrets(cause, object), LONGEST_CAUSE);
    return `${manifest.place(path)}: ${object.kind.toLowerCase()}/${object.metadata.name}: ${shown}`;
  });
  return [...new Set(lines)];
}

/** The answer to a patch repeats the whole object. */
function withoutEcho(message: string): string {
  const [, rest] = message.split(/(?:^|\s)patch: Invalid value: (.*)/s);
  return rest === undefined ? message : splitValue(rest).detail || 'the API server cannot read the object';
}

function problemsIn(message: string, object: ManifestObject): Problem[] {
  if (message.startsWith('strict decoding error: ')) {
    const problems = [...message.matchAll(/(unknown|duplicate) field "((?:[^"\\]|\\.)*)"/g)].map(
      ([cause, , field = '']) => ({ path: parsePath(field, object), cause }),
    );
    if (problems.length > 0) return problems;
  }
  const [, found, field, goType] =
    /cannot unmarshal (\w+).*? into Go struct field [^.\s]*\.(\S+) of type (\S+)/.exec(message) ?? [];
  if (found && field && goType) return typeProblems(object, found, field, goType);
  if (/^(?:quantities must match|unable to parse quantity)/.test(message)) return quantityProblems(object, message);
  return message
    .replace(/^\[(.*)\]$/s, '$1')
    .split(BETWEEN_ERRORS)
    .map((error) => fieldProblem(error, object));
}

function fieldProblem(error: string, object: ManifestObject): Problem {
  const [, field, type = '', rest = ''] = FIELD_ERROR.exec(error) ?? [];
  if (field === undefined) return { path: [], cause: error };
  const path = parsePath(field, object);
  const hasValue = /^(?:Invalid|Unsupported|Duplicate|Not found)/.test(type);
  const { value, detail } = hasValue ? splitValue(rest) : { value: '', detail: rest };
  const isShown = object.kind !== 'Secret' && !/^(?:[{[]|null$|[\w.*&]+[{([])/.test(value);
  const parts = [field === '<nil>' ? '' : field, type, isShown ? excerpt(value, LONGEST_VALUE) : '', detail];
  const cause = parts.filter(Boolean).join(': ');
  // Past the first line comes a diff, and the pattern only repeats the words before it.
  const short = cause.replace(/\n.*|, regex used for validation is '.*'(?=\))/s, '');
  return { path, cause: `${short}${remedyFor(field, detail, object)}` };
}

function remedyFor(field: string, detail: string, { kind }: ManifestObject): string {
  if (detail.includes('`selector` does not match template `labels`')) return `; ${SELECTOR_REMEDY}`;
  if (!/immutable|may not change once set|cannot change|updates to \w+ spec for fields other than/.test(detail))
    return '';
  const kept = field === 'spec.selector' ? 'selector' : 'value';
  return `; keep the ${kept} that the cluster has, release under a new name, or delete the ${kind} and create it again`;
}

/** Splits `VALUE: DETAIL`, where the value is quoted text, JSON or a Go struct, any of which may hold a colon. */
function splitValue(text: string): { value: string; detail: string } {
  let depth = 0;
  let quoted = false;
  for (let at = 0; at < text.length; at++) {
    const character = text.charAt(at);
    if (character === '\\') at++;
    else if (character === '"') quoted = !quoted;
    else if (quoted) continue;
    else if ('{[('.includes(character)) depth++;
    else if ('}])'.includes(character)) depth--;
    else if (depth === 0 && text.startsWith(': ', at)) return { value: text.slice(0, at), detail: text.slice(at + 2) };
  }
  return { value: text, detail: '' };
}

/** Follows the object, since the server writes a key with dots in it just like several keys. */
function parsePath(field: string, object: ManifestObject): FieldPath {
  const parts = [...field.matchAll(/\[([^\]]*)\]|[^.[]+/g)].map(([part, bracketed]) => bracketed ?? part);
  const path: FieldPath = [];
  while (parts.length > 0) {
    const last = parts.findIndex((_, at) => valueAt(object, [...path, parts.slice(0, at + 1).join('.')]) !== undefined);
    path.push(parts.splice(0, Math.max(last, 0) + 1).join('.'));
  }
  return path;
}

/** Go names the field without list indexes or map keys, so it is looked for by the type of its value. */
function typeProblems(object: ManifestObject, found: string, field: string, goType: string): Problem[] {
  const wanted = wordsFor(goType);
  // Embedded structs appear in the path under their capitalised Go names.
  const names = field.split('.').filter((name) => !/^[A-Z]/.test(name));
  const isWrong = (value: unknown): boolean =>
    (JSON_TYPES[found]?.(value) ?? false) && !(wanted === 'a whole number' && value === (Number(value) | 0));
  const named = [...fieldsOf(object)].filter(({ path }) => keysOf(path) === names.join('.'));
  const entries = named.flatMap(({ path, value }) => (isMap(value) ? [...fieldsOf(value, path)] : []));
  const wrong = [named, entries].map((fields) => fields.filter(({ value }) => isWrong(value))).find((all) => all[0]);
  return (
    wrong?.map(({ path, value }) => mismatch(path, wanted, value)) ?? [
      { path: names, cause: `${names.join('.')} must be ${wanted}` },
    ]
  );
}

function wordsFor(goType: string): string {
  if (goType === 'string' || goType === '[]uint8') return 'text';
  if (goType === 'bool') return 'true or false';
  if (/^u?int/.test(goType)) return 'a whole number';
  if (goType.startsWith('float')) return 'a number';
  if (goType.startsWith('[]')) return 'a list';
  return /(?:Type|Policy|Protocol|Mode|Operator|Effect|Scheme|Capability)$/.test(goType) ? 'text' : 'a map';
}

/** The server does not say which quantity it could not read. */
function quantityProblems(object: ManifestObject, message: string): Problem[] {
  const problems = [...fieldsOf(object)]
    .filter(({ path }) => /(?:^|\.)(?:(?:limits|requests|hard|capacity)\..+|sizeLimit)$/.test(keysOf(path)))
    .filter(
      ({ value }) => typeof value === 'string' && !/^[-+]?[\d.]+(?:[KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$/.test(value),
    )
    .map(({ path }) => ({ path, cause: `${formatPath(path)} must be a quantity, such as 250m, 2 or 512Mi` }));
  return problems.length > 0 ? problems : [{ path: [], cause: message }];
}

function keysOf(path: FieldPath): string {
  return path.filter((key) => typeof key === 'string').join('.');
}

function* fieldsOf(parent: unknown, root: FieldPath = []): Generator<{ path: FieldPath; value: unknown }> {
  for (const [key, value] of Array.isArray(parent) ? parent.entries() : isMap(parent) ? Object.entries(parent) : []) {
    const path = [...root, key];
    yield { path, value };
    yield* fieldsOf(value, path);
  }
}
