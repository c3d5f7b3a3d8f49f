import pMap from 'p-map';
import { ClusterReader } from '../apply/cluster-reader.js';
import { asApplied } from '../apply/last-applied.js';
import { merge } from '../apply/merge.js';
import type { Client } from '../kube/client.js';
import { LAST_APPLIED } from '../kube/marks.js';
import { isDeleted, isKind, isWorkload } from '../kube/objects.js';
import { formatPath, type Manifest } from '../manifests/manifest.js';
import type { Revision } from '../store/app-history.js';
import { withOriginals } from './configuration.js';
import { AT_ONCE, check, type DesiredObject, editsOf } from './desired-object.js';
import { type Located, locate } from './locate.js';
import { spareAutoscaler } from './named-workloads.js';

/** An object that is not as its revision has it. Only the names of fields are told, since a value may be secret. */
export interface Drift {
  kind: string;
  name: string;
  namespace: string | null;
  isMissing: boolean;
  fields: string[];
}

/** What a release of the revision would write. A Job does not count, since it may be gone once it has run. */
export async function driftFrom(client: Client, revision: Revision): Promise<Drift[]> {
  const reader = new ClusterReader(client);
  const { manifests } = revision.objects;
  const input = { manifests, notes: [], faults: [] };
  const { located } = await locate(client, input, { name: revision.record.namespace, isAskedFor: false });
  const places = new Map(located.map((each) => [each.manifest, each]));
  const driftOf = async (manifest: Manifest): Promise<Drift[]> => {
    const place = places.get(manifest);
    const fields = place && (await driftedFields(reader, place));
    const { kind, metadata } = place?.object ?? manifest.object;
    return fields?.length === 0
      ? []
      : [
          {
            kind,
            name: metadata.name,
            namespace: metadata.namespace ?? null,
            isMissing: !fields,
            fields: fields ?? [],
          },
        ];
  };
  return (await pMap(manifests, driftOf, AT_ONCE)).flat();
}

/** Nothing if it is missing. */
async function driftedFields(
  reader: ClusterReader,
  { manifest, resource, object }: Located,
): Promise<string[] | undefined> {
  if (isKind(object, 'Job')) return [];
  const live = await reader.client.at(resource).get(object);
  if (!live || isDeleted(live)) return undefined;
  const wanted = merge(live, asApplied(object).applied);
  if (isWorkload(live)) await spareAutoscaler(reader, live, wanted, { faults: [], notes: [] });
  // The dry run spells values as the server does, such as 500m for 0.5. If it is refused, the manifest's spelling counts.
  const desired: DesiredObject = { resource, live, wanted, stored: wanted, manifest, images: {} };
  await check(reader.client, desired);
  const found = isWorkload(live)
    ? { ...live, spec: { ...live.spec, template: withOriginals(live.spec.template) } }
    : live;
  const paths = editsOf({ ...desired, live: found }).map(({ path }) => path);
  return paths.filter((path) => path.at(-1) !== LAST_APPLIED).map(formatPath);
}
