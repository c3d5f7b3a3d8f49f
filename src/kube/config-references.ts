import type { PodTemplate } from './kinds.js';
import { containersOf } from './pods.js';

/** One place where a template names a ConfigMap or Secret. */
export interface Reference {
  kind: 'ConfigMap' | 'Secret';
  name: string;
  isOptional: boolean;
  rename(name: string): void;
}

/** What the pods read. Pull secrets are left out: a running pod does not need a new one. */
export function referencesOf({ spec }: Pick<PodTemplate, 'spec'>): Reference[] {
  const volumes = spec.volumes ?? [];
  const projected = volumes.flatMap((volume) => volume.projected?.sources ?? []);
  const variables = containersOf(spec).flatMap(({ env }) => env ?? []);
  const sources = containersOf(spec).flatMap(({ envFrom }) => envFrom ?? []);
  return [
    ...volumes.flatMap(({ configMap, secret }) => [
      ...at('ConfigMap', configMap, 'name'),
      ...at('Secret', secret, 'secretName'),
    ]),
    ...projected.flatMap(({ configMap, secret }) => either(configMap, secret)),
    ...variables.flatMap(({ valueFrom }) => either(valueFrom?.configMapKeyRef, valueFrom?.secretKeyRef)),
    ...sources.flatMap(({ configMapRef, secretRef }) => either(configMapRef, secretRef)),
  ];
}

function either(configMap: { name?: string } | undefined, secret: { name?: string } | undefined): Reference[] {
  return [...at('ConfigMap', configMap, 'name'), ...at('Secret', secret, 'name')];
}

function at<Key extends string>(
  kind: Reference['kind'],
  holder: (Partial<Record<Key, string>> & { optional?: boolean }) | undefined,
  key: Key,
): Reference[] {
  const name = holder?.[key];
  if (!holder || !name) return [];
  const rename = (other: string): void => {
    Object.assign(holder, { [key]: other });
  };
  return [{ kind, name, isOptional: holder.optional === true, rename }];
}
