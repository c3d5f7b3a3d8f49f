import pRetry from 'p-retry';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import { KUBECTL_MANAGER } from '../kube/marks.js';
import { titleOf } from '../kube/objects.js';
import { valueAt } from '../manifests/manifest.js';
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
 * Creates one, so that what needs it can be checked. This comes before the lock and the record, which may need
 * that very namespace. It can, because nothing is overwritten, and a rollback never deletes one.
 */
export async function lay(anyClient: Client, { resource, wanted }: Wish, signal: AbortSignal): Promise<void> {
  const client = anyClient.at(resource);
  await client.create<string>(wanted, { manager: KUBECTL_MANAGER }).catch(ignoring(409));
  if (typeOf(wanted) !== CRD) return;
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
