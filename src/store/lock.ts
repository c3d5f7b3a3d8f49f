import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Session } from '../engine/session.js';
import type { CallOptions } from '../kube/client.js';
import type { Settings } from '../model/settings.js';
import { findLeases, LegacyLease } from './legacy-lock.js';
import { type Claim, claimKey, isAtRest, LockLost, type Scope } from './lock-claims.js';
import { findLocks, LockConfigMaps } from './lock-config-maps.js';
import { checkNotTakenOver, outwait, type Queueing, type Tenure } from './lock-rivals.js';
import type { ReleaseRecord } from './record.js';

export { LockLost };

/** A second run learns that the holder is alive from its next renewal, so they are frequent. */
const LONGEST_RENEWAL_INTERVAL_MS = 2000;
/**
 * A run learns that its lock was deleted from its next renewal. It writes nothing once that is this long in coming, and
 * another run waits as long before it takes on a release that is being driven and has no lock.
 */
const OVERDUE_MS = 3000;
/** Runs that collide all step back, each for a random part of this. */
const BACK_OFF_MS = 500;

/** Time by both of this machine's clocks: the monotonic one stops while a laptop sleeps. */
function stopwatch(): () => number {
  const [monotonic, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - monotonic, Date.now() - wall);
}

/**
 * One lock for a run, however many workloads it has. A run writes its claims, and then reads those of the others.
 * Of two that overlap, the later to write is sure to see the earlier, so at most one finds itself alone.
 * No time that another machine wrote is ever compared with ours.
 */
export class Lock {
  /** Another run was at work, so all that was read before is out of date. */
  hasWaited = false;
  readonly holder: string;
  readonly queueing: Queueing;
  private readonly configMaps: LockConfigMaps;
  private readonly lease: LegacyLease;
  private readonly released = new AbortController();
  private readonly losing = new AbortController();
  private scope: Scope = { claims: [], objects: [] };
  private opened?: Tenure['opened'];
  /** Since the last renewal was sent. */
  private age = (): number => 0;
  /** Changes to the lock take turns with its renewals. */
  private queue: Promise<unknown> = Promise.resolve();
  private renewal?: Promise<void>;
  /** How long renewals have been held up in all, which is how long the API server was away. */
  private outageMs = 0;

  constructor(
    private readonly session: Session,
    private readonly settings: Pick<Settings, 'lockDuration' | 'waitForLock'>,
  ) {
    const { lockDuration: durationMs, waitForLock } = settings;
    const id = randomBytes(5).toString('hex');
    const waited = stopwatch();
    this.holder = `${hostname()}/${process.pid}/${id}`;
    this.queueing = { isWilling: waitForLock > 0, isOver: () => waited() >= waitForLock };
    this.configMaps = new LockConfigMaps(session.client, { id, holder: this.holder, durationMs });
    this.lease = new LegacyLease(session.client, { holder: this.holder, durationMs });
    void this.keepRenewing();
  }

  /** Fires, with the error as its reason, when the lock can no longer be kept. */
  get lost(): AbortSignal {
    return this.losing.signal;
  }

  /** Stands still while the API server is away. */
  readonly clock = (): number => performance.now() - this.outageMs;

  /** Adds to what is locked, all of it or none, and says whether there was anything to add. */
  async acquire({ claims, objects }: Scope, record?: ReleaseRecord): Promise<boolean> {
    // A record that this run has ended no longer leads a run of 0.1.0 to our Lease, so all is claimed afresh.
    const held = new Set(this.opened ? [] : this.scope.claims.map(claimKey));
    const all = new Map([...this.scope.claims, ...claims].map((claim) => [claimKey(claim), claim]));
    const wanted = { claims: sorted([...all.values()]), objects: objects.length > 0 ? objects : this.scope.objects };
    const added = wanted.claims.filter((claim) => !held.has(claimKey(claim)));
    if (added.length === 0) return false;
    this.opened = undefined;
    const { holder, queueing } = this;
    const graceMs = held.size === 0 && record?.savedBy && !isAtRest(record) ? OVERDUE_MS : 0;
    for (;;) {
      if (await outwait(this.session, added, { holder, queueing, graceMs })) this.hasWaited = true;
      if (await this.inTurn(() => this.attempt(wanted, added))) return true;
      this.hasWaited = true;
      await sleep(Math.random() * BACK_OFF_MS, null, { signal: this.session.signal });
    }
  }

  /** Takes on the release that this run drives. The record names the run from its next save on. */
  async open(record: ReleaseRecord): Promise<void> {
    record.state.holder = this.holder;
    this.opened = { record, updatedAt: record.state.updatedAt };
    await this.inTurn(async () => {
      const [first] = sorted(record.addresses('workloads'));
      if (first && !this.isLeaseInRecord) await this.takeLease(first);
      await this.publish(this.scope);
    });
  }

