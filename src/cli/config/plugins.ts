import { dirname } from 'node:path';
import { isMap } from '../../manifests/manifest.js';
import { splitDocuments } from '../../manifests/yaml.js';
import { locate, readText } from './read.js';

/** Only the `plugin` key, which says what the other keys may be. Any fault is left to the reading of the whole file. */
export async function pluginsIn(file: string): Promise<string[]> {
  const [document] = splitDocuments(file, await readText(file).catch(() => ''));
  const content = document?.read().value;
  const named = isMap(content) ? [content.plugin].flat() : [];
  return named.flatMap((path) => (path && typeof path === 'string' ? locate(path, dirname(file)) : []));
}
