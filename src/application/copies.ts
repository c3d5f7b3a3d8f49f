import stringify from 'safe-stable-stringify';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import { COPY_LABEL, RECORD_SELECTOR, RELEASE_LABEL, shortHash } from '../kube/marks.js';
import { type ConfigMap, type Draft, nameOf, type Secret, titleOf, WORKLOAD_KINDS } from '../kube/objects.js';
import { Refusal } from '../refusal.js';

const SUFFIX = /-rollout-[a-f\d]{10}$/;
const LONGEST_NAME = 253;

export type Config = ConfigMap | Secret;

export function contentOf(config: Config): object {
  return { data: config.data ?? {}, binaryData: config.kind === 'ConfigMap' ? (config.binaryData ?? {}) : undefined };
}

/** The uid salts the hash, so that whoever may only view pods cannot test guesses at a Secret against it. */
export function copyName(config: Config): string {
  const name = `${nameOf(config)}-rollout-${shortHash(stringify([config.metadata.uid, contentOf(config)]))}`;
  if (name.length <= LONGEST_NAME) return name;
  throw new Refusal(
    'InvalidManifest',
    `The name of ${titleOf(config)} is too long for a copy. Use \`rollout rolling\`.`,
  );
}

/** The name itself, unless it is a copy's. */
export function originalOf(name: string): string {
  return name.replace(SUFFIX, '');
}

/** It has none of the original's labels, by which a sidecar or a pruning apply would find it. */
export function copyOf(config: Config): Draft {
  const { apiVersion, kind, metadata } = config;
  const type = config.kind === 'Secret' ? config.type : undefined;
  const labels = { [COPY_LABEL]: 'true' };
  const copy = { apiVersion, kind, metadata: { name: copyName(config), namespace: metadata.namespace, labels } };
  return { ...copy, ...{ type, immutable: true, ...contentOf(config) } };
}

/** The copies that no revision uses, and no other release is about to. Without the right to look, there are none. */
export async function unusedCopies(client: Client, namespace: string, ownKey: string): Promise<Config[]> {
  const look = async (): Promise<Config[]> => {
    const kinds = ['ConfigMap', 'Secret'] as const;
    const copies = await Promise.all(kinds.map((kind) => client.list(kind, namespace, { labelSelector: COPY_LABEL })));
    if (copies.flat().length === 0) return [];
    // A release names its copies before it makes them, and keeps its record until a revision does.
    const records = await client.list('ConfigMap', namespace, {
      labelSelector: `${RECORD_SELECTOR},${RELEASE_LABEL}!=${ownKey}`,
    });
    if (records.some(({ data }) => data?.home)) return [];
    const users = await Promise.all(
      ([...WORKLOAD_KINDS, 'ReplicaSet', 'ControllerRevision'] as const).map((kind) => client.list(kind, namespace)),
    );
    const mentions = JSON.stringify([records, users]);
    return copies.flat().filter((copy) => !mentions.includes(nameOf(copy)));
  };
  return (await look().catch(ignoring(403))) ?? [];
}
