import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../kube/errors.js';
import { derivedName } from '../kube/marks.js';
import { Mirror } from '../kube/mirror.js';
import { type Address, addressOf, type Deployment, type Lease, referenceTo, titleOf } from '../kube/objects.js';
import type { Settings } from '../plan/settings.js';
import { Refusal } from '../refusal.js';
import type { Session } from './session.js';

/** A second run learns that the holder is alive from its next renewal, so they are frequent. */
const LONGEST_RENEWAL_INTERVAL_MS = 2000;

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
  /** How long renewals have been held up in all, which is how long the API server was away. */
  outageMs = 0;
  private readonly holder = `${hostname()}/${process.pid}/${randomBytes(3).toString('hex')}`;
  private readonly held = new Map<string, { lease: Lease; age: () => number }>();
  private readonly released = new AbortController();
  private readonly losing = new AbortController();
  private renewal?: Promise<void>;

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

  /** In name order, so that two runs cannot each hold what the other waits for. */
  async acquire(workloads: Deployment[]): Promise<void> {
    const waited = stopwatch();
    for (const workload of workloads.toSorted((a, b) => (titleOf(a) < titleOf(b) ? -1 : 1))) {
      if (!this.held.has(leaseAddress(workload).metadata.name)) await this.acquireOne(workload, waited);
    }
  }

  /** Runs before every write. A run that was frozen, or cut off, first proves that the Leases still name it. */
  readonly fence = async (): Promise<void> => {
    this.lost.throwIfAborted();
    while ([...this.held.values()].some(({ age }) => age() > this.settings.lockDuration * 0.6)) await this.renew();
  };

  /** A Lease that cannot be deleted now runs out by itself. */
  async release(): Promise<void> {
    this.released.abort();
    if (this.lost.aborted) return;
    const { client } = this.session;
    const deletions = [...this.held.values()].map(async ({ lease }) => {
      const signal = AbortSignal.timeout(this.settings.lockDuration);
      const deleted = await client.delete(lease, { signal, ifUnchanged: true }).then(() => true, ignoring(409));
      const current = deleted ? undefined : await client.get(lease, { signal });
      if (current?.spec.holderIdentity === this.holder) await client.delete(current, { signal, ifUnchanged: true });
    });
    await Promise.allSettled(deletions);
  }

  private async acquireOne(workload: Deployment, waited: () => number): Promise<void> {
    const { client } = this.session;
    const { metadata } = leaseAddress(workload);
    let stale: Lease | undefined;
    for (;;) {
      const age = stopwatch();
      const spec = {
        holderIdentity: this.holder,
        leaseDurationSeconds: Math.ceil(this.settings.lockDuration / 1000),
        acquireTime: microTime(),
        renewTime: microTime(),
      };
      const attempt = stale
        ? client.update({ ...stale, spec }).catch(ignoring(404, 409))
        : client
            .create<'Lease'>({
              kind: 'Lease',
              metadata: { ...metadata, ownerReferences: [referenceTo(workload)] },
              spec,
            })
            .catch(ignoring(409));
      const lease = (await attempt) ?? (await client.get({ kind: 'Lease', metadata }));
      if (lease?.spec.holderIdentity === this.holder) return void this.held.set(metadata.name, { lease, age });
      stale = lease && (await this.outwait(lease, titleOf(workload), waited));
    }
  }

  /** Watches another's Lease until it is gone, or has been silent for its whole duration: then it is returned. */
  private async outwait(first: Lease, title: string, waited: () => number): Promise<Lease | undefined> {
    const { client, emit, signal } = this.session;
    const { name, namespace } = first.metadata;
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
    const interval = Math.min(LONGEST_RENEWAL_INTERVAL_MS, this.settings.lockDuration / 4);
    try {
      for (;;) {
        await sleep(interval, null, { signal: this.released.signal });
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
    const renewed = await client
      .update({ ...lease, spec: { ...lease.spec, renewTime: microTime() } }, options)
      .catch(ignoring(404, 409));
    if (renewed) return void this.held.set(lease.metadata.name, { lease: renewed, age });
    const current = await client.get(lease, options);
    if (current?.spec.holderIdentity === this.holder) return this.renewOne(current);
    // Kubernetes deletes the Lease with its workload, and the release still has Services to free.
    const [owner] = lease.metadata.ownerReferences ?? [];
    const workload = current
      ? undefined
      : await client.get(addressOf('Deployment', lease.metadata.namespace, owner?.name ?? ''), options);
    if (!current && workload?.metadata.uid !== owner?.uid) return void this.held.delete(lease.metadata.name);
    throw new LockLost(`another run took over${current ? `: ${current.spec.holderIdentity}` : ''}`);
  }
}

/** A Lease takes six fractional digits, no fewer. */
function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}
