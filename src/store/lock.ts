import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { CallOptions, Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import { isDeleted, isKind, isWorkload, titleOf } from '../kube/objects.js';
import { readMany } from '../kube/readings.js';
import type { Emit } from '../model/events.js';
import type { Settings } from '../model/settings.js';
import { lastReleaseOf } from '../reconcilers/workload/annotations.js';
import { Refusal } from '../refusal.js';
import { decoyRecord, findLeases, LegacyLease, mayHaveUnseenRun } from './legacy-lock.js';
import {
  type Claim,
  claimKey,
  evictLock,
  findLocks,
  LockConfigMaps,
  LockLost,
  type Rival,
  type Scope,
} from './lock-config-maps.js';
import { ReleaseRecord, recordOf } from './record.js';
import { needsNoLock } from './state.js';

export { type Claim, LockLost, type Rival, type Scope };

/**
 * Is called each time that a run looks at those it waits for, who may have gone by then. `isAlive` says that one has
 * renewed its hold meanwhile. It resolves to true if they are worth waiting for, whatever `--wait-for-lock` says.
 */
export type OnRivals = (rivals: Rival[], isAlive: boolean) => Promise<boolean>;

/** A second run learns that the holder is alive from its next renewal, so they are frequent. */
const LONGEST_RENEWAL_INTERVAL_MS = 2000;
/**
 * A run learns that its lock was deleted from its next renewal. It writes nothing once that is this long in coming, and
 * another run waits as long before it takes on a release that is being driven and has no lock.
 */
const OVERDUE_MS = 3000;
/** Runs that collide all step back, each for a random part of this. */
const BACK_OFF_MS = 500;
/** Locks are polled, because a role that was written for releases need not allow a watch on ConfigMaps. */
const POLL_MS = 1000;
/** An idle run keeps the lock this long after a write, for the next one. */
const LINGER_MS = 500;
const AT_ONCE = { concurrency: 16 };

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
  private readonly waited = stopwatch();
  private readonly configMaps: LockConfigMaps;
  private readonly lease: LegacyLease;
  private readonly released = new AbortController();
  private readonly losing = new AbortController();
  private scope: Scope = { claims: [], objects: [] };
  /** The release that this run drives, and when its record had last been saved by then. */
  private opened?: { record: ReleaseRecord; updatedAt: string };
  /** Since the last renewal was sent. */
  private age = (): number => 0;
  /** Changes to the lock take turns with its renewals. */
  private queue: Promise<unknown> = Promise.resolve();
  private renewal?: Promise<void>;
  /** How long renewals have been held up in all, which is how long the API server was away. */
  private outageMs = 0;
  private idles = false;
  private linger?: NodeJS.Timeout;
  /** What an idle run has given up, and takes back before it writes. */
  private setAside?: Scope;

  constructor(
    private readonly session: { client: Client; namespace: string; emit: Emit; signal: AbortSignal },
    private readonly settings: Pick<Settings, 'lockDuration' | 'waitForLock'>,
    private readonly onRivals?: OnRivals,
  ) {
    const durationMs = settings.lockDuration;
    const id = randomBytes(5).toString('hex');
    this.holder = `${hostname()}/${process.pid}/${id}`;
    this.configMaps = new LockConfigMaps(session.client, { id, holder: this.holder, durationMs });
    this.lease = new LegacyLease(session.client, { holder: this.holder, durationMs });
    // It ends once the lock is released, or lost: `lost` has the reason.
    this.keepRenewing().catch(() => undefined);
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
    const graceMs = held.size === 0 && record?.savedBy && !needsNoLock(record.state) ? OVERDUE_MS : 0;
    for (;;) {
      if (await this.awaitRivals(added, graceMs)) this.hasWaited = true;
      if (await this.inTurn(() => this.attempt(wanted, added))) return true;
      this.hasWaited = true;
      await sleep(Math.random() * BACK_OFF_MS, null, { signal: this.session.signal });
    }
  }

  /**
   * Without its Lease, a live run of 0.1.0 looks like a dead one, so it is never taken over. Resolves to whether the
   * record has to be read again, after a wait.
   */
  async awaitUnseenRun(record: ReleaseRecord | undefined): Promise<boolean> {
    const { client, signal } = this.session;
    if (!record || !(await mayHaveUnseenRun(client, record))) return false;
    if (this.waited() < this.settings.waitForLock) return sleep(POLL_MS, true, { signal });
    throw new Refusal(
      'Locked',
      `An older rollout may be at work on release ${record.state.id}, and this account may not read the Lease that would tell. Pass --wait-for-lock to queue behind it. If that run has died, resume or abort with an account that has rights on Leases.`,
    );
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
    clearTimeout(this.linger);
    if (this.idles || this.setAside) await this.orLose(() => this.takeBack());
    if (this.age() > OVERDUE_MS) await this.renew();
    while (this.age() > this.settings.lockDuration * 0.6) await this.renew();
    if (this.idles) this.setIdle(true);
  };

  get isIdle(): boolean {
    return this.idles;
  }

  /**
   * An idle run holds the lock only around its writes, so it costs no request and is in nobody's way. It has lost the
   * lock if another run has it when it is needed, or has saved the record meanwhile.
   */
  setIdle(isIdle: boolean): void {
    this.idles = isIdle;
    clearTimeout(this.linger);
    if (!isIdle || this.released.signal.aborted) return;
    this.linger = setTimeout(() => void this.orLose(() => this.giveUp()).catch(() => undefined), LINGER_MS);
  }

  /** Stops the run's writes for good. */
  resign(to?: string): void {
    this.losing.abort(new LockLost(to));
  }

  /** Whether this version of the record was saved by another run, since this one opened it. */
  isSavedByAnother({ savedBy, state }: ReleaseRecord): boolean {
    return savedBy !== this.holder && state.updatedAt !== this.opened?.updatedAt;
  }

  /** A lock that cannot be deleted now runs out by itself. */
  async release(): Promise<void> {
    this.released.abort();
    clearTimeout(this.linger);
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

  /**
   * Waits until no other run holds any of the claims, and says whether one did. Once every hold has been silent for
   * its whole duration, by our clock, they are deleted. A lock that is simply missing gets `graceMs` to come back.
   */
  private async awaitRivals(claims: Claim[], graceMs: number): Promise<boolean> {
    const { client, emit, signal } = this.session;
    const { waitForLock } = this.settings;
    let grace = graceMs;
    const seen = new Map<string, { heartbeat: string; at: number }>();
    const hasRenewed = ({ object, heartbeat }: Rival): boolean =>
      (seen.get(object.metadata.uid)?.heartbeat ?? heartbeat) !== heartbeat;
    const untilDead = ({ object, heartbeat, durationMs }: Rival): number => {
      let last = seen.get(object.metadata.uid);
      if (last?.heartbeat !== heartbeat) last = { heartbeat, at: performance.now() };
      seen.set(object.metadata.uid, last);
      return last.at + durationMs - performance.now();
    };
    for (;;) {
      const rivals = (await findHolds(client, claims)).filter(({ holder }) => holder !== this.holder);
      const [first] = rivals;
      const alive = rivals.find(hasRenewed);
      const isPatient = (first || seen.size > 0) && (await this.onRivals?.(rivals, alive !== undefined));
      if (alive && !isPatient && this.waited() >= waitForLock)
        throw new Refusal(
          'Locked',
          `Another run is at work: ${heldBy(alive)}. Pass --wait-for-lock to queue behind it.`,
        );
      if (!first) {
        if (grace === 0) return seen.size > 0;
        grace = await sleep(grace, 0, { signal });
        continue;
      }
      const doing = waitForLock > 0 ? 'waiting for it' : 'checking whether that run is alive';
      if (seen.size === 0) emit({ type: 'notice', level: 'info', text: `${heldBy(first)}; ${doing}` });
      const remaining = Math.max(...rivals.map(untilDead));
      if (remaining > 0) await sleep(Math.min(remaining, POLL_MS), null, { signal });
      else await evict(client, rivals);
      grace = remaining > 0 ? graceMs : 0;
    }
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

  private async giveUp(): Promise<void> {
    if (!this.idles || this.setAside) return;
    const { options } = this;
    [this.setAside, this.scope] = [this.scope, { claims: [], objects: [] }];
    this.age = (): number => 0;
    if (await this.lease.release(options)) await this.configMaps.remove(options);
  }

  private async takeBack(): Promise<void> {
    this.lost.throwIfAborted();
    const { setAside: scope, opened, session } = this;
    if (!scope || !opened) return;
    if (!(await this.attempt(scope, scope.claims))) throw new LockLost();
    this.setAside = undefined;
    const stored = await session.client.get(opened.record.stored);
    const isStillOurs = stored
      ? !this.isSavedByAnother(new ReleaseRecord(session.client, stored))
      : await haveOwnersGone(session.client, opened.record);
    if (!isStillOurs) throw new LockLost(stored?.data?.savedBy);
  }

  private publish(scope: Scope): Promise<void> {
    const isLeaseEnough = !this.lease.isForbidden && (scope.claims.length === 1 || this.isLeaseInRecord);
    return this.configMaps.publish(scope, isLeaseEnough ? undefined : decoyRecord, this.options);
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
    for (;;) {
      await sleep(interval, null, { signal: this.released.signal });
      await this.renew();
    }
  }

  private renew(): Promise<void> {
    this.renewal ??= this.orLose(() => this.renewOnce()).finally(() => {
      this.renewal = undefined;
    });
    return this.renewal;
  }

  /** Work without which the lock cannot be kept. */
  private orLose(work: () => Promise<void>): Promise<void> {
    return this.inTurn(work).catch((error: unknown) => {
      if (!this.released.signal.aborted) this.losing.abort(error);
      throw error;
    });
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

  /**
   * Makes the lock again after it was deleted. The first check keeps a run that was taken over from writing at all.
   * The second reads the others' claims after writing ours, as `acquire` does.
   */
  private async restore(): Promise<void> {
    const { opened } = this;
    const hasLapsed = this.age() >= this.settings.lockDuration;
    await this.checkNotTakenOver(opened, hasLapsed);
    const { claim } = this.lease;
    await this.publish(this.scope);
    await this.lease.release(this.options);
    if (claim && !(await this.takeLease(claim))) throw new LockLost();
    await this.publish(this.scope);
    await this.checkNotTakenOver(opened, hasLapsed);
  }

  /**
   * Tells a takeover from a lock that was tidied away. Another run may have come and gone, but it saves before it
   * writes. `hasLapsed` says that this run was silent for so long that another had the right to take over.
   */
  private async checkNotTakenOver(opened: Lock['opened'], hasLapsed: boolean): Promise<void> {
    const { holder, scope, session } = this;
    const rival = (await findLocks(session.client, scope.claims)).find((each) => each.holder !== holder);
    if (rival) throw new LockLost(rival.holder);
    const workloads = (await readMany(session.client, scope.claims.filter(isWorkload))).filter(isWorkload);
    const stored = await recordOf(session, workloads, [...scope.claims, ...scope.objects]);
    // An anchor that stands in for a deleted record says nothing of who saved last.
    if (stored && stored.namespace === (opened?.record ?? stored).namespace) {
      if (stored.savedBy !== holder && stored.state.updatedAt !== opened?.updatedAt) throw new LockLost(stored.savedBy);
      return;
    }
    const startedAt = opened?.record.state.startedAt;
    const hasEnded = startedAt && workloads.some((each) => lastReleaseOf(each)?.startedAt === startedAt);
    if (hasLapsed || hasEnded) throw new LockLost();
  }
}

/** Every hold on these claims, by a lock or by a Lease. */
export async function findHolds(client: Client, claims: Claim[]): Promise<Rival[]> {
  return (await Promise.all([findLocks(client, claims), findLeases(client, claims)])).flat();
}

/** Kubernetes deletes a record along with its workloads. Then no run has ended the release, and it is still to be undone. */
async function haveOwnersGone(client: Client, record: ReleaseRecord): Promise<boolean> {
  const owners = record.stored.metadata.ownerReferences?.map(({ uid }) => uid) ?? [];
  const workloads = await readMany(client, record.addresses('workloads').filter(isWorkload));
  return owners.length > 0 && !workloads.some((each) => owners.includes(each.metadata.uid) && !isDeleted(each));
}

/** Locks go first: one that turns out to have been renewed keeps its Lease. */
async function evict(client: Client, rivals: Rival[]): Promise<void> {
  const objects = rivals.map(({ object }) => object);
  const locks = objects.filter((object) => isKind(object, 'ConfigMap'));
  if (locks.length > 0) await pMap(locks, (lock) => evictLock(client, lock), AT_ONCE);
  else await pMap(objects, (lease) => client.delete(lease, { ifUnchanged: true }).catch(ignoring(409)), AT_ONCE);
}

function heldBy({ holder, claim, since }: Rival): string {
  return `${holder} has held ${titleOf(claim)} since ${since.replace(/\.\d+/, '')}`;
}

/** In the order in which 0.1.0 takes its Leases, so that it meets ours before it holds any. */
function sorted(claims: Claim[]): Claim[] {
  return claims.toSorted((a, b) => (claimKey(a) < claimKey(b) ? -1 : 1));
}
