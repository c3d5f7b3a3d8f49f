import pMap from 'p-map';
import { Refusal } from '../refusal.js';

/** The one document of each file, by its path. */
export async function readGateFiles(
  files: { file: string }[],
  signal: AbortSignal,
  warn: (text: string) => void,
): Promise<Record<string, unknown>> {
  return Object.fromEntries(await pMap(files, async ({ file }) => [file, await readDocument(file, signal, warn)]));
}

async function readDocument(file: string, signal: AbortSignal, warn: (text: string) => void): Promise<unknown> {
  const { isUrl, nameOf, readSources } = await import('../manifests/sources.js');
  const { splitDocuments } = await import('../manifests/yaml.js');
  if (file === '-' || isUrl(file)) throw new Refusal('InvalidJob', `${nameOf(file)}: a gate takes the path of a file.`);
  const values: unknown[] = [];
  const faults: string[] = [];
  for await (const found of readSources([file], { recursive: false, signal })) {
    if ('fault' in found) faults.push(found.fault);
    for (const document of 'text' in found ? splitDocuments(found.file, found.text) : []) {
      const read = document.read();
      faults.push(...read.faults);
      for (const warning of read.warnings) warn(warning);
      if (read.value !== null) values.push(read.value);
    }
  }
  if (faults.length === 0 && values.length !== 1)
    faults.push(`${file}: expected one object, and found ${values.length}.`);
  if (faults.length > 0) throw new Refusal('InvalidJob', faults.join('\n'));
  return values[0];
}