  /** Runs before every write. A run that was frozen, or cut off, first proves that the lock is still its own. */
  readonly fence = async (): Promise<void> => {
    this.lost.throwIfAborted();
    if (this.age() > OVERDUE_MS) await this.renew();
    while (this.age() > this.settings.lockDuration * 0.6) await this.renew();
  };

  /** A lock that cannot be deleted now runs out by itself. */
  async release(): Promise<void> {
    this.released.abort();
    if (this.lost.aborted && !(this.lost.reason instanceof LockLost)) return;
    const options = { signal: AbortSignal.timeout(this.settings.lockDuration) };
    await this.inTurn(async () => {
      // Kubernetes would collect the other run's Lease with our lock.
      if (await this.lease.release(options)) await this.configMaps.remove(options);
    }).catch(() => undefined);
  }

  /** Once the lock is held, a request that hangs must be tried again well before the lock runs out. */
  private get options(): CallOptions {
    if (this.scope.claims.length === 0) return {};
    return { signal: this.released.signal, silenceMs: Math.max(1000, this.settings.lockDuration / 4) };
  }

  private async attempt(wanted: Scope, added: Claim[]): Promise<boolean> {
    const age = stopwatch();
    const isFirst = this.scope.claims.length === 0;
    await this.publish(wanted);
    if (await this.isAlone(wanted, added)) {
      this.scope = wanted;
      if (isFirst) this.age = age;
      return true;
    }
    if (isFirst) await this.lease.release(this.options);
    await this.publish(this.scope);
    return false;
  }

  private async isAlone(wanted: Scope, added: Claim[]): Promise<boolean> {
    const { client } = this.session;
    if ((await findLocks(client, added)).some(({ holder }) => holder !== this.holder)) return false;
    const [first] = wanted.claims;
    if (first && !this.lease.claim && !(await this.takeLease(first))) return false;
    // Only now is it known whether a decoy has to stand in for the Lease.
    await this.publish(wanted);
    const unleased = added.filter((claim) => !this.isLeased(claim));
    return (await findLeases(client, unleased)).length === 0;
  }

  private publish(scope: Scope): Promise<void> {
    const isLeaseEnough = !this.lease.isForbidden && (scope.claims.length === 1 || this.isLeaseInRecord);
    return this.configMaps.publish(scope, !isLeaseEnough, this.options);
  }

  private takeLease(claim: Claim): Promise<boolean> {
    return this.lease.take(claim, this.configMaps.in(claim.metadata.namespace), this.options);
  }

  private isLeased(claim: Claim): boolean {
    return this.lease.claim !== undefined && claimKey(this.lease.claim) === claimKey(claim);
  }

  private get isLeaseInRecord(): boolean {
    return this.opened?.record.addresses('workloads').some((each) => this.isLeased(each)) ?? false;
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => undefined);
    return done;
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
    this.renewal ??= this.inTurn(() => this.renewOnce())
      .catch((error: unknown) => {
        if (!this.released.signal.aborted) this.losing.abort(error);
        throw error;
      })
      .finally(() => {
        this.renewal = undefined;
      });
    return this.renewal;
  }

  private async renewOnce(): Promise<void> {
    if (this.scope.claims.length === 0) return;
    const [age, started] = [stopwatch(), performance.now()];
    const [hasLock, hasLease] = await Promise.all([
      this.configMaps.renew(this.options),
      this.lease.renew(this.options),
    ]);
    if (!hasLock || !hasLease) await this.restore();
    this.age = age;
    const took = performance.now() - started;
    if (took > 1000) this.outageMs += took;
  }

  /** The first check keeps a run that was taken over from writing at all. The second is that of any claim. */
  private async restore(): Promise<void> {
    const { holder, scope, opened } = this;
    const tenure = { holder, scope, opened, hasLapsed: this.age() >= this.settings.lockDuration };
    await checkNotTakenOver(this.session, tenure);
    const { claim } = this.lease;
    await this.publish(scope);
    await this.lease.release(this.options);
    if (claim && !(await this.takeLease(claim))) throw new LockLost();
    await this.publish(scope);
    await checkNotTakenOver(this.session, tenure);
  }
}

/** In the order in which 0.1.0 takes its Leases, so that it meets ours before it holds any. */
function sorted(claims: Claim[]): Claim[] {
  return claims.toSorted((a, b) => (claimKey(a) < claimKey(b) ? -1 : 1));
}
