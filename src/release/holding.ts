import { type Address, addressOf, type Workload } from '../kube/objects.js';
import { readMany } from '../kube/read-many.js';
import type { Target } from '../manifests/target.js';
import { parseOptions } from '../plan/options.js';
import { type Settings, settings as settingsSchema } from '../plan/settings.js';
import { Refusal } from '../refusal.js';
import { command } from './commands.js';
import { type Claim, Lock, leaseAddress } from './lock.js';
import type { Contents, ReleaseRecord } from './record.js';
import type { Session } from './session.js';
import { distinct, homeOf, involved, isForWorkload, type Survey, survey } from './survey.js';

/** What every command that writes is given. `options` are as the user wrote them. */
export interface Order {
  target: Target;
  id?: string;
  options: Record<string, unknown>;
}

/** A release under way, opened under its lock. */
export interface Held extends Survey {
  lock: Lock;
  settings: Settings;
  /** Absent if there is no record, or it has lost its Secrets. */
  contents?: Contents;
}

/** These are about one run, and so are not taken over from the release's record. */
export const OF_THIS_RUN = ['rollback', 'waitForLock', 'lockDuration'];

export function settingsOf({ options }: Order, record?: ReleaseRecord): Settings {
  const given = parseOptions(settingsSchema, options);
  const inherited = Object.entries(record?.state.settings ?? {}).filter(
    ([key]) => options[key] === undefined && !OF_THIS_RUN.includes(key),
  );
  return { ...given, ...Object.fromEntries(inherited) };
}

/** Takes the lock, and looks again: all that was seen before it may have changed. */
export async function holding<T>(
  session: Session,
  order: Order,
  first: Survey,
  work: (held: Held) => Promise<T>,
): Promise<T> {
  session.client.connection.patienceMs = settingsOf(order, first.record).timeout;
  const lock = new Lock(session, settingsOf(order));
  try {
    await lock.acquire(claimsOf(session, first, await involved(session, first)));
    const current = await survey(session, first.target);
    await lock.acquire(claimsOf(session, current, await involved(session, current)));
    // A run that was killed before its first change has left nothing but its record.
    const contents = await current.record?.loadContents();
    const isEmpty = current.record?.state.phase === 'new' && !contents;
    if (isEmpty) await current.record?.delete(lock.fence);
    const settings = settingsOf(order, current.record);
    if (current.record) current.record.state.settings = settings;
    return await work({ ...current, record: isEmpty ? undefined : current.record, lock, settings, contents });
  } finally {
    await lock.release();
  }
}

export async function isLocked(session: Session, found: Survey): Promise<boolean> {
  return (await readMany(session.client, claimsOf(session, found, found.workloads).map(leaseAddress))).length > 0;
}

/** What to lock for a release of these objects: its workloads, or without any, the namespace of its record. */
export function claimsFor(objects: Claim[], preferred: string): Claim[] {
  const workloads = distinct(objects.filter(isForWorkload));
  const home = homeOf(objects, preferred);
  return workloads.length > 0 || objects.length === 0 ? workloads : [addressOf('Namespace', home, home)];
}

function claimsOf({ namespace }: Session, { target, record }: Survey, existing: Workload[]): Claim[] {
  const bare = ({ kind, metadata }: Address): Address => addressOf(kind, metadata.namespace, metadata.name);
  const members = record?.addresses('workloads') ?? [];
  const asked = target.objects ?? [];
  // Of two claims on one place the later counts, so that a workload which exists owns its Lease.
  const claims = claimsFor(
    [...asked.map((each) => (isForWorkload(each) ? bare(each) : each)), ...members, ...existing],
    namespace,
  );
  return record && members.length === 0
    ? distinct([...claims, addressOf('Namespace', record.namespace, record.namespace)])
    : claims;
}

export function requireSubjects(session: Session, record: ReleaseRecord, { contents }: Held): unknown[] {
  if (contents) return contents.subjects;
  throw new Refusal('RecordLost', "The release's Secrets were deleted, so it can only be aborted.", [
    command('abort', record, session),
  ]);
}
