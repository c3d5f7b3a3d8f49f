import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { ignoring } from '../kube/errors.js';
import { derivedName } from '../kube/marks.js';
import { Mirror } from '../kube/mirror.js';
import { type Address, addressOf, type Lease, placeOf, referenceTo, titleOf, type Workload } from '../kube/objects.js';
import type { Settings } from '../plan/settings.js';
import { Refusal } from '../refusal.js';
import type { Session } from './session.js';

/** A second run learns that the holder is alive from its next renewal, so they are frequent. */
const LONGEST_RENEWAL_INTERVAL_MS = 2000;
/** A release of many workloads renews less often, down to what its Leases' duration allows. */
const RENEWALS_A_SECOND = 5;
const AT_ONCE = { concurrency: 16 };

/** A workload, or the address of one that does not exist yet. */
export type Claim = Workload | Address;

export class LockLost extends Error {
  override readonly name = 'LockLost';
}

export function leaseAddress({ kind, metadata }: Address): Address<'Lease'> {
  return addressOf('Lease', metadata.namespace, derivedName(`rollout-${kind.toLowerCase()}-${metadata.name}`, 'lock'));
}

/** Time by both of this machine's clocks: the monotonic one stops while a laptop sleeps. */
function stopwatch(): () => number {
  const [monotonic, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - monotonic, Date.now() - wall);
}

/** One Lease for each workload. No time that another machine wrote is ever compared with ours. */
export class Lock {
  /** Another run was at work, so all that was read before is out of date. */
  hasWaited = false;
  private readonly holder = `${hostname()}/${process.pid}/${randomBytes(3).toString('hex')}`;
  private readonly held = new Map<string, { lease: Lease; age: () => number }>();
  private readonly released = new AbortController();
  private readonly losing = new AbortController();
  private renewal?: Promise<void>;
  /** How long renewals have been held up in all, which is how long the API server was away. */
  private outageMs = 0;

  constructor(
    private readonly session: Session,
    private readonly settings: Pick<Settings, 'lockDuration' | 'waitForLock'>,
  ) {
    void this.keepRenewing();
  }

  /** Fires, with the error as its reason, when the lock can no longer be kept. */
  get lost(): AbortSignal {
    return this.losing.signal;
  }

  /** Stands still while the API server is away. */
  readonly clock = (): number => performance.now() - this.outageMs;

  /** In name order, so that two runs cannot each hold what the other waits for. */
  async acquire(claims: Claim[]): Promise<void> {
    const waited = stopwatch();
    const isDue = (claim: Claim): boolean => !this.held.has(placeOf(leaseAddress(claim)));
    const [first, ...rest] = claims.filter(isDue).sort((a, b) => (placeOf(a) < placeOf(b) ? -1 : 1));
    if (first) await this.acquireOne(first, waited);
    // The rest are nearly always free, and are asked for together. No one waits while holding one out of order.
    await pMap(rest, (claim) => this.attempt(claim).catch(() => undefined), AT_ONCE);
    const missed = rest.findIndex(isDue);
    if (missed === -1) return;
    await this.renewal;
    await this.letGo(rest.slice(missed).map((claim) => placeOf(leaseAddress(claim))));
    for (const claim of rest.slice(missed)) await this.acquireOne(claim, waited);
  }

  /** Runs before every write. A run that was frozen, or cut off, first proves that the Leases still name it. */
  readonly fence = async (): Promise<void> => {
    this.lost.throwIfAborted();
    while ([...this.held.values()].some(({ age }) => age() > this.settings.lockDuration * 0.6)) await this.renew();
  };

  /** A Lease that cannot be deleted now runs out by itself. */
  async release(): Promise<void> {
    this.released.abort();
    if (!this.lost.aborted) await this.letGo([...this.held.keys()]);
  }

  private async letGo(places: string[]): Promise<void> {
    const { client } = this.session;
    const leases = places.flatMap((place) => this.held.get(place)?.lease ?? []);
    for (const place of places) this.held.delete(place);
    const signal = AbortSignal.timeout(this.settings.lockDuration);
    const deleteOne = async (lease: Lease): Promise<void> => {
      const deleted = await client.delete(lease, { signal, ifUnchanged: true }).then(() => true, ignoring(409));
      const current = deleted ? undefined : await client.get(lease, { signal });
      if (current?.spec.holderIdentity === this.holder) await client.delete(current, { signal, ifUnchanged: true });
    };
    await pMap(leases, (lease) => deleteOne(lease).catch(() => undefined), AT_ONCE);
  }

  private async acquireOne(claim: Claim, waited: () => number): Promise<void> {
    let stale: Lease | undefined;
    while (!this.held.has(placeOf(leaseAddress(claim)))) {
      const anothers = await this.attempt(claim, stale);
      stale = anothers && (await this.outwait(anothers, titleOf(claim), waited));
    }
  }

