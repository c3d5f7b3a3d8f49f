import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { addAbortSignal, type Readable } from 'node:stream';
import { parse } from 'yaml';
import { messageOf, quietly } from '../../kube/errors.js';
import { flagName } from '../../model/options.js';
import { Refusal } from '../../refusal.js';
import { type ChartOptions, HELM_FLAGS } from './options.js';

/** A revision holds its values, and must fit into a mebibyte once compressed. */
const MOST_VALUES_BYTES = 16 * 2 ** 20;
const SETTERS = ['set', 'setString', 'setJson', 'setFile', 'setLiteral'] as const;
const SWITCHES = ['reuseValues', 'resetThenReuseValues', 'resetValues'] as const;

/** A chart and its values, ready to be rendered for any number of clusters. */
export interface Chart extends Pick<ChartOptions, 'createNamespace' | 'skipCrds' | 'takeOwnership'> {
  reference: string;
  /** Helm's flags, other than the files of values. */
  flags: string[];
  /** `content` is set for what can be read only once, such as a pipe. */
  values: { source: string; content?: Buffer }[];
  /** The values as far as they can be told without Helm, to keep them out of its errors. */
  given: unknown[];
  /** Of a local chart's subcharts, which Helm leaves out of a revision. */
  subcharts: string;
}

export async function readChart(reference: string, options: ChartOptions, signal: AbortSignal): Promise<Chart> {
  const { chartVersion, helmFlag, createNamespace, skipCrds, takeOwnership } = options;
  for (const each of helmFlag) checkHelmFlag(each);
  const switches = SWITCHES.filter((key) => options[key]).map(flagName);
  if (switches.length > 1) throw new Refusal('InvalidOption', `Give only one of ${switches.join(' and ')}.`);
  const files = await Promise.all(options.values.map((source) => readValues(source, signal)));
  const pairs = SETTERS.flatMap((key) => options[key].flatMap((text) => [text, ...pairsIn(text)]));
  const inFiles = await Promise.all(options.setFile.flatMap(pairsIn).map(withContent));
  return {
    ...{ reference, createNamespace, skipCrds, takeOwnership },
    flags: [
      ...(chartVersion === undefined ? [] : [`--version=${chartVersion}`]),
      ...SETTERS.flatMap((key) => options[key].map((text) => `${flagName(key)}=${text}`)),
      ...switches,
      ...helmFlag,
    ],
    values: files.map(({ source, content, isPipe }) => ({ source, content: isPipe ? content : undefined })),
    given: [
      ...files.map(({ content }) => quietly(() => parse(String(content ?? ''), { logLevel: 'error' }))),
      ...[...pairs, ...inFiles, ...helmFlag.filter((each) => each.startsWith('--password'))].map(asValue),
    ],
    subcharts: await digestOfSubcharts(reference),
  };
}

function checkHelmFlag(text: string): void {
  const [name = ''] = text.split('=');
  if (HELM_FLAGS.some((each) => `--${each}` === name)) return;
  const given = name.startsWith('-') ? name : 'a word without dashes';
  const known = HELM_FLAGS.map((each) => `--${each}`).join(', ');
  throw new Refusal('InvalidOption', `--helm-flag does not take ${given}. It takes --NAME[=VALUE] for ${known}.`);
}

/** A backslash takes the next character as it is. */
function pairsIn(text: string): string[] {
  return (text.match(/(\\.|[^,])+/gs) ?? []).map((pair) => pair.replace(/\\(.)/gs, '$1'));
}

/** Helm says so if the file cannot be read. A pipe is left for it. */
async function withContent(pair: string): Promise<string> {
  const [key, path] = [pair.slice(0, pair.indexOf('=')), pair.slice(pair.indexOf('=') + 1)];
  const found = await stat(path).catch(() => undefined);
  return found?.isFile() && found.size <= MOST_VALUES_BYTES
    ? `${key}=${await readFile(path, 'utf8').catch(() => '')}`
    : '';
}

function asValue(pair: string): Record<string, unknown> {
  const at = pair.indexOf('=');
  const text = pair.slice(at + 1);
  return { [pair.slice(0, Math.max(0, at))]: [text, quietly(() => JSON.parse(text))] };
}

/** Helm fetches a URL itself, with its own plugins for schemes such as `secrets://`. */
async function readValues(
  source: string,
  signal: AbortSignal,
): Promise<{ source: string; content?: Buffer; isPipe?: boolean }> {
  if (/^[a-z][\w+.-]+:\/\//i.test(source)) return { source };
  try {
    const isStdin = source === '-' || source === '/dev/stdin';
    const isPipe = isStdin || source.startsWith('/dev/') || !(await stat(source)).isFile();
    const content = await readAll(addAbortSignal(signal, isStdin ? process.stdin : createReadStream(source)));
    return { source, content, isPipe };
  } catch (error) {
    throw new Refusal('InvalidOption', `--values ${source} cannot be read: ${messageOf(error)}.`);
  }
}

async function readAll(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream) {
    bytes += chunk.length;
    if (bytes > MOST_VALUES_BYTES) throw new Error(`it is larger than the limit of ${MOST_VALUES_BYTES / 2 ** 20} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** A packed subchart is known by its name, which has its version, since Helm packs it anew at each update. */
async function digestOfSubcharts(reference: string): Promise<string> {
  const folder = join(reference, 'charts');
  const hash = createHash('sha256');
  for (const name of (await readdir(folder, { recursive: true }).catch(() => [])).sort())
    hash.update(name).update(name.endsWith('.tgz') ? '' : await readFile(join(folder, name)).catch(() => ''));
  return hash.digest('base64');
}
