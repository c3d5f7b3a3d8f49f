import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { extname, join, resolve } from 'node:path';
import { addAbortSignal, type Readable } from 'node:stream';
import { getSystemErrorMap } from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../kube/errors.js';
import { buildKustomization } from './kustomize.js';

const MOST_INPUT_MB = 64;
const URL_DEADLINE_SECONDS = 30;
const EXTENSIONS = ['.yaml', '.yml', '.json'];
const KUSTOMIZATION = /^kustomization\.ya?ml$/;
const OPTIONS_FILE = /^rollout(?:[.-].*)?\.ya?ml$/;
const OBJECT_FIELD = /(?:^|[{,])[ \t]*["']?(?:apiVersion|kind)["']?[ \t]*:/m;

export interface SourceOptions {
  recursive: boolean;
  signal: AbortSignal;
  stdin?: NodeJS.ReadableStream;
  /** The file of options that is in use, which may lie among the manifests under any name. */
  config?: string | false;
  /** The sources are kustomizations, to be built. */
  areKustomizations?: boolean;
}

export type Found = { file: string; text: string } | { fault: string } | { note: string };

interface Input {
  /** The name in messages. */
  file: string;
  /** Found in a folder, under a name that files of options have. People name manifests so too. */
  mayHoldOptions?: boolean;
  open(): Promise<AsyncIterable<Uint8Array | string> | Iterable<Uint8Array>>;
}

export function isUrl(source: string): boolean {
  return /^[a-z][a-z\d+.-]+:\/\//i.test(source);
}

/** How a source is named in messages: a URL without its credentials and query. */
export function nameOf(source: string): string {
  if (source === '-') return 'stdin';
  if (!isUrl(source)) return source;
  // A password with a bare / or # in it parses as something else, so all up to the last @ goes.
  const [address = ''] = source.replace(/\/\/[^?]*@/, '//').split(/[?#]/);
  return URL.canParse(source) ? address : `${address.split('//')[0]}//…`;
}

/** The text of each file that the sources name, one at a time. It ends early once there is too much. */
export async function* readSources(sources: string[], options: SourceOptions): AsyncGenerator<Found> {
  let room = MOST_INPUT_MB * 2 ** 20;
  if (sources.filter((source) => source === '-').length > 1) {
    yield { fault: 'stdin: -f - is given twice, and standard input can be read only once' };
  }
  for (const source of new Set(sources)) {
    for await (const input of inputsOf(source, options)) {
      if (!('open' in input)) {
        yield input;
        continue;
      }
      try {
        const chunks: Uint8Array[] = [];
        for await (const chunk of await input.open()) {
          const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
          room -= bytes.length;
          if (room < 0) throw new Error(`the input is larger than ${MOST_INPUT_MB} MB in all`);
          chunks.push(bytes);
        }
        const text = decode(Buffer.concat(chunks));
        yield input.mayHoldOptions && !OBJECT_FIELD.test(text)
          ? { note: `${input.file}: skipped, since it holds options and no objects` }
          : { file: input.file, text };
      } catch (error) {
        options.signal.throwIfAborted();
        yield { fault: `${input.file}: ${whyUnread(error)}` };
        if (room < 0) return;
      }
    }
  }
}

/** UTF-8, or what a byte-order mark says. kubectl lets bytes that are neither through as U+FFFD, which spoils a password. */
export function decode(bytes: Uint8Array): string {
  const text = legacyHookDecode(bytes);
  if (text.includes('\0') || (text.includes('\uFFFD') && !isUtf8(bytes)))
    throw new Error('it is not UTF-8 text; save it as UTF-8');
  return text;
}

export function whyUnread(error: unknown): string {
  const { errno = 0, name, cause } = error as NodeJS.ErrnoException;
  if (name === 'TimeoutError') return `it did not arrive within ${URL_DEADLINE_SECONDS} s`;
  return getSystemErrorMap().get(errno)?.[1] ?? messageOf(cause ?? error).trim();
}

async function* inputsOf(source: string, options: SourceOptions): AsyncGenerator<Input | Found> {
  const { signal, stdin = process.stdin } = options;
  const file = nameOf(source);
  if (source === '') yield { fault: '-f: the name is empty; is a variable unset?' };
  else if (options.areKustomizations) yield* builtInput(source, signal);
  else if (source === '-') yield { file, open: async () => addAbortSignal(signal, stdin as Readable) };
  else if (isUrl(source)) yield { file, open: () => download(source, signal) };
  else if ((await stat(source).catch(() => undefined))?.isDirectory()) yield* inputsIn(source, options);
  else yield fileInput(source, signal);
}

/** Its faults are told by the lines of the built text, which `kubectl kustomize` shows. */
async function* builtInput(source: string, signal: AbortSignal): AsyncGenerator<Input | Found> {
  const file = nameOf(source);
  const withoutLogins = (text: string): string => text.replace(/\/\/[^\s'"]*@/g, '//');
  try {
    const { output, warnings } = await buildKustomization(source, MOST_INPUT_MB * 2 ** 20 + 1, signal);
    for (const line of warnings ? warnings.split('\n') : []) yield { note: `${file}: ${withoutLogins(line)}` };
    yield { file: `${file} (built)`, open: async () => [output] };
  } catch (error) {
    signal.throwIfAborted();
    yield { fault: `${file}: ${withoutLogins(messageOf(error))}` };
  }
}

function fileInput(file: string, signal: AbortSignal): Input {
  return { file, open: async () => createReadStream(file, { signal }) };
}

/** As in kubectl, links to directories are not followed, so there can be no loop. */
async function* inputsIn(directory: string, options: SourceOptions): AsyncGenerator<Input | Found> {
  try {
    const entries = await readdir(directory, { withFileTypes: true });
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const path = join(directory, entry.name);
      if (entry.isDirectory()) {
        if (options.recursive) yield* inputsIn(path, options);
      } else if (KUSTOMIZATION.test(entry.name)) {
        // Skipping it would release the files around it without their namespace, images and patches.
        yield { fault: `${path}: a kustomization has to be built: pass -k ${directory}` };
      } else if (EXTENSIONS.includes(extname(entry.name))) {
        const isInUse = options.config ? resolve(options.config) === resolve(path) : false;
        yield { ...fileInput(path, options.signal), mayHoldOptions: isInUse || OPTIONS_FILE.test(entry.name) };
      }
    }
  } catch (error) {
    yield { fault: `${directory}: ${whyUnread(error)}` };
  }
}

async function download(source: string, signal: AbortSignal): ReturnType<Input['open']> {
  if (!/^https?:/i.test(source) || !URL.canParse(source)) throw new Error('it is not an http or https URL');
  const url = new URL(source);
  // fetch refuses a URL with credentials, in an error that repeats them.
  const login = decodeURIComponent(`${url.username}:${url.password}`);
  const headers = new Headers(login === ':' ? {} : { authorization: `Basic ${Buffer.from(login).toString('base64')}` });
  Object.assign(url, { username: '', password: '' });
  // AbortSignal.any holds its sources weakly, so an AbortSignal.timeout can be collected before it fires.
  const deadline = new AbortController();
  setTimeout(() => deadline.abort(new DOMException('', 'TimeoutError')), URL_DEADLINE_SECONDS * 1000).unref();
  const response = await fetch(url, { headers, signal: AbortSignal.any([signal, deadline.signal]) });
  if (response.ok) return response.body ?? [];
  await response.body?.cancel();
  throw new Error(`the server answered ${response.status}`);
}
