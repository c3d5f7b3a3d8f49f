import { messageOf } from '../kube/errors.js';
import { Mirror } from '../kube/mirror.js';
import { type Deployment, nameOf, titleOf } from '../kube/objects.js';
import { perform } from '../kube/writes.js';
import { Refusal } from '../refusal.js';
import { freeingWrites, lostHold } from '../workloads/deployment/free.js';
import { fingerprint } from '../workloads/deployment/revisions.js';
import { drive } from './drive.js';
import { type Held, holding, type Order } from './holding.js';
import { nothingUnderWay } from './proceed.js';
import { type Result, reasonFor, result } from './result.js';
import type { Session } from './session.js';
import { checkId, isLocked, survey } from './survey.js';

/** How long the garbage collector and the Deployment controller get, when a release has no record. */
const FREEING_DEADLINE_MS = 60_000;

/** Undoes the release under way, from wherever it is. */
export async function abort(session: Session, order: Order): Promise<Result> {
  const first = await survey(session, order.target, order.id);
  if (first.record) checkId(first.record, order.id);
  else {
    const { client, namespace } = session;
    const [all, services] = await Promise.all([
      first.deployments.length > 0 ? first.deployments : client.list('Deployment', namespace),
      client.list('Service', namespace),
    ]);
    const held = all.filter((deployment) => lostHold(deployment, services));
    if (held.length === 0 && !(await isLocked(session, first))) return nothingUnderWay(session, first);
    if (first.deployments.length === 0) first.deployments = held;
  }
  return holding(session, order, first, (held) => {
    if (held.record) checkId(held.record, order.id);
    return abortHeld(session, held, order.id);
  });
}

export async function abortHeld(session: Session, held: Held, id?: string): Promise<Result> {
  const { lock, record, subjects } = held;
  if (!record || !subjects) return free(session, held, id);
  record.state.phase = 'aborting';
  return drive(session, { lock, record, subjects });
}

/** Without a record, all that is known of a release is in the annotations that it left. */
async function free(session: Session, held: Held, asked: string | undefined): Promise<Result> {
  const services = await session.client.list('Service', session.namespace);
  const stuck = held.deployments.flatMap((deployment) => {
    const hold = lostHold(deployment, services);
    return hold ? [{ deployment, hold }] : [];
  });
  const id = stuck[0]?.hold.id ?? held.record?.state.id;
  if (id === undefined) return nothingUnderWay(session, held);
  if (asked !== undefined && asked !== id)
    throw new Refusal('WrongRelease', `The release under way is ${id}, not ${asked}.`);
  try {
    await held.record?.delete(held.lock.fence);
    for (const { deployment } of stuck) await freeOne(session, held, deployment, id);
  } catch (error) {
    const next = stuck.map(({ deployment }) => `rollout abort ${nameOf(deployment)}`);
    return result('failed', reasonFor(error), `${messageOf(error)}. To try again, run \`${next[0]}\`.`, { id, next });
  }
  const changed = stuck.filter(({ deployment, hold }) => hold.template === fingerprint(deployment.spec.template));
  const lines = [
    `The record of release ${id} was gone. Its Services are unpinned, and its Deployment has its own settings again.`,
    ...changed.map(
      ({ deployment }) =>
        `${titleOf(deployment)} keeps the template that the release last wrote: the earlier one was in the record.`,
    ),
  ];
  const next = changed.map(({ deployment }) => `kubectl rollout history ${titleOf(deployment)}`);
  return result('aborted', 'Freed', lines.join('\n'), { id, restored: changed.length === 0, next });
}

async function freeOne(
  { client, namespace }: Session,
  { lock }: Held,
  { metadata, spec }: Deployment,
  id: string,
): Promise<void> {
  const mirror = new Mirror(client, [
    { kind: 'Deployment', namespace, name: metadata.name },
    { kind: 'ReplicaSet', namespace, labels: spec.selector },
    { kind: 'Pod', namespace, labels: spec.selector },
    { kind: 'Service', namespace },
  ]);
  const deadline = AbortSignal.timeout(FREEING_DEADLINE_MS);
  try {
    await mirror.start();
    for (;;) {
      deadline.throwIfAborted();
      const snapshot = mirror.snapshot();
      const [deployment] = snapshot.Deployment ?? [];
      const writes = deployment && freeingWrites(deployment, snapshot, id);
      if (!writes) return;
      await Promise.all(writes.map((write) => perform(write, client, mirror, { fence: lock.fence })));
      await mirror.changed(FREEING_DEADLINE_MS, deadline);
    }
  } finally {
    mirror.close();
  }
}
