/**
 * Version 0.1.0 knows nothing of lock ConfigMaps. It takes a Lease for each workload that it is asked about, and for
 * each workload of the record that it finds. Then it looks for the record again. So one Lease on any workload of a
 * record keeps it out of the whole release, and where there is no such Lease or no record yet, a decoy record does.
 */
import type { CallOptions, Client } from '../kube/client.js';
import { hasStatus, ignoring } from '../kube/errors.js';
import type { Address, ConfigMap, Lease } from '../kube/kinds.js';
import { derivedName } from '../kube/marks.js';
import { addressOf, keyOf, referenceTo } from '../kube/objects.js';
import { readMany } from '../kube/readings.js';
import { type Claim, LockLost, namespacesOf, type Rival, type Scope } from './lock-config-maps.js';
import type { ReleaseRecord } from './record.js';
import { isAtRest } from './state.js';

function leaseAddress({ kind, metadata }: Address): Address<'Lease'> {
  return addressOf('Lease', metadata.namespace, derivedName(`rollout-${kind.toLowerCase()}-${metadata.name}`, 'lock'));
}

/** The Leases on these claims, as far as they may be read. */
export async function findLeases(client: Client, claims: Claim[]): Promise<Rival[]> {
  const byLease = new Map(claims.map((claim) => [keyOf(leaseAddress(claim)), claim]));
  const lists = namespacesOf(claims).map(async (namespace) => {
    const addresses = claims.filter(({ metadata }) => metadata.namespace === namespace).map(leaseAddress);
    return (await readMany(client, addresses).catch(ignoring(403))) ?? [];
  });
  return (await Promise.all(lists)).flat().flatMap((object) => {
    const claim = byLease.get(keyOf(object));
    const { holderIdentity: holder = '', acquireTime: since = '', renewTime = '', leaseDurationSeconds } = object.spec;
    const durationMs = (leaseDurationSeconds ?? 0) * 1000;
    return claim ? { object, claim, holder, since, heartbeat: renewTime, durationMs } : [];
  });
}

/** Whether a run of 0.1.0 may be driving this release, where its Lease cannot be read to find out. */
export async function mayHaveUnseenRun(client: Client, record: ReleaseRecord): Promise<boolean> {
  if (record.savedBy !== undefined || isAtRest(record.state)) return false;
  const [claim = addressOf('Namespace', record.namespace, record.namespace)] = record.addresses('workloads');
  return client.get(leaseAddress(claim)).then(
    () => false,
    (error: unknown) => ignoring(403)(error) ?? true,
  );
}

/**
 * A record in which 0.1.0 finds all that is locked. Beside a real record it refuses to choose, and shows this `id`.
 * Alone, this one leads it to our Lease, and then fails to open, since it has no chunks. That is before any write.
 */
export function decoyRecord({ claims, objects }: Scope, holder: string, since: string): string {
  const entry = ({ kind, metadata: { name, namespace } }: Address, role: string): object => ({
    ...{ kind, name, namespace: namespace ?? '' },
    ...{ role, images: {} },
  });
  const members = [
    // Only an entry with a role is found by its name. Others are found by the record's owners.
    ...claims.filter(({ kind }) => kind !== 'Namespace').map((claim) => entry(claim, 'install')),
    ...objects.map((object) => entry(object, 'object')),
  ];
  return JSON.stringify({
    ...{ format: 1, id: `locked by a newer rollout at ${holder}`, strategy: 'lock', phase: 'running' },
    ...{ startedAt: since, updatedAt: since, settings: {}, plan: [], place: 0, chunks: 0, members },
  });
}

/** The one Lease that a run holds, if it may. */
export class LegacyLease {
  isForbidden = false;
  private held?: { claim: Claim; lease: Lease };

  constructor(
    private readonly client: Client,
    private readonly run: { holder: string; durationMs: number },
  ) {}

  get claim(): Claim | undefined {
    return this.held?.claim;
  }

  /**
   * Moves to this claim, and resolves to false if another run has it. The lock owns the Lease, so that a run
   * without permissions on Leases leaves none behind when it takes over.
   */
  async take(claim: Claim, owner: ConfigMap | undefined, options: CallOptions): Promise<boolean> {
    if (this.isForbidden) return true;
    const { holder: holderIdentity, durationMs } = this.run;
    const address = leaseAddress(claim);
    const metadata = { ...address.metadata, ownerReferences: owner && [referenceTo(owner)] };
    const times = { acquireTime: microTime(), renewTime: microTime() };
    const spec = { holderIdentity, leaseDurationSeconds: Math.ceil(durationMs / 1000), ...times };
    try {
      const lease =
        (await this.client.create<'Lease'>({ kind: 'Lease', metadata, spec }, options).catch(ignoring(409))) ??
        (await this.client.get(address, options));
      if (lease?.spec.holderIdentity !== holderIdentity) return false;
      await this.release(options);
      this.held = { claim, lease };
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      this.isForbidden = true;
    }
    return true;
  }

  /** Resolves to false if the Lease is gone, or may no longer be written. */
  async renew(options: CallOptions): Promise<boolean> {
    if (!this.held || this.isForbidden) return true;
    const { held, client } = this;
    let current: Lease | undefined = held.lease;
    try {
      while (current) {
        if (current.spec.holderIdentity !== this.run.holder) throw new LockLost(current.spec.holderIdentity);
        const spec = { ...current.spec, renewTime: microTime() };
        const renewed = await client.update({ ...current, spec }, options).catch(ignoring(404, 409));
        if (renewed) held.lease = renewed;
        if (renewed) return true;
        current = await client.get(current, options);
      }
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      this.isForbidden = true;
    }
    return false;
  }

  /** Resolves to false if a run of 0.1.0 has taken the Lease over, which leaves our lock as its owner. */
  async release(options: CallOptions): Promise<boolean> {
    const { client, held } = this;
    this.held = undefined;
    let current = held?.lease;
    while (current?.spec.holderIdentity === this.run.holder) {
      const deleting = client.delete(current, { ...options, ifUnchanged: true }).catch(ignoring(403));
      if (await deleting.then(() => true, ignoring(409))) return true;
      current = await client.get(current, options);
    }
    return !current || current.metadata.uid !== held?.lease.metadata.uid;
  }
}

/** A Lease takes six fractional digits, no fewer. */
function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}
