import pRetry from 'p-retry';
import { fieldTransfer } from '../apply/field-transfer.js';
import { typeOf, WAVES, waveOf } from '../apply/order.js';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import { KUBECTL_MANAGER } from '../kube/marks.js';
import { type Address, type Draft, titleOf } from '../kube/objects.js';
import { valueAt } from '../manifests/manifest.js';
import { Refusal } from '../refusal.js';
import type { DesiredObject } from './desired-object.js';
import { CRD } from './locate.js';

const ESTABLISH_MS = 30_000;

/** A namespace or CustomResourceDefinition that does not exist yet. */
export function isPrerequisite({ live, wanted }: DesiredObject): boolean {
  return !live && waveOf(wanted, false) === WAVES.prerequisite;
}

/**
 * Creates them, so that what needs them can be checked. This comes before the lock and the record, which may need
 * that very namespace. It can, because nothing is overwritten, and a rollback never deletes one. Each is added to
 * `laid` once it exists, so that a failure can list what it leaves.
 */
export async function createPrerequisites(
  client: Client,
  desiredObjects: DesiredObject[],
  laid: Address[],
  signal: AbortSignal,
): Promise<void> {
  for (const { resource, wanted, heir } of desiredObjects) {
    signal.throwIfAborted();
    const created = await client.at(resource).create<string>(wanted, { manager: KUBECTL_MANAGER }).catch(ignoring(409));
    laid.push({ kind: wanted.kind, metadata: { name: wanted.metadata.name } } as Address);
    // Without a precondition, since controllers write the status at once and no one else knows of it yet.
    if (created && heir) await client.at(resource).patch(created, [fieldTransfer(created, heir)]);
  }
  for (const { resource, wanted } of desiredObjects)
    if (typeOf(wanted) === CRD) await awaitServed(client.at(resource), wanted, signal);
}

async function awaitServed(client: Client, wanted: Draft, signal: AbortSignal): Promise<void> {
  const awaitEstablished = async (): Promise<void> => {
    const conditions = (valueAt(await client.get(wanted), ['status', 'conditions']) ?? []) as Record<string, string>[];
    if (conditions.some(({ type, status }) => type === 'Established' && status === 'True')) return;
    const cause = conditions.find(({ status }) => status === 'False')?.message ?? 'no reason is given';
    throw new Refusal('Rejected', `${titleOf(wanted)} is not served: ${cause}`);
  };
  await pRetry(awaitEstablished, {
    retries: Number.POSITIVE_INFINITY,
    minTimeout: 50,
    maxTimeout: 1000,
    maxRetryTime: ESTABLISH_MS,
    signal,
  });
}
