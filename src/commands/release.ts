import { describeLeft } from '../engine/conclusion.js';
import { drive } from '../engine/drive.js';
import { entriesOf } from '../engine/entries.js';
import { INTERRUPTED } from '../engine/runner.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { hasStatus, messageOf } from '../kube/errors.js';
import type { Address, Workload } from '../kube/kinds.js';
import { addressOf, isWorkload, keyOf, titleOf } from '../kube/objects.js';
import { versionWarning } from '../kube/versions.js';
import { createdPrerequisite, type Result, reasonFor, result } from '../model/result.js';
import { endsAtFirstWave, isIdleAt, usesCandidate } from '../model/steps.js';
import { withManifests } from '../planner/app-manifests.js';
import type { ReleaseArgs } from '../planner/args.js';
import { invalidManifests } from '../planner/desired-state.js';
import { alreadyThere, dryRun, dryRunOf } from '../planner/dry-run.js';
import { checkGatesGiven, checkGuardKeepsGates, inheritGates } from '../planner/gating.js';
import { withSecond } from '../planner/pairing.js';
import { checkPermissions, demandOf } from '../planner/permissions.js';
import { fitPlan, planOf } from '../planner/plan.js';
import { consider, type Proposal, propose } from '../planner/proposal.js';
import { keepRouting } from '../planner/routing.js';
import { distinct, type ResolvedTarget, resolveTarget, targetRequired } from '../planner/target.js';
import { Refusal } from '../refusal.js';
import { homeOf, type ReleaseRecord } from '../store/record.js';
import { abortHeld } from './abort.js';
import { asking, type Question } from './asking.js';
import { begin, detaching } from './begin.js';
import { type Held, holding, isLocked, requireSpecs, scopeOf } from './holding.js';
import { createPrerequisites } from './prerequisites.js';

/** Refusals that another run at work would explain. Then the answer is "locked", or to wait for it. */
export const MAYBE_ANOTHER_RUN = ['ReleaseUnderWay', 'RecordLost', 'ServicePinned', 'Paused'];

/** Starts a release, or goes on with the same one if it is under way. */
export async function release(session: Session, given: ReleaseArgs): Promise<Result> {
  planOf(given);
  const untested = versionWarning(session.client);
  const args = withSecond(session, await withManifests(session, given));
  const { first, early } = await preflight(session, args);
  const text = await untested;
  if (text) session.emit({ type: 'notice', level: 'warning', text });
  if (early?.changes.length === 0 && !first.record && (args.dryRun || !(await isLocked(session, first))))
    return alreadyThere(session, early);
  if (args.dryRun) return forecast(args, first, early);
  return early && early.prerequisites.length > 0
    ? withNewPrerequisites(session, args, early)
    : underLock(session, args, first, early, []);
}

/** Bad input must change nothing, not even the lock, so all that can be checked before the lock is. */
async function preflight(session: Session, args: ReleaseArgs): Promise<{ first: ResolvedTarget; early?: Proposal }> {
  const { manifests } = args.change;
  const isAimless = manifests?.located.length === 0 && !args.change.app;
  let first: ResolvedTarget = { target: args.target, workloads: [], named: [] };
  try {
    if (!isAimless) first = await resolveTarget(session, args.target, args.id);
    if (first.workloads.length === 0 && !first.record && !manifests && !args.target.app)
      throw await targetRequired(session);
    const early = await consider(session, args, first);
    if (early) await (await detaching(args))?.checkDetach(session, args, early);
    if (first.record && !early && !args.dryRun) checkGatesGiven(args, first.record, session);
    if (first.record && !early && !args.options.detach) checkGuardKeepsGates(args, first.record, session);
    // Workloads that only read changed configuration are locked too.
    const readers = early?.changes.flatMap(({ live }) => live ?? []) ?? [];
    const objects = manifests && distinct([...readers, ...(first.target.objects ?? [])]);
    const workloads = distinct([...first.workloads, ...readers]);
    return { first: objects ? { ...first, workloads, target: { ...first.target, objects } } : first, early };
  } catch (error) {
    if (hasStatus(error, 403) || (error instanceof Refusal && /forbidden/.test(error.message)))
      await checkLikelyPermissions(session, args, first);
    // A target may be missing only because its manifest has a fault.
    if (error instanceof Refusal && error.reason === 'WorkloadNotFound' && manifests?.faults.length)
      throw invalidManifests(manifests.faults);
    const mayPass = error instanceof Refusal && MAYBE_ANOTHER_RUN.includes(error.reason) && !args.dryRun;
    if (mayPass && (await isLocked(session, first))) return { first };
    throw error;
  }
}

