import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { Session } from '../engine/session.js';
import type { Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import { isKind, isWorkload, titleOf } from '../kube/objects.js';
import { readMany } from '../kube/readings.js';
import { lastReleaseOf } from '../reconcilers/workload/annotations.js';
import { Refusal } from '../refusal.js';
import { findLeases, mayHaveUnseenRun } from './legacy-lock.js';
import { type Claim, LockLost, type Rival, type Scope } from './lock-claims.js';
import { evictLock, findLocks } from './lock-config-maps.js';
import { type ReleaseRecord, recordOf } from './record.js';

/** Locks are polled, because a role that was written for releases need not allow a watch on ConfigMaps. */
const POLL_MS = 1000;
const AT_ONCE = { concurrency: 16 };

/** How long a run queues behind others. */
export interface Queueing {
  isWilling: boolean;
  isOver(): boolean;
}

/** Every hold on these claims, by a lock or by a Lease. */
export async function findHolds(client: Client, claims: Claim[]): Promise<Rival[]> {
  return (await Promise.all([findLocks(client, claims), findLeases(client, claims)])).flat();
}

/**
 * Waits until no other run holds any of the claims, and says whether one did. Once every hold has been silent for
 * its whole duration, by our clock, they are deleted. A lock that is simply missing gets `graceMs` to come back.
 */
export async function outwait(
  { client, emit, signal }: Session,
  claims: Claim[],
  { holder: own, queueing, graceMs }: { holder: string; queueing: Queueing; graceMs: number },
): Promise<boolean> {
  let grace = graceMs;
  const seen = new Map<string, { heartbeat: string; at: number }>();
  const untilDead = (rival: Rival): number => {
    const { object, heartbeat, durationMs } = rival;
    let last = seen.get(object.metadata.uid);
    if (last && last.heartbeat !== heartbeat && queueing.isOver())
      throw new Refusal('Locked', `Another run is at work: ${heldBy(rival)}. Pass --wait-for-lock to queue behind it.`);
    if (last?.heartbeat !== heartbeat) last = { heartbeat, at: performance.now() };
    seen.set(object.metadata.uid, last);
    return last.at + durationMs - performance.now();
  };
  for (;;) {
    const rivals = (await findHolds(client, claims)).filter(({ holder }) => holder !== own);
    const [first] = rivals;
    if (!first) {
      if (grace === 0) return seen.size > 0;
      grace = await sleep(grace, 0, { signal });
      continue;
    }
    const patience = queueing.isWilling ? 'waiting for it' : 'checking whether that run is alive';
    if (seen.size === 0) emit({ type: 'notice', level: 'info', text: `${heldBy(first)}; ${patience}` });
    const remaining = Math.max(...rivals.map(untilDead));
    if (remaining > 0) await sleep(Math.min(remaining, POLL_MS), null, { signal });
    else await evict(client, rivals);
    grace = remaining > 0 ? graceMs : 0;
  }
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

/**
 * Without its Lease, a live run of 0.1.0 looks like a dead one, so it is never taken over. Resolves to whether the
 * record has to be read again, after a wait.
 */
export async function awaitUnseenRun(
  { client, signal }: Session,
  record: ReleaseRecord | undefined,
  queueing: Queueing,
): Promise<boolean> {
  if (!record || !(await mayHaveUnseenRun(client, record))) return false;
  if (!queueing.isOver()) return sleep(POLL_MS, true, { signal });
  throw new Refusal(
    'Locked',
    `An older rollout may be at work on release ${record.state.id}, and this account may not read the Lease that would tell. Pass --wait-for-lock to queue behind it. If that run has died, resume or abort with an account that has rights on Leases.`,
  );
}

/** What a run knows of its own release when it finds its lock gone. */
export interface Tenure {
  holder: string;
  scope: Scope;
  /** `updatedAt` is the record's when this run opened it. */
  opened?: { record: ReleaseRecord; updatedAt: string };
  /** It was silent for so long that another run had the right to take over. */
  hasLapsed: boolean;
}

/** Tells a takeover from a lock that was tidied away. Another run may have come and gone, but it saves before it writes. */
export async function checkNotTakenOver(session: Session, { holder, scope, opened, hasLapsed }: Tenure): Promise<void> {
  const { client } = session;
  const rival = (await findLocks(client, scope.claims)).find((each) => each.holder !== holder);
  if (rival) throw new LockLost(rival.holder);
  const workloads = (await readMany(client, scope.claims.filter(isWorkload))).filter(isWorkload);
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
