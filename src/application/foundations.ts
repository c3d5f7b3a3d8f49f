import pRetry from 'p-retry';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import { KUBECTL_MANAGER } from '../kube/marks.js';
import { type Address, type Draft, titleOf } from '../kube/objects.js';
import { valueAt } from '../manifests/manifest.js';
import { bequest } from '../objects/heir.js';
import { typeOf, WAVES, waveOf } from '../objects/order.js';
import { Refusal } from '../refusal.js';
import { CRD } from './locate.js';
import type { Wish } from './wish.js';

const ESTABLISH_MS = 30_000;

/** A namespace or CustomResourceDefinition that does not exist yet. */
export function isFoundation({ live, wanted }: Wish): boolean {
  return !live && waveOf(wanted, false) === WAVES.foundation;
}

/**
 * Creates them, so that what needs them can be checked. This comes before the lock and the record, which may need
 * that very namespace. It can, because nothing is overwritten, and a rollback never deletes one. Each is added to
 * `laid` once it exists, so that a failure can list what it leaves.
 */
export async function layAll(client: Client, wishes: Wish[], laid: Address[], signal: AbortSignal): Promise<void> {
  for (const { resource, wanted, heir } of wishes) {
    signal.throwIfAborted();
    const created = await client.at(resource).create<string>(wanted, { manager: KUBECTL_MANAGER }).catch(ignoring(409));
    laid.push({ kind: wanted.kind, metadata: { name: wanted.metadata.name } } as Address);
    // Without a precondition, since controllers write the status at once and no one else knows of it yet.
    if (created && heir) await client.at(resource).patch(created, [bequest(created, heir)]);
  }
  for (const { resource, wanted } of wishes)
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
