import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import type { Address } from '../kube/kinds.js';
import { addressOf, isWorkload } from '../kube/objects.js';
import { addressOfApp, isApp } from '../model/app.js';
import type { Settings } from '../model/settings.js';
import { type CommandArgs, settingsOf } from '../planner/args.js';
import { distinct, type ResolvedTarget, resolveTarget } from '../planner/target.js';
import { Refusal } from '../refusal.js';
import { mayHaveUnseenRun } from '../store/legacy-lock.js';
import { type Claim, findHolds, Lock, type OnRivals, type Scope } from '../store/lock.js';
import { watchersOn } from '../store/notes.js';
import { type Contents, homeOf, type ReleaseRecord } from '../store/record.js';

/** A release under way, opened under its lock. */
export interface Held extends ResolvedTarget {
  lock: Lock;
  settings: Settings;
  /** Absent if there is no record, or it has lost its Secrets. */
  contents?: Contents;
}

/** Takes the lock, and looks again: all that was seen before it may have changed. */
export async function holding<T>(
  session: Session,
  args: CommandArgs,
  first: ResolvedTarget,
  work: (held: Held) => Promise<T>,
  onRivals: OnRivals = (_, isAlive) => isWatcherAtWork(session, first, isAlive),
): Promise<T> {
  session.client.connection.patienceMs = settingsOf(args, first.record).timeout;
  const lock = new Lock(session, settingsOf(args), onRivals);
  try {
    const current = await acquire(session, lock, first);
    // A run that was killed before its first change has left nothing but its record.
    const contents = await current.record?.loadContents();
    const isEmpty = current.record?.state.phase === 'new' && !contents;
    if (isEmpty) await current.record?.delete(lock.fence);
    if (contents && current.record) await lock.open(current.record);
    const settings = settingsOf(args, current.record);
    if (current.record) current.record.state.settings = settings;
    return await work({ ...current, record: isEmpty ? undefined : current.record, lock, settings, contents });
  } finally {
    await lock.release();
  }
}

/** A watcher holds the lock of a paused release only for moments, so it is waited for. */
export async function isWatcherAtWork(session: Session, first: ResolvedTarget, isAlive: boolean): Promise<boolean> {
  if (!isAlive || !first.record || watchersOn(first.record.stored).length === 0) return false;
  const state = (await resolveTarget(session, first.target)).record?.state;
  return state?.phase === 'paused' && state.pausedBy === undefined;
}

/** Resolves to the target as it was read with all of its workloads locked. */
async function acquire(session: Session, lock: Lock, first: ResolvedTarget): Promise<ResolvedTarget> {
  let current = first;
  for (let isFresh = false; ; isFresh = true) {
    const mustLookAgain =
      (await lock.awaitUnseenRun(current.record)) || (await lock.acquire(scopeOf(session, current), current.record));
    if (isFresh && !mustLookAgain) return current;
    current = await resolveTarget(session, first.target);
  }
}

export async function isLocked(session: Session, found: ResolvedTarget): Promise<boolean> {
  const { client } = session;
  if ((await findHolds(client, scopeOf(session, found).claims)).length > 0) return true;
  return found.record !== undefined && mayHaveUnseenRun(client, found.record);
}

/** What to lock for a release of these objects: its workloads and its app, or without any, the namespace of its record. */
export function scopeFor(objects: Claim[], preferred: string): Scope {
  const workloads = distinct(objects.filter((each) => isWorkload(each) || isApp(each)));
  if (workloads.length > 0 || objects.length === 0) return { claims: workloads, objects: [] };
  const home = homeOf(objects, preferred);
  return { claims: [addressOf('Namespace', home, home)], objects };
}

export function scopeOf({ namespace }: Session, { target, record, workloads }: ResolvedTarget): Scope {
  const bare = ({ kind, metadata }: Address): Address => addressOf(kind, metadata.namespace, metadata.name);
  const recorded = [...(record?.addresses('workloads') ?? []), ...(record?.app ? [addressOfApp(record.app)] : [])];
  const asked = (target.objects ?? []).map((each) => (isWorkload(each) ? bare(each) : each));
  // Of two claims on one place the later counts, so that a workload which exists can own the lock.
  const scope = scopeFor([...asked, ...recorded, ...workloads], namespace);
  if (!record || recorded.length > 0) return scope;
  return {
    claims: distinct([...scope.claims, addressOf('Namespace', record.namespace, record.namespace)]),
    objects: [...scope.objects, ...record.addresses('objects')],
  };
}

export function requireSpecs(session: Session, record: ReleaseRecord, { contents }: Held): unknown[] {
  if (contents) return contents.specs;
  const message = `The Secrets of configmap/rollout-${record.state.key} were deleted, so its release can only be aborted.`;
  throw new Refusal('RecordLost', message, [command('abort', record, session)]);
}
