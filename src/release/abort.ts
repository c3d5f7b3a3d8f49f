import { targetFor } from '../manifests/target.js';
import { listChoices, Refusal } from '../refusal.js';
import { drive } from './drive.js';
import { type Held, holding, isLocked, type Order } from './holding.js';
import { free, lostHolds } from './lost-record.js';
import { nothingUnderWay } from './proceed.js';
import type { Result } from './result.js';
import type { Session } from './session.js';
import { checkId, listWorkloads, survey } from './survey.js';

/** Undoes the release under way, from wherever it is. */
export async function abort(session: Session, order: Order): Promise<Result> {
  let first = await survey(session, order.target, order.id);
  if (first.record) checkId(first.record, order.id);
  else {
    const isNamed = first.workloads.length > 0;
    const lost = await lostHolds(session, isNamed ? first.workloads : await listWorkloads(session));
    if (lost.length === 0 && !(await isLocked(session, first))) return nothingUnderWay(session, first);
    const workloads = lost.map(({ workload }) => workload);
    if (!isNamed && new Set(lost.map(({ hold }) => hold.id)).size > 1)
      throw new Refusal(
        'TargetRequired',
        `Several workloads are held, so name one. ${listChoices(workloads.map(targetFor))}`,
      );
    if (!isNamed) first = { target: { objects: workloads }, workloads, named: [] };
  }
  return holding(session, order, first, (held) => {
    if (held.record) checkId(held.record, order.id);
    return abortHeld(session, held, order.id);
  });
}

export async function abortHeld(session: Session, held: Held, id?: string): Promise<Result> {
  const { lock, record, contents } = held;
  if (!record || !contents) return (await free(session, held, id)) ?? nothingUnderWay(session, held);
  record.state.phase = 'aborting';
  return drive(session, { lock, record, subjects: contents.subjects });
}
