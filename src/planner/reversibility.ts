import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { denialOf } from '../apply/dry-run.js';
import { addsStoredVersion } from '../apply/irreversible.js';
import { asApplied } from '../apply/last-applied.js';
import { isNeverDeleted, typeOf } from '../apply/order.js';
import { type Group, groupBy } from '../group-by.js';
import type { Client } from '../kube/client.js';
import type { AnyObject, Draft } from '../kube/kinds.js';
import { isWorkload, titleOf } from '../kube/objects.js';
import { Refusal } from '../refusal.js';
import { AT_ONCE, type DesiredObject, editsOf, isForWorkload } from './desired-object.js';

/**
 * Refuses a release whose plain objects a rollback could not put back. One that writes a single object needs no way
 * back, since nothing can fail after that write. The objects have been checked.
 */
export async function checkWayBack(client: Client, desiredObjects: DesiredObject[]): Promise<void> {
  const changing = desiredObjects.filter(isChanging);
  if (changing.length < 2) return;
  const updated = changing.filter(({ live, wanted }) => live && !isWorkload(wanted));
  const created = changing.filter(({ live, wanted, copyOf }) => !live && !copyOf && !isNeverDeleted(wanted));
  const problems = [
    ...(await pMap(updated, (desired) => whyNotRestored(client, desired), AT_ONCE)),
    ...(await pMap(groupBy(created, collectionOf), (group) => whyNotDeleted(client, group, desiredObjects), AT_ONCE)),
  ].flat();
  if (problems.length === 0) return;
  const remedy = 'Release such an object by itself first, and then the rest.';
  throw new Refusal('Rejected', ['This release could not be rolled back:', ...problems, remedy].join('\n'));
}

function isChanging(desired: DesiredObject): boolean {
  if (!desired.live) return true;
  if (!isForWorkload(desired)) return editsOf(desired).length > 0;
  return !isDeepStrictEqual(desired.live.spec, desired.stored.spec);
}

/** A patch that changes nothing shows admission the object as a rollback would write it. */
async function whyNotRestored(client: Client, { resource, live, stored }: DesiredObject): Promise<string[]> {
  const object = live as AnyObject;
  if (addsStoredVersion(object, stored))
    return [`${titleOf(object)}: once it stores objects in a new version, that version cannot be taken out again`];
  const denial = await denialOf(client, { verb: 'patch', object, operations: [], resource });
  return denial ? [`${titleOf(object)}: its present state may not be written back: ${denial}`] : [];
}

/**
 * Admission is not asked about deleting what does not exist, so the release's other objects of that kind stand in.
 * One that may be deleted shows that the kind as such is not protected.
 */
async function whyNotDeleted(client: Client, created: Group<DesiredObject>, all: DesiredObject[]): Promise<string[]> {
  const [first] = created;
  const marks = marksOf(first.wanted);
  // A policy may protect an object for a label or annotation, which says nothing about one that lacks it.
  const standIns = all
    .flatMap((desired) => (collectionOf(desired) === collectionOf(first) && desired.live) || [])
    .filter((live) => marksOf(live).every((key) => marks.includes(key)));
  let denial: string | undefined;
  for (const object of standIns) {
    denial = await denialOf(client, { verb: 'delete', object, resource: first.resource });
    if (!denial) return [];
  }
  return denial ? [`${titleOf(first.wanted)}: once created, it may not be deleted: ${denial}`] : [];
}

function marksOf({ kind, metadata }: Draft): string[] {
  const { labels, annotations } = asApplied({ kind, metadata }).applied.metadata;
  return Object.keys({ ...labels, ...annotations });
}

function collectionOf({ wanted }: DesiredObject): string {
  return `${typeOf(wanted)} ${wanted.metadata.namespace}`;
}
