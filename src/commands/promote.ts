import { drive } from '../engine/drive.js';
import type { Session } from '../engine/session.js';
import { command, commandFor } from '../engine/suggestions.js';
import type { Workload } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import type { Ending } from '../model/reconciler.js';
import { type Result, result } from '../model/result.js';
import { type CommandArgs, settingsOf } from '../planner/args.js';
import { checkGatesGiven, checkGuardKeepsGates, inheritGates } from '../planner/gating.js';
import { checkPermissions, demandOf } from '../planner/permissions.js';
import { checkId, listWorkloads, type ResolvedTarget, resolveTarget, targetRequired } from '../planner/target.js';
import { lastReleaseOf } from '../reconcilers/workload/annotations.js';
import { Refusal } from '../refusal.js';
import { HEARTBEAT_MS, requestOn, watchersOn } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import { RecordFeed } from '../store/record-feed.js';
import { isGoingBack, promoting, type ReleaseState } from '../store/state.js';
import { releasesOfApp } from './app-history.js';
import { asking, type Question } from './asking.js';
import { whereItIs } from './follow.js';
import { type Held, holding, isLocked, requireSpecs } from './holding.js';
import { lostHolds } from './lost-record.js';
import { describeWorkloads } from './status.js';

/** `promote` goes on past one pause. `resume` goes on in the direction that a killed run was taking, and passes none. */
export async function proceed(session: Session, args: CommandArgs, verb: 'promote' | 'resume'): Promise<Result> {
  const { waitForLock } = settingsOf(args);
  const now = verb === 'promote' && args.options.now === true;
  const detaches = verb === 'promote' && args.options.detach === true;
  const isForGuard = (record: ReleaseRecord): boolean =>
    verb === 'promote' && waitForLock === 0 && hasLiveGuard(record);
  const check = (record: ReleaseRecord): void => {
    checkId(record, args.id);
    if (record.state.phase === 'halted' || (verb === 'promote' && isGoingBack(record.state)))
      throw notPromotable(session, record);
  };
  const idle = async (found: ResolvedTarget): Promise<Result> => {
    await refuseLostRecord(session, found.workloads);
    const last = args.target.app === undefined ? undefined : (await releasesOfApp(session, args.target.app)).at(-1);
    // A release of one of its workloads alone, such as a restart, is not in the app's history.
    const isLater = (each: Workload): boolean => (lastReleaseOf(each)?.startedAt ?? '') > (last?.createdAt ?? '');
    if (verb === 'promote' && last?.id && last.outcome && !found.workloads.some(isLater))
      return promotedBefore(session, args.id, { id: last.id, outcome: last.outcome }, found.workloads);
    return verb === 'promote' ? alreadyPromoted(session, args, found) : nothingUnderWay(session, found);
  };
  const first = await resolveTarget(session, args.target, args.id);
  if (first.record) {
    check(first.record);
    checkGuardKeepsGates(args, first.record, session);
    if (detaches && !isForGuard(first.record)) {
      const why = waitForLock > 0 ? '--wait-for-lock asks no guard' : `No guard has release ${first.record.state.id}`;
      throw new Refusal('InvalidOption', `${why}, so promote it without --detach.`);
    }
    // A run that is asked has what the gates need.
    if (!isRunToBeAsked(first.record.state, now) && !isForGuard(first.record))
      checkGatesGiven(args, first.record, session);
    await checkMayDrive(session, first.record);
  } else if (!(await isLocked(session, first))) return idle(first);

  const work = async (held: Held): Promise<Result> => {
    const { lock, record } = held;
    if (!record) return idle(held);
    check(record);
    if (verb === 'promote') checkNotHeldByWatcher(session, record);
    // Two people who approve one pause at once have not approved the next.
    const [seen, { phase, place }] = [first.record?.state, record.state];
    if (waitForLock === 0 && seen?.phase === 'paused' && phase === 'paused' && place !== seen.place)
      return whereItIs(session, record);
    const specs = requireSpecs(session, record, held);
    const gating = await inheritGates(session, args, record, specs);
    if (verb === 'resume') return drive(session, { lock, record, specs, gating, endsAtAnyPause: true });
    const { state, stored } = record;
    // What was asked of an earlier run is overtaken by this command.
    state.answered = { pause: requestOn(stored, 'pause')?.id, promote: requestOn(stored, 'promote')?.id };
    const endsOnlyWait = now && isWaiting(state);
    const pauses = promoting(state);
    return drive(session, { lock, record, specs, gating, isHurried: now, pausesToPass: endsOnlyWait ? 0 : pauses });
  };
  if (verb === 'resume') return holding(session, args, first, work);
  if (first.record && waitForLock > 0) await queueBehindWatcher(session, first.record, waitForLock);
  const question: Question = {
    ...{ verb, now },
    suits(record): boolean {
      check(record);
      return isRunToBeAsked(record.state, now) || (isForGuard(record) && record.state.phase === 'paused');
    },
    suitsWatcher: (record) =>
      (now && isWaiting(record.state)) || (isForGuard(record) && record.state.phase === 'paused'),
    isAnswered: (state, asked) =>
      asked.phase === 'paused'
        ? (state.phase === 'paused' && state.pausedAt?.time !== asked.pausedAt?.time) ||
          (detaches && isWaiting(state) && state.isIdle === true)
        : state.phase === 'paused' || (state.phase === 'running' && state.place !== asked.place && !isEnding(state)),
    answer: asAnotherRunsResult,
  };
  return asking(session, args, first, question, work);
}

