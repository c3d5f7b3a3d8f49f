import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { drive } from '../engine/drive.js';
import { describeState } from '../engine/live-status.js';
import type { Watching } from '../engine/lookout.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import type { Target } from '../manifests/target.js';
import { type Result, result } from '../model/result.js';
import { type CommandArgs, settingsOf } from '../planner/args.js';
import { checkGuardKeepsGates, inheritGates } from '../planner/gating.js';
import { checkId, listWorkloads, type ResolvedTarget, resolveTarget } from '../planner/target.js';
import { lastReleaseOf } from '../reconcilers/workload/annotations.js';
import { Refusal } from '../refusal.js';
import { findHolds, LockLost } from '../store/lock.js';
import { HEARTBEAT_MS, watcherNote, writeNotes } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import { RecordFeed } from '../store/record-feed.js';
import { isGoingBack, needsNoLock } from '../store/state.js';
import { abort, abortHeld } from './abort.js';
import { ending, howItEnded, tellChanges, whereItIs } from './follow.js';
import { type Held, holding, scopeOf } from './holding.js';
import { whoAmI } from './identity.js';
import { lostHolds } from './lost-record.js';
import { asAnotherRunsResult, checkMayDrive, nothingUnderWay } from './promote.js';
import { describeWorkloads } from './status.js';

/** How often the lock of another run is read, to tell whether that run lives. */
const STAND_BY_MS = 20_000;
const LEAVING_MS = 3000;

export interface WatchArgs extends CommandArgs {
  everyMs: number;
  once?: boolean;
  /** Set if the watcher is a guard. */
  guard?: {
    /** Its place among the watchers, and what `status` calls it. */
    id: string;
    name: string;
    /** Of its release, whose id a later one may have too. */
    key: string;
    /** The run that hands the release over. */
    startedBy: string;
  };
}

/**
 * Looks after a release until it ends, and ends as it did. It watches pauses and holds, takes the steps that no other
 * run takes, and stands by while one does. A signal ends the command, and leaves the release as it is.
 */
export async function watch(session: Session, args: WatchArgs): Promise<Result> {
  settingsOf(args);
  const first = await resolveTarget(session, args.target, args.id);
  const { record } = first;
  const { guard } = args;
  if (!record) return withoutRecord(session, args, first);
  if (guard && guard.key !== record.state.key)
    throw new Refusal('WrongRelease', `Release ${args.id} has been replaced.`);
  checkId(record, args.id);
  checkGuardKeepsGates(args, record, session);
  if (args.once && record.state.phase !== 'paused') return whereItIs(session, record);
  await checkMayDrive(session, record);
  using feed = new RecordFeed(session.client, record);
  const [contents] = await Promise.all([record.loadContents(), feed.start()]);
  // A guard that comes back must not leave the release unwatched because a gate cannot be tried out.
  if (contents) await inheritGates(session, args, record, contents.specs, !guard || isHandedOver(record, args));

  const leave = await announce(
    session,
    feed,
    guard ?? { id: randomBytes(5).toString('hex'), name: await whoAmI(session) },
  );
  try {
    // Whichever workload was named may be deleted meanwhile.
    const target = { objects: [...record.addresses('workloads'), ...record.addresses('objects')] };
    const ended = await lookAfter(session, args, { ...first, target }, feed);
    if (ended) return ended.outcome === 'paused' ? { ...ended, outcome: 'unchanged' } : asAnotherRunsResult(ended);
    const known = await howItEnded(session, feed);
    if (known.reason !== 'EndUnknown') return asAnotherRunsResult(known);
    return (await freeLost(session, args, target, record.state.id)) ?? known;
  } catch (error) {
    if (!session.signal.aborted) throw error;
    const { id } = record.state;
    const next = ['watch', 'abort'].map((verb) => command(verb, record, session));
    return result('unchanged', 'Interrupted', `Release ${id} is left as it is, and no longer watched from here.`, {
      id,
      next,
    });
  } finally {
    await leave();
  }
}

function isHandedOver({ savedBy }: ReleaseRecord, { guard }: WatchArgs): boolean {
  return guard !== undefined && savedBy === guard.startedBy;
}

/** Resolves to nothing if the record has gone without this command's doing. */
async function lookAfter(
  session: Session,
  args: WatchArgs,
  first: ResolvedTarget,
  feed: RecordFeed,
): Promise<Result | undefined> {
  const watching: Watching = { everyMs: args.everyMs, once: args.once, dueAt: 0 };
  const { key } = feed.record.state;
  const work = async (held: Held): Promise<Result | undefined> => {
    const { record, lock, contents } = held;
    if (record?.state.key !== key || record.state.phase === 'halted') return undefined;
    if (args.once && record.state.phase !== 'paused') return whereItIs(session, record);
    if (!contents) return asLost(await abortHeld(session, held));
    const gating = await inheritGates(session, args, record, contents.specs, false);
    // A rollback that has begun is seen through.
    const resign = (): void => void (isGoingBack(record.state) || lock.resign());
    session.signal.throwIfAborted();
    session.signal.addEventListener('abort', resign);
    // A new guard saves the record once it has judged the pods, and the run that started it waits for that.
    lock.setIdle(needsNoLock(record.state) && !isHandedOver(record, args));
    const ended = await drive(session, { lock, record, specs: contents.specs, gating, watching });
    session.signal.removeEventListener('abort', resign);
    return ended;
  };

  const onRivals = async (): Promise<boolean> => {
    if (feed.isGone) throw new LockLost();
    // That run is about to give the lock up.
    return needsNoLock(feed.record.state) && feed.record.state.pausedBy === undefined;
  };

  while (!feed.isGone) {
    const tried = feed.record.state.updatedAt;
    const current = { ...first, record: feed.record };
    const ended = await holding(session, args, current, work, onRivals).catch((error: unknown) => {
      if (!(error instanceof Refusal && error.reason === 'Locked')) throw error;
    });
    if (ended && ended.reason !== 'Locked') return ended;
    session.signal.throwIfAborted();
    if (args.once && !feed.isGone) return whereItIs(session, feed.record);
    await standBy(session, current, feed, ended ? undefined : tried);
  }
  return undefined;
}