/** After one refusal, the full list of missing permissions is the more useful answer. */
async function checkLikelyPermissions(
  session: Session,
  args: ReleaseArgs,
  { workloads }: ResolvedTarget,
): Promise<void> {
  const located = args.change.manifests?.located ?? [];
  const all = [...workloads, ...located.map(({ object }) => object)];
  const likely = all.length > 0 ? all : [addressOf(args.target.kind ?? 'Deployment', session.namespace, '')];
  await checkPermissions(session, homeOf(likely, session.namespace), [
    ...likely.filter(isWorkload).map((workload) => demandOf(workload, planOf(args))),
    ...located.map(({ object, resource }) => ({
      address: object,
      needs: [{ resource, verbs: ['get', 'create', 'patch'] }],
    })),
  ]);
}

async function withNewPrerequisites(session: Session, args: ReleaseArgs, { prerequisites }: Proposal): Promise<Result> {
  session.signal.throwIfAborted();
  const created: Address[] = [];
  try {
    for (const { wanted } of prerequisites)
      session.emit({ type: 'waiting', workload: titleOf(wanted), why: 'creating it' });
    await createPrerequisites(session.client, prerequisites, created, session.signal);
    const { first, early } = await preflight(session, args);
    const ended = await underLock(session, args, first, early, created);
    if (ended.outcome !== 'unchanged') return ended;
    const message = `created ${created.map(titleOf).join(', ')}`;
    return { ...ended, outcome: 'succeeded', reason: 'Released', message, objects: created.map(createdPrerequisite) };
  } catch (error) {
    if (created.length === 0) throw error;
    const left = created.map(titleOf);
    const { reason, message } = session.signal.aborted
      ? INTERRUPTED
      : { reason: reasonFor(error), message: messageOf(error) };
    // "Refused" would promise that nothing has changed.
    return result('failed', reason, [message, ...describeLeft(left)].join('\n'), { restored: true, left });
  }
}

function underLock(
  session: Session,
  given: ReleaseArgs,
  first: ResolvedTarget,
  early: Proposal | undefined,
  created: Address[],
): Promise<Result> {
  const work = async (held: Held): Promise<Result> => {
    const isUndisturbed =
      !first.record && !held.record && !held.lock.hasWaited && versionsOf(first) === versionsOf(held);
    // The release that it has queued behind may have made a revision, which this one must start from.
    const { app } = given.change;
    const args = (app?.from ?? app?.chart) && !isUndisturbed ? await withManifests(session, given) : given;
    const proposal = early?.changes.length && isUndisturbed ? early : await consider(session, args, held);
    if (held.record && !proposal) return goOn(session, args, held, held.record);
    if (proposal && !held.record) return begin(session, args, held.lock, proposal, created);
    return replaceHeld(session, args, held, created);
  };
  if (!given.replace || !early || !first.record) return holding(session, given, first, work);
  const startAfresh = async (): Promise<Result> => {
    const again = await preflight(session, { ...given, replace: false });
    return underLock(session, { ...given, replace: false }, again.first, again.early, created);
  };
  const answer: Question['answer'] = (ended) =>
    ended.outcome === 'succeeded' ? startAfresh() : afterAbort(session, ended, startAfresh);
  return asking(session, given, first, { verb: 'abort', suits: () => true, answer }, work);
}

