import { nameOf } from '../kube/objects.js';
import { missingRights } from '../kube/rights.js';
import type { Target } from '../manifests/target.js';
import { parseOptions } from '../plan/options.js';
import { type Settings, settings as settingsSchema } from '../plan/settings.js';
import { Refusal } from '../refusal.js';
import { rightsFor } from '../workloads/deployment/interests.js';
import type { Subject } from '../workloads/deployment/state.js';
import { Lock } from './lock.js';
import type { ReleaseRecord } from './record.js';
import type { Session } from './session.js';
import { involved, retarget, type Survey, survey } from './survey.js';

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
  subjects?: Subject[];
}

/** These are about one run, and so are not taken over from the release's record. */
const OF_THIS_RUN = ['rollback', 'waitForLock', 'lockDuration'];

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
    await lock.acquire(await involved(session, first));
    const current = await survey(session, retarget(order.target, first));
    await lock.acquire(await involved(session, current));
    // A run that was killed before its first change has left nothing but its record.
    const subjects = await current.record?.loadSubjects();
    const isEmpty = current.record?.state.phase === 'new' && !subjects;
    if (isEmpty) await current.record?.delete(lock.fence);
    const settings = settingsOf(order, current.record);
    if (current.record) current.record.state.settings = settings;
    return await work({ ...current, record: isEmpty ? undefined : current.record, lock, settings, subjects });
  } finally {
    await lock.release();
  }
}

export function requireSubjects({ subjects, deployments }: Held): Subject[] {
  if (subjects) return subjects;
  throw new Refusal('RecordLost', "The release's Secrets were deleted, so it can only be aborted.", [
    `rollout abort ${deployments.map(nameOf)[0]}`,
  ]);
}

/** Names all that is missing at once, before a release could get stuck half-way for want of it. */
export async function checkRights({ client, namespace }: Session, withCandidate: boolean): Promise<void> {
  const missing = await missingRights(client, namespace, {
    ...rightsFor(withCandidate),
    ConfigMap: ['get', 'list', 'create', 'update', 'delete'],
    Secret: ['get', 'create', 'delete'],
    Lease: ['get', 'list', 'watch', 'create', 'update', 'delete'],
  });
  if (missing.length === 0) return;
  throw new Refusal(
    'Forbidden',
    `These rights are missing in namespace "${namespace}": ${missing.join(', ')}. The stock "edit" role has them all.`,
  );
}
