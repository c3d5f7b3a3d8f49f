import { unusedCopies } from '../application/copies.js';
import { groupBy } from '../group-by.js';
import { ignoring, messageOf } from '../kube/errors.js';
import { RELEASE_LABEL } from '../kube/marks.js';
import type { Snapshot } from '../kube/mirror.js';
import { titleOf, type Workload } from '../kube/objects.js';
import type { Write } from '../kube/writes.js';
import { Refusal } from '../refusal.js';
import type { Hold } from '../workloads/annotations.js';
import { drivers } from '../workloads/drivers.js';
import { Surroundings } from '../workloads/surroundings.js';
import { fingerprint } from '../workloads/template.js';
import { commandFor } from './commands.js';
import { converge } from './converge.js';
import type { Held } from './holding.js';
import { writesPlainObjects } from './members.js';
import { type Result, reasonFor, result } from './result.js';
import type { Session } from './session.js';
import { involved } from './survey.js';

type Decide = (workload: Workload, snapshot: Snapshot) => Write[] | undefined;

/** Without a record, all that is known of a release is in the annotations that it left. */
export async function lostHolds(
  { client }: Session,
  workloads: Workload[],
  around = new Surroundings(client),
): Promise<{ workload: Workload; hold: Hold }[]> {
  const found = groupBy(workloads, ({ metadata }) => metadata.namespace).map(async (group) => {
    const { namespace } = group[0].metadata;
    const [services, candidates = []] = await Promise.all([
      around.services(namespace),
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
      if (withdrawal) await rescueOne(session, held, lost, (...seen) => withdrawal.next(...seen, performance.now()));
    }
    await held.record?.delete(held.lock.fence);
    for (const lost of stuck)
      await rescueOne(session, held, lost, (...seen) => drivers[lost.workload.kind].rescue.free(...seen, id));
    for (const namespace of new Set(stuck.map(({ workload }) => workload.metadata.namespace)))
      for (const copy of await unusedCopies(session.client, namespace, ''))
        await session.client.delete(copy, { fence: held.lock.fence });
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
    interests: rescue.interests(workload, hold),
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