function versionsOf({ workloads }: ResolvedTarget): string {
  const versionOf = (workload: Workload): string =>
    `${keyOf(workload)} ${workload.metadata.uid} ${workload.metadata.generation}`;
  return workloads.map(versionOf).sort().join();
}

async function replaceHeld(session: Session, args: ReleaseArgs, held: Held, created: Address[]): Promise<Result> {
  return afterAbort(session, await abortHeld(session, held), async () => {
    await held.lock.acquire(scopeOf(session, held));
    const found = await resolveTarget(session, held.target);
    if (found.record) throw new Refusal('ReleaseUnderWay', `release ${found.record.state.id} has begun meanwhile.`);
    return begin(session, args, held.lock, await propose(session, args, found), created);
  });
}

async function afterAbort(session: Session, aborted: Result, start: () => Promise<Result>): Promise<Result> {
  if (!aborted.restored || session.signal.aborted) return aborted;
  session.emit({ type: 'notice', level: 'info', text: `release ${aborted.id} is aborted` });
  try {
    return await start();
  } catch (error) {
    // "Refused" would promise that nothing has changed.
    const message = `Release ${aborted.id} is aborted, but the new one cannot start: ${messageOf(error)}`;
    return { ...aborted, outcome: 'failed', reason: reasonFor(error), message };
  }
}

async function forecast(
  args: ReleaseArgs,
  { record }: ResolvedTarget,
  proposal: Proposal | undefined,
): Promise<Result> {
  if (proposal) return dryRunOf(proposal, record && `Release ${record.state.id} would be aborted first.`);
  const contents = await record?.loadContents();
  const entries = record && contents ? entriesOf(record, contents.specs) : [];
  const plan = keepRouting(planOf(args, record?.state.plan.some(endsAtFirstWave)), record?.state.plan ?? [], entries);
  return dryRun(
    fitPlan(plan, entries, record && isIdleAt(record.state.plan, 0)),
    entries,
    `Release ${record?.state.id} would go on.`,
  );
}

/** The same change with other options, such as a new weight, gets a new plan: its steps are states, not actions. */
async function goOn(session: Session, args: ReleaseArgs, held: Held, record: ReleaseRecord): Promise<Result> {
  const { lock } = held;
  const { state } = record;
  const specs = requireSpecs(session, record, held);
  const entries = entriesOf(record, specs);
  const plan = fitPlan(
    keepRouting(planOf(args, state.plan.some(endsAtFirstWave)), state.plan, entries),
    entries,
    isIdleAt(state.plan, 0),
  );
  const isSamePlan = JSON.stringify(plan) === JSON.stringify(state.plan);
  const wasPaused = state.phase === 'paused';
  const lastShift = plan.findLastIndex(({ kind }, index) => kind === 'shift' && index < state.place);
  // The replicas may have changed during the pause, and the share with them.
  if (isSamePlan && wasPaused && lastShift >= 0) state.place = lastShift;
  if (!isSamePlan) {
    const isCommitting = state.plan[state.place]?.kind === 'commit';
    if (isCommitting || usesCandidate(plan) !== usesCandidate(state.plan)) {
      throw new Refusal('ReleaseUnderWay', `Release ${state.id} is too far along to take other options.`, [
        command('resume', record, session),
        command('abort', record, session),
      ]);
    }
    // Staging again would take the traffic back from a version that has it.
    const hasShifted = state.plan.slice(0, state.place + 1).some(({ kind }) => kind === 'shift');
    const firstShift = plan.findIndex(({ kind }) => kind === 'shift');
    Object.assign(state, { plan, holdsUntil: undefined, pausedAt: undefined, pausedBy: undefined });
    state.place = hasShifted ? Math.max(0, firstShift) : 0;
  }
  const gating = await inheritGates(session, args, record, specs);
  const [run, detach] = [{ lock, record, specs, gating }, await detaching(args)];
  await detach?.checkDetachAgain(session, args, run);
  const ended = await (detach?.driveDetached(session, args, run) ?? drive(session, run));
  return isSamePlan && wasPaused && ended.outcome === 'paused' ? { ...ended, outcome: 'unchanged' } : ended;
}
