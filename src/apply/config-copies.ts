import { isDeepStrictEqual } from 'node:util';
import pMap, { pMapSkip } from 'p-map';
import stringify from 'safe-stable-stringify';
import type { Client } from '../kube/client.js';
import { referencesOf } from '../kube/config-references.js';
import { ignoring } from '../kube/errors.js';
import {
  type Address,
  type ConfigMap,
  type Draft,
  type Pod,
  type Secret,
  WORKLOAD_KINDS,
  type Workload,
} from '../kube/kinds.js';
import { COPY_LABEL, RECORD_SELECTOR, RELEASE_LABEL, shortHash } from '../kube/marks.js';
import { addressOf, byNamespace, nameOf, titleOf } from '../kube/objects.js';
import { isLive } from '../kube/pods.js';
import { matches } from '../kube/selectors.js';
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

export function isCopy(name: string): boolean {
  return SUFFIX.test(name);
}

/** It has none of the original's labels, by which a sidecar or a pruning apply would find it. */
export function copyOf(config: Config): Draft {
  const { apiVersion, kind, metadata } = config;
  const type = config.kind === 'Secret' ? config.type : undefined;
  const labels = { [COPY_LABEL]: 'true' };
  const copy = { apiVersion, kind, metadata: { name: copyName(config), namespace: metadata.namespace, labels } };
  return { ...copy, ...{ type, immutable: true, ...contentOf(config) } };
}

/** The copies that no revision or pod uses, and no other release is about to. Without the right to look, there are none. */
export async function unusedCopies(client: Client, namespace: string, ownKey: string): Promise<Config[]> {
  const look = async (): Promise<Config[]> => {
    const copies = await copiesIn(client, namespace);
    if (copies.length === 0) return [];
    // A release names its copies before it makes them, and keeps its record until a revision does.
    const records = await client.list('ConfigMap', namespace, {
      labelSelector: `${RECORD_SELECTOR},${RELEASE_LABEL}!=${ownKey}`,
    });
    if (records.some(({ data }) => data?.home)) return [];
    const users = await Promise.all(
      ([...WORKLOAD_KINDS, 'ReplicaSet', 'ControllerRevision'] as const).map((kind) => client.list(kind, namespace)),
    );
    const pods = (await client.list('Pod', namespace)).filter(isLive);
    const mentions = JSON.stringify([records, users, pods.map(({ spec }) => spec)]);
    return copies.filter((copy) => !mentions.includes(nameOf(copy)));
  };
  return (await look().catch(ignoring(403))) ?? [];
}

/** A workload whose pods read a copy, though its original has changed since. */
export interface StaleReader {
  workload: Workload;
  original: Address;
}

export async function staleReaders(client: Client, workloads: Workload[]): Promise<StaleReader[]> {
  const readers = workloads.filter(({ spec }) => referencesOf(spec.template).length > 0);
  const found = byNamespace(readers).map(async ([namespace, group]) => {
    const stale = await staleCopies(client, namespace);
    const pods = stale.length > 0 ? (await client.list('Pod', namespace)).filter(isLive) : [];
    const reads = (copy: Config, pod: Pod): boolean =>
      referencesOf(pod).some(({ kind, name }) => kind === copy.kind && name === nameOf(copy));
    return group.flatMap((workload) =>
      stale
        .filter((copy) => pods.some((pod) => matches(workload.spec.selector, pod.metadata.labels) && reads(copy, pod)))
        .map((copy) => ({ workload, original: addressOf(copy.kind, namespace, originalOf(nameOf(copy))) })),
    );
  });
  return (await Promise.all(found)).flat();
}

export function describeStale({ workload, original }: StaleReader): string {
  return `Pods of ${titleOf(workload)} read a copy of ${titleOf(original)}, which has changed since. \`rollout restart\` gives them the original.`;
}

async function staleCopies(client: Client, namespace: string): Promise<Config[]> {
  return pMap(await copiesIn(client, namespace), async (copy) => {
    const original = await client.get(addressOf(copy.kind, namespace, originalOf(nameOf(copy))));
    return original && !isDeepStrictEqual(contentOf(original), contentOf(copy)) ? copy : pMapSkip;
  });
}

/** The `view` role may not list Secrets. */
async function copiesIn(client: Client, namespace: string): Promise<Config[]> {
  const lists = (['ConfigMap', 'Secret'] as const).map(
    (kind): Promise<Config[] | undefined> =>
      client.list(kind, namespace, { labelSelector: COPY_LABEL }).catch(ignoring(403)),
  );
  return (await Promise.all(lists)).flatMap((list) => list ?? []);
}
