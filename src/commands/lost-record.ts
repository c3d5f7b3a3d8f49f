import { ClusterReader } from '../apply/cluster-reader.js';
import { unusedCopies } from '../apply/config-copies.js';
import { writesPlainObjects } from '../engine/entries.js';
import type { Session } from '../engine/session.js';
import { commandFor } from '../engine/suggestions.js';
import type { Snapshot } from '../kube/cache.js';
import { converge } from '../kube/converge.js';
import { ignoring, messageOf } from '../kube/errors.js';
import type { Workload } from '../kube/kinds.js';
import { RELEASE_LABEL } from '../kube/marks.js';
import { byNamespace, titleOf } from '../kube/objects.js';
import { fingerprint } from '../kube/pod-template.js';
import { remove, send, type Write } from '../kube/writes.js';
import { type Result, reasonFor, result } from '../model/result.js';
import { involved } from '../planner/target.js';
import { drivers } from '../reconcilers/registry.js';
import type { Hold } from '../reconcilers/workload/annotations.js';
import { Refusal } from '../refusal.js';
import type { Held } from './holding.js';

type Decide = (workload: Workload, snapshot: Snapshot) => Write[] | undefined;

/** Without a record, all that is known of a release is in the annotations that it left. */
export async function lostHolds(
  { client }: Session,
  workloads: Workload[],
  reader = new ClusterReader(client),
): Promise<{ workload: Workload; hold: Hold }[]> {
  const found = byNamespace(workloads).map(async ([namespace, group]) => {
    const [services, candidates = []] = await Promise.all([
      reader.services(namespace),
      client.list('ReplicaSet', namespace, { labelSelector: RELEASE_LABEL }).catch(ignoring(403)),
    ]);
    return group.flatMap((workload) => {
      const hold = drivers[workload.kind].rescue.hold(workload, services, candidates);
      return hold ? [{ workload, hold }] : [];
    });
  });
  return (await Promise.all(found)).flat();
}

/** Returns nothing if nothing is held. */
export async function free(session: Session, held: Held, asked: string | undefined): Promise<Result | undefined> {
  const stuck = await lostHolds(session, await involved(session, held));
  const id = stuck[0]?.hold.id ?? held.record?.state.id;
  if (id === undefined) return undefined;
  if (asked !== undefined && asked !== id)
    throw new Refusal('WrongRelease', `The release under way is ${id}, not ${asked}.`);
  try {
    for (const lost of stuck) {
      const withdrawal = drivers[lost.workload.kind].rescue.withdrawal?.(lost.hold, held.settings);
      if (withdrawal)
        await rescueOne(session, held, lost, (...seen) => withdrawal.reconcile(...seen, performance.now()));
    }
    await held.record?.delete(held.lock.fence);
    for (const lost of stuck)
      await rescueOne(session, held, lost, (...seen) => drivers[lost.workload.kind].rescue.free(...seen, id));
    for (const namespace of new Set(stuck.map(({ workload }) => workload.metadata.namespace)))
      for (const copy of await unusedCopies(session.client, namespace, ''))
        await send(remove(copy), session.client, { fence: held.lock.fence });
  } catch (error) {
    const next = stuck.map(({ workload }) => commandFor('abort', workload, session));
    return result('failed', reasonFor(error), `${messageOf(error)}. To try again, run \`${next[0]}\`.`, { id, next });
  }
  const changed = stuck
    .filter(({ workload, hold }) => hold.template === fingerprint(workload.spec.template))
    .map(({ workload }) => titleOf(workload));
  const written = held.record ? writesPlainObjects(held.record) : stuck.some(({ hold }) => hold.writesObjects);
  const lines = [
    `The record of release ${id} was gone. Its Services are unpinned, and its workloads have their own settings again.`,
    ...changed.map(
      (title) => `${title} keeps the template that the release last wrote: the earlier one was in the record.`,
    ),
    ...(written ? ['The other objects stay as the release wrote them: their earlier state was in the record.'] : []),
  ];
  const next = changed.map((title) => `kubectl rollout history ${title}`);
  return result('aborted', 'Freed', lines.join('\n'), { id, restored: changed.length === 0 && !written, next });
}

function rescueOne(
  { client }: Session,
  { lock, settings }: Held,
  lost: { workload: Workload; hold: Hold },
  decide: Decide,
): Promise<void> {
  const { workload, hold } = lost;
  const { rescue } = drivers[workload.kind];
  return converge(client, {
    watchSpecs: rescue.watchSpecs(workload, hold),
    decide: (snapshot) => {
      const current = snapshot[workload.kind]?.find(({ metadata }) => metadata.uid === workload.metadata.uid);
      lost.workload = current ?? workload;
      return current && decide(current, snapshot);
    },
    timeoutMs: settings.timeout,
    stuck: `${titleOf(workload)} did not settle`,
    fence: lock.fence,
  });
}