/**
 * Follows another run until the release ends, is left to wait, or has no live run. `tried` names, by its time, the
 * state in which the lock was found taken.
 */
async function standBy(session: Session, found: ResolvedTarget, feed: RecordFeed, tried?: string): Promise<void> {
  const { claims } = scopeOf(session, found);
  let told = describeState(feed.record.state);
  let [heartbeat, lookAt] = ['', performance.now() + STAND_BY_MS];
  while (!feed.isGone) {
    const { state } = feed.record;
    const before = told;
    told = describeState(state);
    tellChanges(session, told, before);
    const isHalted = state.phase === 'halted';
    if (!isHalted && needsNoLock(state) && state.updatedAt !== tried) return;
    if (performance.now() >= lookAt) {
      const [hold] = await findHolds(session.client, claims.slice(0, 1));
      if (!isHalted && (!hold || hold.heartbeat === heartbeat)) return;
      [heartbeat, lookAt] = [hold?.heartbeat ?? '', performance.now() + STAND_BY_MS];
    } else await feed.changed(lookAt - performance.now(), session.signal);
  }
}

/** Says in the record that it is watched, and goes on saying so. Resolves to a function that takes that back. */
async function announce(
  { client }: Session,
  feed: RecordFeed,
  { id, name }: { id: string; name: string },
): Promise<() => Promise<void>> {
  const since = new Date().toISOString();
  const leaving = new AbortController();
  const say = (): Promise<unknown> =>
    writeNotes(
      client,
      feed.stored,
      (current) => watcherNote(current, id, { name, since, lastHeardFrom: new Date().toISOString() }),
      { signal: AbortSignal.any([leaving.signal, AbortSignal.timeout(HEARTBEAT_MS)]) },
    );
  await say();
  // A note that is missing for a while costs nothing but a wrong line in `status`.
  const keepSaying = async (): Promise<void> => {
    for (;;) {
      await sleep(HEARTBEAT_MS, null, { signal: leaving.signal });
      await say().catch(() => undefined);
    }
  };
  keepSaying().catch(() => undefined);
  return async () => {
    leaving.abort();
    if (feed.isGone) return;
    const options = { signal: AbortSignal.timeout(LEAVING_MS) };
    await writeNotes(client, feed.stored, (current) => watcherNote(current, id, undefined), options).catch(() => false);
  };
}

/** With `--id`, a watcher that comes too late still ends as the release did. */
async function withoutRecord(session: Session, args: WatchArgs, found: ResolvedTarget): Promise<Result> {
  const { id } = args;
  const freed = await freeLost(session, args, found.target, id);
  if (freed || id === undefined) return freed ?? nothingUnderWay(session, found);
  const workloads = (await workloadsIn(session, found.target)).filter((each) => lastReleaseOf(each)?.id === id);
  if (workloads.length === 0)
    throw new Refusal('WrongRelease', `Release ${id} is not under way, and was not the last one of any workload here.`);
  return asAnotherRunsResult(ending({ id }, await describeWorkloads(session, { workloads })));
}

/** A release without its record can only be aborted. Until then a Service may be pinned to pods that are gone. */
async function freeLost(session: Session, args: WatchArgs, target: Target, id?: string): Promise<Result | undefined> {
  const all = await lostHolds(session, await workloadsIn(session, target));
  const lost = all.find(({ hold }) => hold.id === (id ?? hold.id));
  if (!lost) return undefined;
  const objects = all.filter(({ hold }) => hold.id === lost.hold.id).map(({ workload }) => workload);
  const freed = await abort(session, { options: args.options, target: { objects }, id: lost.hold.id });
  return freed.outcome === 'unchanged' ? undefined : asLost(freed);
}

function asLost(freed: Result): Result {
  return freed.outcome === 'aborted' ? { ...freed, outcome: 'failed', reason: 'RecordLost' } : freed;
}

async function workloadsIn(session: Session, target: Target): Promise<ResolvedTarget['workloads']> {
  const isNamed = (target.name ?? target.selector ?? target.app ?? target.objects?.[0]) !== undefined;
  return isNamed ? (await resolveTarget(session, target)).workloads : listWorkloads(session);
}
