import type { Draft } from '../../kube/kinds.js';
import { isMap, valueAt } from '../manifest.js';

const SECRET_KEY = /passw|passphrase|pwd|secret(?!name|ref)|token|credential|key$|dsn/i;
/** Hiding every short value would leave little of any message. */
const SHORTEST = { ofSecretKey: 4, other: 8 };
/** Anyone who may list the objects sees these, and a message without them is of no use. */
const PUBLIC_KEY = /^(kind|name|namespace|image|hosts?|type|imagePullPolicy|helm\.sh\/.*)$/;

/** The texts to keep out of the output: those among a release's values that could be secrets, and its Secrets' own. */
export function secretsAmong(values: unknown, objects: Draft[] = []): string[] {
  const known = objects.flatMap((object) =>
    leavesOf(object.kind === 'Secret' ? object.metadata : object)
      .filter(({ path }) => PUBLIC_KEY.test(path.at(-1) ?? '') || path.at(-2) === 'labels')
      .map(({ text }) => text),
  );
  const stored = objects.filter(({ kind }) => kind === 'Secret').flatMap(valuesOfSecret);
  const candidates = [...leavesOf(values), ...stored]
    .flatMap(({ path, text }) => [text, ...text.split('\n')].map((line) => ({ path, text: line.trim() })))
    .filter(({ path, text }) => text.length >= SHORTEST[SECRET_KEY.test(path.join('.')) ? 'ofSecretKey' : 'other']);
  const isPublic = ({ path, text }: Leaf): boolean =>
    known.some((each) => (SECRET_KEY.test(path.at(-1) ?? '') ? each === text : each.includes(text)));
  const secrets = candidates.filter((each) => !isPublic(each)).map(({ text }) => text);
  return [...new Set(secrets.flatMap((text) => [text, Buffer.from(text).toString('base64')]))];
}

interface Leaf {
  /** Without the indexes of lists. */
  path: string[];
  text: string;
}

function leavesOf(value: unknown, path: string[] = []): Leaf[] {
  if (Array.isArray(value)) return value.flatMap((item) => leavesOf(item, path));
  if (isMap(value)) return Object.entries(value).flatMap(([key, item]) => leavesOf(item, [...path, key]));
  return typeof value === 'string' || typeof value === 'number' ? [{ path, text: String(value) }] : [];
}

function valuesOfSecret(secret: Draft): Leaf[] {
  const decoded = ({ path, text }: Leaf): Leaf => ({ path, text: Buffer.from(text, 'base64').toString() });
  return [...leavesOf(valueAt(secret, ['data'])).map(decoded), ...leavesOf(valueAt(secret, ['stringData']))];
}
