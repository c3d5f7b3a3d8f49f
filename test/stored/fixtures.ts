import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';

const FOLDER = new URL('../fixtures/format-1/', import.meta.url);

export const FIXTURES = readdirSync(FOLDER).map((file) => file.replace(/\.json$/, ''));

/** The objects of a release under way, as a released version left them. A fixture must never change. */
export const readFixture = (name: string) => JSON.parse(readFileSync(new URL(`${name}.json`, FOLDER), 'utf8'));

export const isRecord = ({ kind, metadata, data }) =>
  kind === 'ConfigMap' && /^rollout-\w+$/.test(metadata.name) && !data.home;
export const isChunk = ({ type }) => type === 'kube-rollout/release';

export const unpack = (chunk: string) => gunzipSync(Buffer.from(chunk, 'base64')).toString();
export const pack = (text: string) => gzipSync(text).toString('base64');

/** A fixture's record, and the Secrets that hold its specs. */
export function storedIn(name: string) {
  const { items } = readFixture(name);
  return { configMap: items.find(isRecord), secrets: items.filter(isChunk), items };
}
