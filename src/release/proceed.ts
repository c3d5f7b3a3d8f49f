import { titleOf, type Workload } from '../kube/objects.js';
import { Refusal } from '../refusal.js';
import { lastReleaseOf } from '../workloads/annotations.js';
import { command, commandFor } from './commands.js';
import { drive } from './drive.js';
import { checkGatesGiven, inheritGates } from './gates/gating.js';
import { holding, isLocked, type Order, requireSubjects, settingsOf } from './holding.js';
import { lostHolds } from './lost-record.js';
import type { ReleaseRecord } from './record.js';
import { type Result, result } from './result.js';
import { checkRights, demandOf } from './rights.js';
import type { Session } from './session.js';
import { isGoingBack } from './state.js';
import { describeWorkloads } from './status.js';
import { checkId, listWorkloads, type Survey, survey, targetRequired } from './survey.js';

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
      throw notPromotable(session, record);
  };
  const idle = async (found: Survey): Promise<Result> => {
    await refuseLostRecord(session, found.workloads);
    return verb === 'promote' ? alreadyPromoted(session, order, found) : nothingUnderWay(session, found);
  };
  const first = await survey(session, order.target, order.id);
  if (first.record) {
    check(first.record);
    checkGatesGiven(order, first.record, session);
    const { state, namespace } = first.record;
    await checkRights(
      session,
      namespace,
      first.record.addresses('workloads').map((each) => demandOf(each, state.plan)),
    );
  } else if (!(await isLocked(session, first))) return idle(first);

  return holding(session, order, first, async (held) => {
    const { lock, record } = held;
    if (!record) return idle(held);
    check(record);
    const subjects = requireSubjects(session, record, held);
    return drive(session, {
      lock,
      record,
      subjects,
      gating: await inheritGates(session, order, record, subjects),
      pausesToPass: verb === 'promote' ? 1 : 0,
    });
  });
}

function notPromotable(session: Session, record: ReleaseRecord): Refusal {
  const { id, failure } = record.state;
  const what = failure ? `has failed (${failure.message})` : 'is being aborted';
  return new Refusal('NotPromotable', `Release ${id} ${what}, so it cannot go on.`, [
    command('abort', record, session),
  ]);
}

async function refuseLostRecord(session: Session, workloads: Workload[]): Promise<void> {
  const [lost] = await lostHolds(session, workloads);
  if (!lost) return;
  const message = `The record of release ${lost.hold.id} is gone, so it can only be aborted.`;
  throw new Refusal('RecordLost', message, [commandFor('abort', lost.workload, session)]);
}

export async function nothingUnderWay(session: Session, { workloads }: Survey): Promise<Result> {
  const where =
    workloads.length > 0 ? `for ${workloads.map(titleOf).join(', ')}` : `in namespace "${session.namespace}"`;
  return result('unchanged', 'NothingUnderWay', `No release is under way ${where}.`, {
    workloads: await describeWorkloads(session, { workloads }),
  });
}

/** A retried job finds its release ended. Only the workloads' annotations know how. */
async function alreadyPromoted(session: Session, { id }: Order, found: Survey): Promise<Result> {
  const isNamed = found.workloads.length > 0;
  const all = isNamed ? found.workloads : await listWorkloads(session);
  const endings = all
    .flatMap((each) => lastReleaseOf(each) ?? [])
    .sort((a, b) => (a.startedAt ?? '').localeCompare(b.startedAt ?? ''));
  const asked = endings.find((each) => each.id === id);
  if (!isNamed && !asked && (id !== undefined || new Set(endings.map((each) => each.id)).size !== 1))
    throw await targetRequired(session);
  const last = asked ?? endings.at(-1);
  const released = isNamed ? all : all.filter((each) => lastReleaseOf(each)?.id === last?.id);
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
  const workloads = await describeWorkloads(session, { workloads: released });
  return result('unchanged', 'AlreadyPromoted', `Release ${last.id} was promoted already.`, { id: last.id, workloads });
}
