import { hostname } from 'node:os';
import { type Environment, inSession, type Session } from '../engine/session.js';
import { removeRolesElsewhere } from '../guard/job.js';
import type { GuardOrders } from '../guard/orders.js';
import { ignoring } from '../kube/errors.js';
import { shortHash } from '../kube/marks.js';
import { addressOf } from '../kube/objects.js';
import type { Result } from '../model/result.js';
import { checkPermissions } from '../planner/permissions.js';
import { resolveTarget } from '../planner/target.js';
import { ReleaseRecord } from '../store/record.js';
import { holding, isLocked } from './holding.js';
import { lostHolds } from './lost-record.js';
import { builtIn } from './registry.js';
import { watch } from './watch.js';

/** What a guard's Job does: it watches its release. Unless that `isOver`, the guard has to be started again. */
export async function guard(
  orders: GuardOrders,
  listeners: Omit<Environment, 'gates' | 'routers'>,
): Promise<{ ended: Result; isOver: boolean }> {
  const { name, namespace, release, startedBy, objects, options, everyMs } = orders;
  const args = { target: { objects }, id: release.id, options, everyMs };
  let isOver = false;
  const ended = await inSession({ ...listeners, namespace, gates: builtIn.gates, routers: [] }, async (session) => {
    const record = await recordOf(session, orders);
    if (record?.savedBy === startedBy) await checkAccount(session, record);
    try {
      if (!record) await removeOwnLock(session, orders);
      // A container that is started again takes its own place among the watchers.
      const id = shortHash(`${name} ${hostname()}`);
      return await watch(session, { ...args, guard: { id, name: `job/${name}`, key: release.key, startedBy } });
    } finally {
      if (!(await isUnderWay(session, orders))) {
        await removeRolesElsewhere(session.client, orders);
        isOver = true;
      }
    }
  });
  return { ended, isOver };
}

async function recordOf({ client }: Session, { namespace, release }: GuardOrders): Promise<ReleaseRecord | undefined> {
  const stored = await client.get(addressOf('ConfigMap', namespace, `rollout-${release.key}`));
  return stored && new ReleaseRecord(client, stored);
}

/** Only the guard can find out what the account that it was given may do. */
async function checkAccount(session: Session, { namespace, state }: ReleaseRecord): Promise<void> {
  const needs = state.guard?.grants.filter(({ isOptional }) => !isOptional) ?? [];
  await checkPermissions(session, namespace, [{ address: addressOf('Namespace', namespace, namespace), needs }]);
}

/** A guard that is killed after the release's last write leaves its lock, and no later run is sure to come. */
async function removeOwnLock(session: Session, { objects, options }: GuardOrders): Promise<void> {
  const found = await resolveTarget(session, { objects });
  if (!found.record && (await isLocked(session, found)))
    await holding(session, { target: found.target, options }, found, async () => undefined);
}

/** A guard that has deleted its Roles elsewhere cannot look there any more, and had seen the end before it did. */
async function isUnderWay(session: Session, orders: GuardOrders): Promise<boolean> {
  if (await recordOf(session, orders)) return true;
  const look = async (): Promise<boolean> => {
    const found = await resolveTarget(session, { objects: orders.objects });
    return (
      !found.record && (await lostHolds(session, found.workloads)).some(({ hold }) => hold.id === orders.release.id)
    );
  };
  return (await look().catch(ignoring(403))) ?? false;
}
