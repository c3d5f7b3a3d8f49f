import { type Deployment, nameOf, titleOf } from '../kube/objects.js';
import { usesCandidate } from '../plan/steps.js';
import { Refusal } from '../refusal.js';
import { lastReleaseOf } from '../workloads/deployment/annotations.js';
import { lostHold } from '../workloads/deployment/free.js';
import { command } from './conclusion.js';
import { drive } from './drive.js';
import { checkRights, holding, type Order, requireSubjects, settingsOf } from './holding.js';
import { isGoingBack, type ReleaseRecord } from './record.js';
import { type Result, result } from './result.js';
import type { Session } from './session.js';
import { describeWorkloads } from './status.js';
import { checkId, isLocked, type Survey, survey, targetRequired } from './survey.js';

/** Goes on past the pause. */
export function promote(session: Session, order: Order): Promise<Result> {
  return proceed(session, order, 'promote');
}

/** Goes on in the direction that a killed run was taking. It never passes a pause. */
export function resume(session: Session, order: Order): Promise<Result> {
  return proceed(session, order, 'resume');
}

async function proceed(session: Session, order: Order, verb: 'promote' | 'resume'): Promise<Result> {
  settingsOf(order);
  const check = (record: ReleaseRecord): void => {
    checkId(record, order.id);
    if (record.state.phase === 'halted' || (verb === 'promote' && isGoingBack(record.state)))
      throw notPromotable(record);
  };
  const idle = async (found: Survey): Promise<Result> => {
    await refuseLostRecord(session, found.deployments);
    return verb === 'promote' ? alreadyPromoted(session, order, found) : nothingUnderWay(session, found);
  };
  const first = await survey(session, order.target, order.id);
  if (first.record) {
    check(first.record);
    await checkRights(session, usesCandidate(first.record.state.plan));
  } else if (!(await isLocked(session, first))) return idle(first);

  return holding(session, order, first, async (held) => {
    const { lock, record } = held;
    if (!record) return idle(held);
    check(record);
    return drive(session, { lock, record, subjects: requireSubjects(held), pausesToPass: verb === 'promote' ? 1 : 0 });
  });
}

function notPromotable({ state }: ReleaseRecord): Refusal {
  const what = state.failure ? `has failed (${state.failure.message})` : 'is being aborted';
  return new Refusal('NotPromotable', `Release ${state.id} ${what}, so it cannot go on.`, [command('abort', state)]);
}

async function refuseLostRecord({ client, namespace }: Session, deployments: Deployment[]): Promise<void> {
  const services = deployments.length > 0 ? await client.list('Service', namespace) : [];
  for (const deployment of deployments) {
    const hold = lostHold(deployment, services);
    if (hold)
      throw new Refusal('RecordLost', `The record of release ${hold.id} is gone, so it can only be aborted.`, [
        `rollout abort ${nameOf(deployment)}`,
      ]);
  }
}

export async function nothingUnderWay(session: Session, { deployments }: Survey): Promise<Result> {
  const where =
    deployments.length > 0 ? `for ${deployments.map(titleOf).join(', ')}` : `in namespace "${session.namespace}"`;
  return result('unchanged', 'NothingUnderWay', `No release is under way ${where}.`, {
    workloads: await describeWorkloads(session, { deployments }),
  });
}

/** A retried job finds its release ended. Only the workload's annotation knows how. */
async function alreadyPromoted(session: Session, { id }: Order, found: Survey): Promise<Result> {
  const isNamed = found.deployments.length > 0;
  const all = isNamed ? found.deployments : await session.client.list('Deployment', session.namespace);
  const released = all.filter(
    (each) => lastReleaseOf(each) && (isNamed || id === undefined || lastReleaseOf(each)?.id === id),
  );
  const endings = released.flatMap((each) => lastReleaseOf(each) ?? []);
  if (!isNamed && new Set(endings.map((each) => each.id)).size !== 1) throw await targetRequired(session);
  const last =
    endings.find((each) => each.id === id) ?? endings.find(({ outcome }) => outcome !== 'succeeded') ?? endings[0];
  if (!last)
    throw new Refusal(
      'NothingUnderWay',
      `No release is under way for ${all.map(titleOf).join(', ')}, so there is nothing to promote.`,
    );
  if (id !== undefined && id !== last.id)
    throw new Refusal('WrongRelease', `Release ${id} is not under way, and the last one was ${last.id}.`);
  if (last.outcome !== 'succeeded') {
    throw new Refusal(
      'NotPromotable',
      `Release ${last.id} ${last.outcome === 'failed' ? 'failed' : 'was aborted'}, so it cannot be promoted.`,
    );
  }
  const workloads = await describeWorkloads(session, { deployments: released });
  return result('unchanged', 'AlreadyPromoted', `Release ${last.id} was promoted already.`, { id: last.id, workloads });
}
