import { drive } from '../engine/drive.js';
import type { Session } from '../engine/session.js';
import { command, commandFor } from '../engine/suggestions.js';
import type { Workload } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { targetFor } from '../manifests/target.js';
import type { Result } from '../model/result.js';
import type { CommandArgs } from '../planner/args.js';
import { checkId, listWorkloads, type ResolvedTarget, resolveTarget } from '../planner/target.js';
import { lastReleaseOf, releaseBehind } from '../reconcilers/workload/annotations.js';
import { listChoices, Refusal } from '../refusal.js';
import { watchersOn } from '../store/notes.js';
import { releasesOfApp } from './app-history.js';
import { asking, type Question } from './asking.js';
import { type Held, isLocked } from './holding.js';
import { whoAmI } from './identity.js';
import { free, lostHolds } from './lost-record.js';
import { nothingUnderWay } from './promote.js';

/** Undoes the release under way, from wherever it is. */
export async function abort(session: Session, args: CommandArgs): Promise<Result> {
  let first = await resolveTarget(session, args.target, args.id);
  if (first.record) checkId(first.record, args.id);
  else {
    if (args.target.app !== undefined && first.workloads.length === 0) await releasesOfApp(session, args.target.app);
    const isNamed = first.workloads.length > 0 || args.target.app !== undefined;
    const lost = await lostHolds(session, isNamed ? first.workloads : await listWorkloads(session));
    if (lost.length === 0 && !(await isLocked(session, first))) return nothingToAbort(session, first, args.id);
    const workloads = lost.map(({ workload }) => workload);
    if (!isNamed && new Set(lost.map(({ hold }) => hold.id)).size > 1)
      throw new Refusal(
        'TargetRequired',
        `Several workloads are held, so name one. ${listChoices(workloads.map(targetFor))}`,
      );
    if (!isNamed) first = { target: { objects: workloads }, workloads, named: [] };
  }
  const question: Question = {
    verb: 'abort',
    suits(record): boolean {
      checkId(record, args.id);
      return true;
    },
    async answer(ended): Promise<Result> {
      if (ended.outcome === 'succeeded')
        return nothingToAbort(session, await resolveTarget(session, first.target), ended.id ?? undefined);
      return ended.restored ? { ...ended, outcome: 'aborted', reason: 'Aborted' } : ended;
    },
  };
  return asking(session, args, first, question, (held) => {
    if (held.record) checkId(held.record, args.id);
    return abortHeld(session, held, args.id);
  });
}

export async function abortHeld(session: Session, held: Held, id?: string): Promise<Result> {
  const { lock, record, contents } = held;
  if (!record || !contents) return (await free(session, held, id)) ?? nothingToAbort(session, held, id);
  if (record.state.phase === 'pruning') {
    const resume = command('resume', record, session);
    const message = `Release ${record.state.id} has succeeded and has begun to prune, so it cannot be aborted. Finish it with \`${resume}\`, and then go back with \`rollout undo\`.`;
    throw new Refusal('AlreadyCommitted', message, [resume]);
  }
  record.state.phase = 'aborting';
  const by = watchersOn(record.stored).length > 0 && (await whoAmI(session));
  record.state.abortedFor = by ? { reason: 'Aborted', message: `${by} aborted the release` } : undefined;
  return drive(session, { lock, record, specs: contents.specs });
}

/** A pipeline that aborts a release believes it gone, so it must be told when that release has succeeded instead. */
async function nothingToAbort(session: Session, found: ResolvedTarget, id: string | undefined): Promise<Result> {
  const idle = await nothingUnderWay(session, found);
  if (id === undefined) return idle;
  const hasSucceeded = (workload: Workload): boolean => {
    const last = lastReleaseOf(workload);
    if (releaseBehind(workload)?.id === id) return true;
    return last?.id === id && last.outcome === 'succeeded';
  };
  const live = (found.workloads.length > 0 ? found.workloads : await listWorkloads(session)).filter(hasSucceeded);
  if (live.length === 0) return idle;
  const where = live.map(titleOf).join(', ');
  const text = `Release ${id} has succeeded, so its version stays live in ${where}. To go back, use \`rollout undo\`.`;
  session.emit({ type: 'notice', level: 'warning', text });
  const next = live.map((workload) => commandFor('undo', workload, session));
  return { ...idle, message: `${idle.message}\n${text}`, next };
}