function hasLiveGuard({ state, stored }: ReleaseRecord): boolean {
  return watchersOn(stored).some(({ name }) => name === `job/${state.guard?.job?.name}`);
}

function isWaiting({ phase, plan, place }: ReleaseState): boolean {
  return phase === 'running' && plan[place]?.kind === 'verify';
}

/** Its end or its next pause is moments away, and is the better answer. */
function isEnding({ plan, place }: ReleaseState): boolean {
  return plan[place]?.kind === 'commit' || plan[place]?.kind === 'pause';
}

/** A run stays with a release that someone has paused, and with one that it is verifying. */
function isRunToBeAsked(state: ReleaseState, now: boolean): boolean {
  return (state.phase === 'paused' && state.pausedBy !== undefined) || (now && isWaiting(state));
}

/** A watcher holds no lock during a hold, and is at work all the same. */
function checkNotHeldByWatcher(session: Session, record: ReleaseRecord): void {
  const [watcher] = watchersOn(record.stored);
  if (!watcher || !record.state.isIdle || !isWaiting(record.state)) return;
  const message = `Release ${record.state.id} is not paused: ${watcher.name} is taking its steps. --now ends the present wait.`;
  throw new Refusal('Locked', message, [`${command('promote', record, session)} --now`]);
}

async function queueBehindWatcher(session: Session, record: ReleaseRecord, forMs: number): Promise<void> {
  const isAtWork = ({ state, stored }: ReleaseRecord): boolean =>
    state.phase === 'running' && watchersOn(stored).length > 0;
  if (!isAtWork(record)) return;
  session.emit({ type: 'notice', level: 'info', text: `release ${record.state.id} is not paused yet; waiting for it` });
  const end = performance.now() + forMs;
  using feed = new RecordFeed(session.client, record);
  await feed.start();
  while (!feed.isGone && isAtWork(feed.record) && performance.now() < end)
    await feed.changed(Math.min(HEARTBEAT_MS, end - performance.now()), session.signal);
}

/** To a command that did not ask for it, an abort is a failure. */
export function asAnotherRunsResult(ended: Result): Result {
  return ended.outcome === 'aborted' && ended.reason !== 'Expired' ? { ...ended, reason: 'AbortedByOthers' } : ended;
}

export async function checkMayDrive(session: Session, record: ReleaseRecord): Promise<void> {
  const demands = record.addresses('workloads').map((each) => demandOf(each, record.state.plan));
  await checkPermissions(session, record.namespace, demands);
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

export async function nothingUnderWay(session: Session, { workloads, target }: ResolvedTarget): Promise<Result> {
  const names = target.app === undefined ? workloads.map(titleOf).join(', ') : `app "${target.app}"`;
  const where = names ? `for ${names}` : `in namespace "${session.namespace}"`;
  return result('unchanged', 'NothingUnderWay', `No release is under way ${where}.`, {
    workloads: await describeWorkloads(session, { workloads }),
  });
}

/** A retried job finds its release ended. Only the workloads' annotations know how. */
async function alreadyPromoted(session: Session, { id }: CommandArgs, found: ResolvedTarget): Promise<Result> {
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
  return promotedBefore(session, id, last, released);
}

async function promotedBefore(
  session: Session,
  id: string | undefined,
  last: { id: string; outcome: Ending },
  released: Workload[],
): Promise<Result> {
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
