import { createReadStream, existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { isMap } from '../../manifests/manifest.js';
import { decode, whyUnread } from '../../manifests/sources.js';
import { MOST_FAULTS, splitDocuments } from '../../manifests/yaml.js';
import { Refusal } from '../../refusal.js';
import { problemsOf, textsOf } from './check.js';
import { type Catalog, isPath, isSection, type Key, type Value } from './keys.js';
import type { Layer } from './layers.js';

const MOST_BYTES = 256 * 1024;

/** What a file says to one command. */
export interface Config {
  general: Layer;
  section: Layer;
  /** What another command's section says for the keys of this one. */
  sectionOf(command: string): Layer;
}

export async function readConfig(file: string, catalog: Catalog, command: string): Promise<Config> {
  const content = parseConfig(file, await readText(file), catalog);
  const layerOf = (part: unknown): Layer =>
    Object.fromEntries(
      (catalog.get(command) ?? []).flatMap((key) =>
        isMap(part) && key.name in part && !isSection(catalog, key.name, part[key.name])
          ? [[key.name, asTyped(key, part[key.name], dirname(file))]]
          : [],
      ),
    );
  const sectionOf = (name: string): Layer => layerOf(isMap(content) && content[name]);
  return { general: layerOf(content), section: sectionOf(command), sectionOf };
}

export async function readText(file: string): Promise<string> {
  try {
    const bytes = await buffer(createReadStream(file, { end: MOST_BYTES }));
    if (bytes.length > MOST_BYTES) throw new Error(`it is larger than ${MOST_BYTES / 1024} KB`);
    return decode(bytes);
  } catch (error) {
    throw invalid([`${file}: ${whyUnread(error)}`]);
  }
}

function parseConfig(file: string, text: string, catalog: Catalog): unknown {
  const [document, second] = splitDocuments(file, text);
  if (!document) return null;
  const { value, faults, repeats } = document.read();
  // The last would win, and a check that the first one names would not run.
  faults.push(...repeats);
  for (const { path, cause } of problemsOf(value, catalog)) {
    if (faults.push(`${document.place(path)}: ${cause}`) > MOST_FAULTS) break;
  }
  if (second) faults.push(`${second.start}: the file takes one document, and this is a second`);
  if (faults.length === 0) return value;
  const lineOf = (fault: string): number => Number.parseInt(fault.slice(file.length + 1), 10);
  const shown = faults.slice(0, MOST_FAULTS).sort((a, b) => lineOf(a) - lineOf(b));
  throw invalid(faults.length > MOST_FAULTS ? [...shown, `${file}: stopped at ${MOST_FAULTS} faults`] : shown);
}

function asTyped(key: Key, value: unknown, folder: string): Value {
  if (typeof value === 'boolean') return value;
  const texts = textsOf(key, value).map((text) =>
    isPath(key) || isLocalChart(key, text, folder) ? locate(text, folder) : text,
  );
  return key.isRepeatable ? texts : texts.join();
}

/** Only the disk tells a folder from `repo/name`. */
function isLocalChart({ name }: Key, text: string, folder: string): boolean {
  return name === 'chart' && (/^[.~]/.test(text) || existsSync(join(folder, text)));
}

export function locate(path: string, folder: string): string {
  if (path === '-' || /^[a-z][\w+.-]+:\/\//i.test(path) || isAbsolute(path)) return path;
  // On the command line, the shell does this.
  return path.startsWith('~/') ? join(homedir(), path.slice(2)) : join(folder, path);
}

function invalid(faults: string[]): Refusal {
  return new Refusal('InvalidConfig', faults.join('\n'));
}
