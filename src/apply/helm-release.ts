/** A revision of an application, as Helm stores it in a Secret. Helm 3 and 4 read and write the same form. */
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import type { Draft, LabelSelector, Secret } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { Refusal } from '../refusal.js';

/** A Secret holds one mebibyte, and the release's id has yet to be added. */
export const MOST_RELEASE_BYTES = 2 ** 20 - 4096;
/** A record is a mebibyte of gzip at most, which could unpack to a thousand. */
const MOST_UNPACKED_BYTES = 256 * 2 ** 20;

/** Helm needs a chart in every record. This one has no templates, and its annotations are ours. */
const PLAIN_MANIFESTS = 'kube-rollout/plain-manifests';
const MADE_BY = 'kube-rollout/release';

const hookSchema = z.looseObject({
  manifest: z.string(),
  events: z.array(z.string()).nullish(),
  name: z.string().optional(),
  path: z.string().optional(),
  weight: z.number().optional(),
  delete_policies: z.array(z.string()).nullish(),
});
export type HelmHook = z.infer<typeof hookSchema>;

export function deletePoliciesOf({ delete_policies }: HelmHook): string[] {
  return delete_policies?.length ? delete_policies : ['before-hook-creation'];
}

/** The hook as Helm records it once it has run. Only the release's own time is known. */
export function withLastRun(hook: HelmHook, time: string): HelmHook {
  const last_run = { started_at: time, completed_at: time, phase: 'Succeeded' };
  return { ...hook, delete_policies: deletePoliciesOf(hook), last_run };
}

export const storedObjects = z.object({ manifest: z.string().default(''), hooks: z.array(hookSchema).default([]) });
export type StoredObjects = z.infer<typeof storedObjects>;

const schema = z.looseObject({
  ...storedObjects.shape,
  name: z.string(),
  namespace: z.string(),
  version: z.int(),
  info: z.looseObject({
    status: z.string(),
    first_deployed: z.string().optional(),
    last_deployed: z.string().optional(),
    description: z.string().optional(),
    notes: z.string().optional(),
  }),
  chart: z.looseObject({
    metadata: z.looseObject({ name: z.string(), annotations: z.record(z.string(), z.string()).optional() }),
  }),
});
export type HelmRecord = z.infer<typeof schema>;

export interface NewRevision extends StoredObjects {
  name: string;
  namespace: string;
  version: number;
  /** Absent for the first. */
  firstDeployed?: string;
  chart?: {
    /** The rest of the record, as Helm has rendered it or as the revision to go back to has it. */
    record: Record<string, unknown>;
    occasion: 'install' | 'upgrade' | 'rollback';
    /** The user's own, which each revision inherits. */
    labels: Record<string, string>;
  };
}

interface Maker {
  id: string;
  startedAt: string;
}

export function revisionSelector(name: string): LabelSelector {
  return { matchLabels: { owner: 'helm', name } };
}

export function versionOf({ metadata }: Secret): number {
  return Number(metadata.labels?.version);
}

export function helmStatusOf({ metadata }: Secret): string {
  return metadata.labels?.status ?? 'unknown';
}

/** Helm gives its own records no owner, and drops the owner of one that it changes. */
export function isPendingForRollout(secret: Secret): boolean {
  return helmStatusOf(secret).startsWith('pending') && secret.metadata.ownerReferences?.[0]?.kind === 'ConfigMap';
}

/** It is pending, which holds `helm upgrade` off. */
export function pendingSecret(revision: NewRevision, maker: Maker): Draft<'Secret'> {
  const record = pendingRecord(revision, maker);
  const { name, namespace, version, info } = record;
  const createdAt = String(Math.floor(Date.parse(maker.startedAt) / 1000));
  const labels = {
    ...revision.chart?.labels,
    name,
    owner: 'helm',
    status: info.status,
    version: String(version),
    createdAt,
  };
  const metadata = {
    name: `sh.helm.release.v1.${name}.v${version}`,
    namespace,
    labels,
    annotations: { [MADE_BY]: maker.id },
  };
  return { kind: 'Secret', type: 'helm.sh/release.v1', metadata, data: { release: encode(record) } };
}

