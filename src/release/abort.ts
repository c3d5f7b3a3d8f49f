import { messageOf } from '../kube/errors.js';
import { Mirror, type Snapshot } from '../kube/mirror.js';
import { type Deployment, nameOf, titleOf } from '../kube/objects.js';
import { perform, type Write } from '../kube/writes.js';
import { listChoices, Refusal } from '../refusal.js';
import { freeingWrites, lostHold, regrowingWrites } from '../workloads/deployment/free.js';
import { fingerprint } from '../workloads/deployment/revisions.js';
import { drive } from './drive.js';
import { type Held, holding, type Order } from './holding.js';
import { nothingUnderWay } from './proceed.js';
import { type Result, reasonFor, result } from './result.js';
import type { Session } from './session.js';
import { checkId, isLocked, survey } from './survey.js';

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
    if (first.deployments.length === 0 && held.length > 1) {
      throw new Refusal('TargetRequired', `Several workloads are held, so name one. ${listChoices(held.map(nameOf))}`);
    }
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
    if (held.record) for (const { deployment } of stuck) await converge(session, held, deployment, regrowingWrites);
    await held.record?.delete(held.lock.fence);
    for (const { deployment } of stuck)
      await converge(session, held, deployment, (...seen) => freeingWrites(...seen, id));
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

/** Makes the writes that `decide` asks for until it is content. The runner cannot: it needs the record. */
async function converge(
  { client, namespace }: Session,
  { lock, settings }: Held,
  { metadata, spec }: Deployment,
  decide: (deployment: Deployment, snapshot: Snapshot) => Write[] | undefined,
): Promise<void> {
  const mirror = new Mirror(client, [
    { kind: 'Deployment', namespace, name: metadata.name },
    { kind: 'ReplicaSet', namespace, labels: spec.selector },
    { kind: 'Pod', namespace, labels: spec.selector },
    { kind: 'Service', namespace },
  ]);
  const deadline = AbortSignal.timeout(settings.timeout);
  try {
    await mirror.start();
    for (;;) {
      if (deadline.aborted) throw new Refusal('Timeout', `deployment/${metadata.name} did not settle within --timeout`);
      const snapshot = mirror.snapshot();
      const [deployment] = snapshot.Deployment ?? [];
      const writes = deployment && decide(deployment, snapshot);
      if (!writes) return;
      await Promise.all(writes.map((write) => perform(write, client, mirror, { fence: lock.fence })));
      await mirror.changed(settings.timeout, deadline);
    }
  } finally {
    mirror.close();
  }
}
