/** Helm 4 removes a field, and may change it, only if `managedFields` say that it is Helm's. */
import { isDeepStrictEqual } from 'node:util';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import type { AnyObject, Draft, ManagedFields } from '../kube/kinds.js';
import { expect, type Write } from '../kube/writes.js';
import { isMap } from '../manifests/manifest.js';
import type { NextFieldManager } from './field-transfer.js';
import type { HelmRecord } from './helm-release.js';

const HELM = 'helm';

/** How Helm itself would write this revision's objects. */
export function helmManagerFor(record: HelmRecord): NextFieldManager {
  return { manager: HELM, operation: record.apply_method === 'ssa' ? 'Apply' : 'Update' };
}

/**
 * The entry that Helm would have after applying the manifest. A dry run gives it, where a real apply could change
 * what was tested, such as the replicas of an autoscaler. Nothing if the server will not apply this manifest.
 */
export async function helmEntryFor(
  client: Client,
  manifest: Draft,
  heir: NextFieldManager,
): Promise<ManagedFields | undefined> {
  const applied = await client.dryRunApply(manifest, HELM).catch(ignoring(400, 403, 404, 405, 409, 415, 422, 500));
  const entry = applied?.metadata.managedFields?.find((each) => isHelms(each) && each.operation === 'Apply');
  return entry && { ...entry, ...heir };
}

/** The write that makes the fields Helm's, and no longer those of someone's `kubectl edit` or `kubectl set`. */
export function giveFieldsToHelm(object: AnyObject, entry: ManagedFields): Write[] {
  const { managedFields = [] } = object.metadata;
  const others = managedFields.filter((each) => !isHelms(each));
  const kept = others.flatMap((each) => {
    if (!each.manager?.startsWith('kubectl') || each.subresource) return each;
    const fieldsV1 = without(each.fieldsV1, entry.fieldsV1);
    return fieldsV1 ? { ...each, fieldsV1 } : [];
  });
  const owned = ({ operation, fieldsV1 }: ManagedFields): unknown => [operation, fieldsV1];
  if (isDeepStrictEqual([managedFields.filter(isHelms).map(owned), others], [[owned(entry)], kept])) return [];
  const operation = { op: 'add', path: '/metadata/managedFields', value: [entry, ...kept] } as const;
  return [{ verb: 'patch', object, operations: [expect(object, 'resourceVersion'), operation] }];
}

function isHelms({ manager, subresource }: ManagedFields): boolean {
  return manager === HELM && !subresource;
}

/** Nothing if no field is left. The key `.` stands for the map or item itself, which its other fields need. */
function without(fields: unknown, taken: unknown): object | undefined {
  if (!isMap(fields) || !isMap(taken)) return fields as object | undefined;
  const left = Object.entries(fields).flatMap(([key, child]) => {
    const rest = key === '.' ? child : without(child, taken[key]);
    return rest ? [[key, rest] as const] : [];
  });
  return left.some(([key]) => key !== '.') ? Object.fromEntries(left) : undefined;
}