  /** Returns the Lease if another run has it. */
  private async attempt(claim: Claim, stale?: Lease): Promise<Lease | undefined> {
    const { client } = this.session;
    const address = leaseAddress(claim);
    const age = stopwatch();
    const spec = {
      holderIdentity: this.holder,
      leaseDurationSeconds: Math.ceil(this.settings.lockDuration / 1000),
      acquireTime: microTime(),
      renewTime: microTime(),
    };
    const metadata = { ...address.metadata, ownerReferences: 'spec' in claim ? [referenceTo(claim)] : [] };
    const written = stale
      ? client.update({ ...stale, spec }).catch(ignoring(404, 409))
      : client.create<'Lease'>({ kind: 'Lease', metadata, spec }).catch(ignoring(409));
    const lease = (await written) ?? (await client.get(address));
    if (lease?.spec.holderIdentity !== this.holder) return lease;
    this.held.set(placeOf(lease), { lease, age });
    return undefined;
  }

  /** Watches another's Lease until it is gone, or has been silent for its whole duration: then it is returned. */
  private async outwait(first: Lease, title: string, waited: () => number): Promise<Lease | undefined> {
    const { client, emit, signal } = this.session;
    const { name, namespace } = first.metadata;
    this.hasWaited = true;
    const heldBy = ({ spec }: Lease): string =>
      `${spec.holderIdentity} has held ${title} since ${spec.acquireTime?.replace(/\.\d+/, '')}`;
    const patience = this.settings.waitForLock > 0 ? 'waiting for it' : 'checking whether that run is alive';
    emit({ type: 'notice', level: 'info', text: `${heldBy(first)}; ${patience}` });
    const mirror = new Mirror(client, [{ kind: 'Lease', namespace, name }]);
    try {
      await mirror.start();
      let [last, since] = [first, performance.now()];
      for (;;) {
        signal.throwIfAborted();
        const [lease] = mirror.snapshot().Lease ?? [];
        if (!lease) return undefined;
        if (lease.metadata.resourceVersion !== last.metadata.resourceVersion) {
          if (waited() >= this.settings.waitForLock)
            throw new Refusal(
              'Locked',
              `Another run is at work: ${heldBy(lease)}. Pass --wait-for-lock to queue behind it.`,
            );
          [last, since] = [lease, performance.now()];
        }
        const remaining = since + (lease.spec.leaseDurationSeconds ?? 0) * 1000 - performance.now();
        if (remaining <= 0) return lease;
        await mirror.changed(remaining, signal);
      }
    } finally {
      mirror.close();
    }
  }

  private async keepRenewing(): Promise<void> {
    try {
      for (;;) {
        const spared = Math.max(LONGEST_RENEWAL_INTERVAL_MS, (this.held.size / RENEWALS_A_SECOND) * 1000);
        await sleep(Math.min(spared, this.settings.lockDuration / 4), null, { signal: this.released.signal });
        await this.renew();
      }
    } catch {
      // Released, or lost: `lost` has the reason.
    }
  }

  private renew(): Promise<void> {
    const started = performance.now();
    this.renewal ??= Promise.all([...this.held.values()].map(({ lease }) => this.renewOne(lease)))
      .then(
        () => {
          const took = performance.now() - started;
          if (took > 1000) this.outageMs += took;
        },
        (error: unknown) => {
          if (!this.released.signal.aborted) this.losing.abort(error);
          throw error;
        },
      )
      .finally(() => {
        this.renewal = undefined;
      });
    return this.renewal;
  }

  private async renewOne(lease: Lease): Promise<void> {
    const { client } = this.session;
    const options = { signal: this.released.signal, silenceMs: Math.max(1000, this.settings.lockDuration / 4) };
    const age = stopwatch();
    if (!this.held.has(placeOf(lease))) return;
    const renewed = await client
      .update({ ...lease, spec: { ...lease.spec, renewTime: microTime() } }, options)
      .catch(ignoring(404, 409));
    if (renewed) return void this.held.set(placeOf(lease), { lease: renewed, age });
    const current = await client.get(lease, options);
    if (current?.spec.holderIdentity === this.holder) return this.renewOne(current);
    // Kubernetes deletes the Lease with its workload, and the release still has Services to free.
    const [owner] = lease.metadata.ownerReferences ?? [];
    if (!current && owner) {
      const workload = await client.get(addressOf(owner.kind, lease.metadata.namespace, owner.name), options);
      if (workload?.metadata.uid !== owner.uid) return void this.held.delete(placeOf(lease));
    }
    throw new LockLost(`another run took over${current ? `: ${current.spec.holderIdentity}` : ''}`);
  }
}

/** A Lease takes six fractional digits, no fewer. */
function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}
