import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import type { Result } from '../model/result.js';
import { describeStep } from '../model/steps.js';
import type { CommandArgs } from '../planner/args.js';
import { checkId, resolveTarget } from '../planner/target.js';
import { Refusal } from '../refusal.js';
import type { ReleaseRecord } from '../store/record.js';
import { pausing, resting } from '../store/state.js';
import { asking, type Question } from './asking.js';
import { whereItIs } from './follow.js';
import { isLocked } from './holding.js';
import { whoAmI } from './identity.js';
import { asAnotherRunsResult, nothingUnderWay } from './promote.js';

/** Holds a running release at its step. One that is moving traffic first reaches that step's share. */
export async function pause(session: Session, args: CommandArgs): Promise<Result> {
  const first = await resolveTarget(session, args.target, args.id);
  const nothingToPause = async (): Promise<never> => {
    throw new Refusal('NothingUnderWay', (await nothingUnderWay(session, first)).message);
  };
  const suits = (record: ReleaseRecord): boolean => {
    checkId(record, args.id);
    checkPausable(session, record);
    return true;
  };
  if (first.record) suits(first.record);
  else if (!(await isLocked(session, first))) return nothingToPause();
  if (first.record?.state.phase === 'paused')
    return { ...(await whereItIs(session, first.record)), outcome: 'unchanged' };

  const question: Question = {
    verb: 'pause',
    suits,
    isAnswered: ({ phase }) => phase === 'paused',
    answer(outcome): Result {
      if (outcome.outcome !== 'succeeded') return asAnotherRunsResult(outcome);
      throw new Refusal(
        'NotPausable',
        `Release ${outcome.id} has succeeded meanwhile. To go back, use \`rollout undo\`.`,
      );
    },
  };
  return asking(session, args, first, question, async ({ record, lock }) => {
    if (!record) return nothingToPause();
    suits(record);
    const { state } = record;
    if (state.phase === 'paused') return whereItIs(session, record);
    if (state.plan[state.place]?.kind !== 'verify') {
      const next = ['resume', 'abort'].map((verb) => command(verb, record, session));
      throw new Refusal('NotPausable', `The run of release ${state.id} has died in the middle of a step.`, next);
    }
    pausing(state, await whoAmI(session));
    resting(state);
    Object.assign(state, { isIdle: undefined, countdown: undefined });
    await record.save(lock.fence);
    return whereItIs(session, record);
  });
}

function checkPausable(session: Session, record: ReleaseRecord): void {
  const { id, phase, plan, place } = record.state;
  const step = plan[place];
  const refuse = (what: string, verb: string): never => {
    throw new Refusal('NotPausable', `Release ${id} ${what}, so it cannot be paused.`, [
      command(verb, record, session),
    ]);
  };
  if (!['new', 'running', 'paused'].includes(phase))
    refuse(
      phase === 'pruning' ? 'has succeeded' : phase === 'halted' ? 'has failed' : 'is being rolled back',
      'status',
    );
  if (step?.kind === 'replace' || step?.kind === 'commit')
    refuse(`is at a step that does not stop half-way (${describeStep(step)})`, 'abort');
}
