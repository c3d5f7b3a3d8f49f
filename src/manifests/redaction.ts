import jsonPatch from 'fast-json-patch';
import type { Write } from '../kube/writes.js';
import { hide } from '../model/redactor.js';
import { isMap, type ManifestObject } from './manifest.js';

/** Hides a Secret's values in text that the cluster wrote: an admission webhook may repeat anything. */
export function withoutSecrets(text: string, object: ManifestObject): string {
  if (object.kind !== 'Secret') return text;
  const values = [
    ...textsOf(object.data).map((value) => Buffer.from(value, 'base64')),
    ...textsOf(object.stringData).map((value) => Buffer.from(value)),
  ];
  const forms = values.flatMap((bytes) => {
    const plain = bytes.toString();
    const lines = plain.split('\n').map((line) => line.trim());
    return [bytes.toString('base64'), plain, JSON.stringify(plain).slice(1, -1), ...lines];
  });
  return [...new Set([...forms, ...textsOf(object.data)])]
    .filter((form) => form.trim() !== '')
    .sort((a, b) => b.length - a.length)
    .reduce(hide, text.replace(/invalid character '.+?'/g, 'invalid character'));
}

function textsOf(map: unknown): string[] {
  return isMap(map) ? Object.values(map).filter((value) => typeof value === 'string') : [];
}

/** The same for the error of a write, with the values from before and after it. */
export function hideSecrets(error: unknown, write: Write): void {
  if (!(error instanceof Error) || write.object.kind !== 'Secret') return;
  const patched =
    write.verb === 'patch' ? [jsonPatch.applyPatch(write.object, write.operations, false, false).newDocument] : [];
  for (const secret of [write.object, ...patched])
    error.message = withoutSecrets(error.message, secret as ManifestObject);
  error.stack = error.message;
}
