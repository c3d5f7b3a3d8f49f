import pRetry from 'p-retry';
import { fieldTransfer } from '../apply/field-transfer.js';
import { typeOf } from '../apply/order.js';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import type { Address, Draft } from '../kube/kinds.js';
import { KUBECTL_MANAGER } from '../kube/marks.js';
import { titleOf } from '../kube/objects.js';
import { send } from '../kube/writes.js';
import { valueAt } from '../manifests/manifest.js';
import type { DesiredObject } from '../planner/desired-object.js';
import { CRD } from '../planner/locate.js';
import { Refusal } from '../refusal.js';

const ESTABLISH_MS = 30_000;

/**
 * Creates them, so that what needs them can be checked. This comes before the lock and the record, which may need
 * that very namespace. It can, because nothing is overwritten, and a rollback never deletes one. Each is added to
 * `created` once it exists, so that a failure can list what it leaves.
 */
export async function createPrerequisites(
  client: Client,
  desiredObjects: DesiredObject[],
  created: Address[],
  signal: AbortSignal,
): Promise<void> {
  for (const { resource, wanted, heir } of desiredObjects) {
    signal.throwIfAborted();
    const object = await send({ verb: 'create', object: wanted, resource, manager: KUBECTL_MANAGER }, client).catch(
      ignoring(409),
    );
    created.push({ kind: wanted.kind, metadata: { name: wanted.metadata.name } } as Address);
    // Without a precondition, since controllers write the status at once and no one else knows of it yet.
    if (object && heir)
      await send({ verb: 'patch', object, resource, operations: [fieldTransfer(object, heir)] }, client);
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
