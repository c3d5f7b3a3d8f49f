import { exec, type JsonValue } from 'jsonpath-rfc9535';
import { messageOf, quietly } from '../../kube/errors.js';
import { exchange } from '../../kube/exchange.js';
import { excerpt } from '../../manifests/manifest.js';
import { parseDuration } from '../../model/duration.js';
import { headerOf } from '../../model/headers.js';
import { Refusal } from '../../refusal.js';
import { fillIn, type Query, type QueryContext, type Series } from '../provider.js';
import { HEADERS_VARIABLE, partsOf, TIME } from './query.js';

const MOST_BYTES = 32 * 2 ** 20;

/** The numbers that a query's JSONPath selects. Without a query, any answer of the server will do. */
export async function select({ text, timeoutMs }: Query, server: URL, { signal }: QueryContext): Promise<Series[]> {
  const { path = '/', selector } = partsOf(text) ?? {};
  if (selector) numbersIn({}, selector);
  const request = { headers: { accept: 'application/json', ...headers() }, timeoutMs, mostBytes: MOST_BYTES, signal };
  const { status, body } = await exchange(urlFor(path, server), request);
  if (!selector) return [];
  const answer = `status ${status}${body.trim() && `: ${excerpt(body.trim(), 1000)}`}`;
  if (status === 401 || status === 403)
    throw new Refusal(
      'MetricsApiUnauthorized',
      `The metrics API answers ${status}. Put its keys in $${HEADERS_VARIABLE}.`,
    );
  if (status === 400 || status === 422)
    throw new Refusal('InvalidQuery', `The metrics API rejects ${path} with ${answer}`);
  const json: JsonValue | undefined = status === 200 ? quietly(() => JSON.parse(body)) : undefined;
  if (json === undefined) throw new Error(status === 200 ? 'its answer is not JSON' : answer);
  return numbersIn(json, selector);
}

/** Only the path and the query are the check's, so it cannot lead the headers to another server. */
function urlFor(path: string, server: URL): URL {
  const now = Date.now();
  const seconds = (name: string): string | undefined =>
    TIME.test(name) ? String(Math.floor((now - (parseDuration(name.slice('now-'.length)) ?? 0)) / 1000)) : undefined;
  const [pathname = '', ...search] = fillIn(path, seconds).split('?');
  const url = new URL(server);
  url.pathname = url.pathname.replace(/\/$/, '') + pathname;
  url.search = [url.search.slice(1), search.join('?')].filter(Boolean).join('&');
  return url;
}

function headers(): Record<string, string> {
  const lines = (process.env[HEADERS_VARIABLE] ?? '').split('\n').filter((line) => line.trim());
  const pairs = lines.map((line) => headerOf(line.trim()));
  if (pairs.every((pair) => pair !== undefined)) return Object.fromEntries(pairs);
  throw new Refusal('InvalidOption', `$${HEADERS_VARIABLE} takes one 'NAME: VALUE' a line, in printable ASCII.`);
}

/** A number may be written as text. Null stands for a gap in the data. */
function numbersIn(json: JsonValue, selector: string): Series[] {
  const found: { value: unknown; path: string }[] = [];
  try {
    exec(json, selector, (value, path) => found.push({ value, path: path.join('.') }));
  } catch (error) {
    throw new Refusal('InvalidQuery', `${selector} is not a JSONPath: ${messageOf(error)}`);
  }
  return found.map(({ value, path }) => {
    const isNumber =
      typeof value === 'number' || (typeof value === 'string' && /^(NaN|[-+]?[\d.]+(e[-+]?\d+)?)$/i.test(value));
    if (isNumber || value === null) return { labels: { path }, value: Number(value ?? Number.NaN) };
    throw new Refusal('InvalidQuery', `${selector} selects ${path || 'the whole answer'}, which is not a number.`);
  });
}