function pendingRecord(revision: NewRevision, { id, startedAt }: Maker): HelmRecord {
  const { name, namespace, version, manifest, hooks, firstDeployed, chart } = revision;
  const annotations = { [PLAIN_MANIFESTS]: 'true', [MADE_BY]: `${version} ${id}` };
  const rendered = chart?.record as HelmRecord | undefined;
  return {
    chart: { metadata: { apiVersion: 'v2', name, version: '0.0.0', description: 'Plain manifests', annotations } },
    ...rendered,
    ...{ name, namespace, version, manifest, hooks },
    info: {
      status: `pending-${chart?.occasion ?? (firstDeployed ? 'upgrade' : 'install')}`,
      description: `Release ${id} of rollout is under way`,
      ...{ first_deployed: firstDeployed ?? startedAt, last_deployed: startedAt, notes: rendered?.info.notes },
    },
  };
}

/** The labels that the user has given a revision with `helm --labels`. */
export function ownLabelsOf({ metadata }: Secret): Record<string, string> {
  const own = ([key]: [string, string]): boolean => !/^(name|owner|status|version|createdAt|modifiedAt)$/.test(key);
  return Object.fromEntries(Object.entries(metadata.labels ?? {}).filter(own));
}

export function isOfPlainManifests({ chart }: HelmRecord): boolean {
  return chart.metadata.annotations?.[PLAIN_MANIFESTS] !== undefined;
}

/**
 * Absent if Helm made it: `helm rollback` copies a revision's chart, and our annotations with it. A real chart is left
 * as it is, so there only the Secret has the id, until Helm rewrites it.
 */
export function releaseIdOf({ metadata }: Secret, { chart, version }: HelmRecord): string | undefined {
  const [madeAs, id] = chart.metadata.annotations?.[MADE_BY]?.split(' ') ?? [];
  return Number(madeAs) === version ? id : metadata.annotations?.[MADE_BY];
}

/** Helm keeps the status twice: in a label, and inside the record. */
export function setHelmStatus(secret: Secret, status: string, description?: string): void {
  const record = decodeRelease(secret);
  if (description !== undefined) record.info.description = description;
  secret.metadata.labels = { ...secret.metadata.labels, status };
  secret.data = { ...secret.data, release: encode({ ...record, info: { ...record.info, status } }) };
}

/** Helm's base64 lies inside the Secret's own. */
function encode(record: HelmRecord): string {
  return Buffer.from(gzipSync(JSON.stringify(record), { level: 9 }).toString('base64')).toString('base64');
}

/** What `helm upgrade --output json` prints. A plugin or wrapper may print lines of its own before it. */
export function parseRecord(output: string): HelmRecord {
  try {
    return schema.parse(JSON.parse(output.slice(output.search(/^\{/m))));
  } catch {
    // The error could quote the record, which holds secrets.
    throw new Refusal('HelmFailed', 'The helm on the PATH has not printed a release as JSON.');
  }
}

export function decodeRelease(secret: Secret): HelmRecord {
  try {
    const packed = Buffer.from(Buffer.from(secret.data?.release ?? '', 'base64').toString(), 'base64');
    return schema.parse(JSON.parse(gunzipSync(packed, { maxOutputLength: MOST_UNPACKED_BYTES }).toString()));
  } catch {
    // The error could quote the record, which holds secrets.
    const remove = `kubectl delete ${titleOf(secret)} -n ${secret.metadata.namespace}`;
    const message = `${titleOf(secret)} should hold a revision, and cannot be read. Restore it, or give it up with \`${remove}\`.`;
    throw new Refusal('DamagedRecord', message, [remove]);
  }
}
