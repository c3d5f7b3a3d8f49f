import { messageOf } from '../kube/errors.js';
import { nameOf } from '../kube/objects.js';
import { usesCandidate } from '../plan/steps.js';
import { Refusal } from '../refusal.js';
import { initialMemory } from '../workloads/deployment/member.js';
import { fingerprint, revisionOf } from '../workloads/deployment/revisions.js';
import { abortHeld } from './abort.js';
import { command } from './conclusion.js';
import { drive } from './drive.js';
import { checkRights, type Held, holding, requireSubjects, settingsOf } from './holding.js';
import { alreadyThere, dryRun } from './previews.js';
import { consider, type Proposal, planOf, propose, type ReleaseOrder, withFallback } from './proposal.js';
import { FORMAT, ReleaseRecord } from './record.js';
import { type Result, reasonFor } from './result.js';
import type { Session } from './session.js';
import { isLocked, retarget, type Survey, survey, targetRequired } from './survey.js';

/** Refusals that another run at work would explain. Then the answer is "locked", or to wait for it. */
const MAYBE_ANOTHER_RUN = ['ReleaseUnderWay', 'RecordLost', 'ServicePinned', 'Paused'];

/** Starts a release, or goes on with the same one if it is under way. */
export async function release(session: Session, order: ReleaseOrder): Promise<Result> {
  const rights = checkRights(session, usesCandidate(planOf(order)));
  // Whichever fails, the full list of missing rights is the more useful answer.
  const [first] = await Promise.all([survey(session, order.target, order.id).finally(() => rights), rights]);
  if (first.deployments.length === 0) throw await targetRequired(session);

  // Bad input must change nothing, not even a Lease, so all that can be checked before the lock is.
  const early = await consider(session, order, first).catch(async (error: unknown) => {
    const mayPass = error instanceof Refusal && MAYBE_ANOTHER_RUN.includes(error.reason) && !order.dryRun;
    if (mayPass && (await isLocked(session, first))) return undefined;
    throw error;
  });
  const isThere = early?.members.length === 0 && !first.record;
  if (isThere && (order.dryRun || !(await isLocked(session, first)))) return alreadyThere(early);
  if (order.dryRun) return rehearse(order, first, early);

  return holding(session, order, first, async (held) => {
    const isStillTrue = early && !isThere && !first.record && !held.record && versionsOf(first) === versionsOf(held);
    const proposal = isStillTrue ? early : await consider(session, order, held);
    if (held.record && !proposal) return goOn(session, order, held, held.record);
    if (proposal && !held.record) return begin(session, order, held, proposal);
    return replaceHeld(session, order, held);
  });
}

function versionsOf({ deployments }: Survey): string {
  return deployments.map(({ metadata }) => `${metadata.uid} ${metadata.generation}`).join();
}

async function replaceHeld(session: Session, order: ReleaseOrder, held: Held): Promise<Result> {
  const aborted = await abortHeld(session, held);
  if (!aborted.restored || session.signal.aborted) return aborted;
  session.emit({ type: 'notice', level: 'info', text: `release ${aborted.id} is aborted` });
  try {
    const { deployments } = await survey(session, retarget(order.target, held));
    return await begin(session, order, held, await propose(session, order, deployments, false));
  } catch (error) {
    // "Refused" would promise that nothing has changed.
    const message = `Release ${aborted.id} is aborted, but the new one cannot start: ${messageOf(error)}`;
    return { ...aborted, outcome: 'failed', reason: reasonFor(error), message };
  }
}

async function rehearse(order: ReleaseOrder, { record }: Survey, proposal: Proposal | undefined): Promise<Result> {
  if (proposal) return dryRun(proposal, record && `Release ${record.state.id} would be aborted first.`);
  const subjects = (await record?.loadSubjects()) ?? [];
  const members = subjects.map((subject) => ({ subject, images: {}, services: [], state: 'changed' as const }));
  return dryRun(
    { plan: withFallback(planOf(order), subjects), members, warnings: [] },
    `Release ${record?.state.id} would go on.`,
  );
}

async function begin(session: Session, order: ReleaseOrder, { lock }: Held, proposal: Proposal): Promise<Result> {
  const { key, plan, members, warnings } = proposal;
  if (members.length === 0) return alreadyThere(proposal);
  session.signal.throwIfAborted();
  for (const warning of warnings) session.emit({ type: 'notice', level: 'warning', ...warning });
  const subjects = members.map(({ subject }) => subject);
  const now = new Date().toISOString();
  const entries = members.map(({ subject, images }) => ({
    kind: subject.before.kind,
    name: nameOf(subject.before),
    images,
    fingerprint: fingerprint(subject.template),
    candidate: subject.candidate?.name,
    previousRevision: revisionOf(subject.before),
    memory: initialMemory(subject),
  }));
  const record = await ReleaseRecord.create(
    session.client,
    {
      format: FORMAT,
      id: order.id ?? key,
      key,
      strategy: order.strategy.name,
      startedAt: now,
      updatedAt: now,
      settings: settingsOf(order),
      plan,
      place: 0,
      phase: 'new',
      members: entries,
    },
    subjects,
    lock.fence,
  );
  const ended = await drive(session, { lock, record, subjects });
  const wasThere = ended.outcome === 'succeeded' && members.every(({ state }) => state === 'unsettled');
  return wasThere ? { ...ended, outcome: 'unchanged', reason: 'AlreadyReleased' } : ended;
}

/** The same change with other options, such as a new weight, gets a new plan: its steps are states, not actions. */
async function goOn(session: Session, order: ReleaseOrder, held: Held, record: ReleaseRecord): Promise<Result> {
  const { lock } = held;
  const { state } = record;
  const subjects = requireSubjects(held);
  const plan = withFallback(planOf(order), subjects);
  const isSamePlan = JSON.stringify(plan) === JSON.stringify(state.plan);
  const wasPaused = state.phase === 'paused';
  const lastShift = plan.findLastIndex(({ kind }, index) => kind === 'shift' && index < state.place);
  // The replicas may have changed during the pause, and the share with them.
  if (isSamePlan && wasPaused && lastShift >= 0) state.place = lastShift;
  if (!isSamePlan) {
    const isCommitting = state.plan[state.place]?.kind === 'commit';
    if (isCommitting || usesCandidate(plan) !== usesCandidate(state.plan)) {
      throw new Refusal('ReleaseUnderWay', `Release ${state.id} is too far along to take other options.`, [
        command('resume', state),
        command('abort', state),
      ]);
    }
    // Staging again would take the traffic back from a version that has it.
    const hasShifted = state.plan.slice(0, state.place + 1).some(({ kind }) => kind === 'shift');
    const firstShift = plan.findIndex(({ kind }) => kind === 'shift');
    state.plan = plan;
    state.place = hasShifted ? Math.max(0, firstShift) : 0;
  }
  const ended = await drive(session, { lock, record, subjects });
  return isSamePlan && wasPaused && ended.outcome === 'paused' ? { ...ended, outcome: 'unchanged' } : ended;
}
