import { describeLeft } from '../engine/conclusion.js';
import { drive } from '../engine/drive.js';
import { fitPlan, listed } from '../engine/members.js';
import { INTERRUPTED } from '../engine/runner.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { hasStatus, messageOf } from '../kube/errors.js';
import { type Address, addressOf, keyOf, titleOf, type Workload } from '../kube/objects.js';
import { type Result, reasonFor, result } from '../model/result.js';
import { isIdleAt, usesCandidate } from '../model/steps.js';
import { invalidManifests } from '../planner/desired-state.js';
import { alreadyThere, dryRun, dryRunOf } from '../planner/dry-run.js';
import { checkGatesGiven, inheritGates } from '../planner/gating.js';
import { locate } from '../planner/locate.js';
import { checkPermissions, demandOf } from '../planner/permissions.js';
import { createPrerequisites } from '../planner/prerequisites.js';
import { consider, type Proposal, planOf, propose, type ReleaseOrder } from '../planner/proposal.js';
import { keepRouting } from '../planner/routing.js';
import { withSecond } from '../planner/second.js';
import {
  distinct,
  homeOf,
  isForWorkload,
  type ResolvedTarget,
  resolveTarget,
  targetRequired,
} from '../planner/target.js';
import { Refusal } from '../refusal.js';
import type { ReleaseRecord } from '../store/record.js';
import { abortHeld } from './abort.js';
import { begin } from './begin.js';
import { type Held, holding, isLocked, requireSpecs, scopeOf } from './holding.js';

/** Refusals that another run at work would explain. Then the answer is "locked", or to wait for it. */
export const MAYBE_ANOTHER_RUN = ['ReleaseUnderWay', 'RecordLost', 'ServicePinned', 'Paused'];

/** Starts a release, or goes on with the same one if it is under way. */
export async function release(session: Session, given: ReleaseOrder): Promise<Result> {
  planOf(given);
  const order = withSecond(session, await withManifests(session, given));
  const { first, early } = await preflight(session, order);
  if (early?.members.length === 0 && !first.record && (order.dryRun || !(await isLocked(session, first))))
    return alreadyThere(session, early);
  if (order.dryRun) return dryRunWrites(order, first, early);
  return early && early.foundations.length > 0
    ? withNewPrerequisites(session, order, early)
    : underLock(session, order, first, early, []);
}

async function withManifests(session: Session, order: ReleaseOrder): Promise<ReleaseOrder> {
  const { input } = order.change;
  if (!input) return order;
  for (const text of input.notes) session.emit({ type: 'notice', level: 'info', text });
  const manifests = await locate(session.client, input, {
    name: session.namespace,
    isAskedFor: session.isNamespaceGiven,
  });
  const objects = manifests.located.map(({ object }) => object);
  return { ...order, target: { ...order.target, objects }, change: { ...order.change, manifests } };
}

/** Bad input must change nothing, not even the lock, so all that can be checked before the lock is. */
async function preflight(session: Session, order: ReleaseOrder): Promise<{ first: ResolvedTarget; early?: Proposal }> {
  const { manifests } = order.change;
  const isAimless = manifests?.located.length === 0;
  let first: ResolvedTarget = { target: order.target, workloads: [], named: [] };
  try {
    if (!isAimless) first = await resolveTarget(session, order.target, order.id);
    if (first.workloads.length === 0 && !first.record && !manifests) throw await targetRequired(session);
    const early = await consider(session, order, first);
    if (first.record && !early && !order.dryRun) checkGatesGiven(order, first.record, session);
    // Workloads that only read changed configuration are locked too.
    const readers = early?.members.flatMap(({ live }) => live ?? []) ?? [];
    const objects = manifests && distinct([...readers, ...(first.target.objects ?? [])]);
    const workloads = distinct([...first.workloads, ...readers]);
    return { first: objects ? { ...first, workloads, target: { ...first.target, objects } } : first, early };
  } catch (error) {
    if (hasStatus(error, 403) || (error instanceof Refusal && /forbidden/.test(error.message)))
      await checkLikelyPermissions(session, order, first);
    // A target may be missing only because its manifest has a fault.
    if (error instanceof Refusal && error.reason === 'WorkloadNotFound' && manifests?.faults.length)
      throw invalidManifests(manifests.faults);
    const mayPass = error instanceof Refusal && MAYBE_ANOTHER_RUN.includes(error.reason) && !order.dryRun;
    if (mayPass && (await isLocked(session, first))) return { first };
    throw error;
  }
}

/** After one refusal, the full list of missing permissions is the more useful answer. */
async function checkLikelyPermissions(
  session: Session,
  order: ReleaseOrder,
  { workloads }: ResolvedTarget,
): Promise<void> {
  const located = order.change.manifests?.located ?? [];
  const all = [...workloads, ...located.map(({ object }) => object)];
  const likely = all.length > 0 ? all : [addressOf(order.target.kind ?? 'Deployment', session.namespace, '')];
  await checkPermissions(session, homeOf(likely, session.namespace), [
    ...likely.filter(isForWorkload).map((workload) => demandOf(workload, planOf(order))),
    ...located.map(({ object, resource }) => ({
      address: object,
      needs: [{ resource, verbs: ['get', 'create', 'patch'] }],
    })),
  ]);
}

async function withNewPrerequisites(session: Session, order: ReleaseOrder, { foundations }: Proposal): Promise<Result> {
  session.signal.throwIfAborted();
  const laid: Address[] = [];
  try {
    for (const { wanted } of foundations)
      session.emit({ type: 'waiting', workload: titleOf(wanted), why: 'creating it' });
    await createPrerequisites(session.client, foundations, laid, session.signal);
    const { first, early } = await preflight(session, order);
    const ended = await underLock(session, order, first, early, laid);
    if (ended.outcome !== 'unchanged') return ended;
    const objects = laid.map(({ kind, metadata: { name } }) => ({
      kind,
      name,
      namespace: null,
      action: 'create' as const,
    }));
    return {
      ...ended,
      outcome: 'succeeded',
      reason: 'Released',
      message: `created ${laid.map(titleOf).join(', ')}`,
      objects,
    };
  } catch (error) {
    if (laid.length === 0) throw error;
    const left = laid.map(titleOf);
    const { reason, message } = session.signal.aborted
      ? INTERRUPTED
      : { reason: reasonFor(error), message: messageOf(error) };
    // "Refused" would promise that nothing has changed.
    return result('failed', reason, [message, ...describeLeft(left)].join('\n'), {
      restored: true,
      left,
    });
  }
}

function underLock(
  session: Session,
  order: ReleaseOrder,
  first: ResolvedTarget,
  early: Proposal | undefined,
  laid: Address[],
): Promise<Result> {
  return holding(session, order, first, async (held) => {
    const isUndisturbed =
      !first.record && !held.record && !held.lock.hasWaited && versionsOf(first) === versionsOf(held);
    const proposal = early?.members.length && isUndisturbed ? early : await consider(session, order, held);
    if (held.record && !proposal) return goOn(session, order, held, held.record);
    if (proposal && !held.record) return begin(session, order, held.lock, proposal, laid);
    return replaceHeld(session, order, held, laid);
  });
}

function versionsOf({ workloads }: ResolvedTarget): string {
  const versionOf = (workload: Workload): string =>
    `${keyOf(workload)} ${workload.metadata.uid} ${workload.metadata.generation}`;
  return workloads.map(versionOf).sort().join();
}

async function replaceHeld(session: Session, order: ReleaseOrder, held: Held, laid: Address[]): Promise<Result> {
  const aborted = await abortHeld(session, held);
  if (!aborted.restored || session.signal.aborted) return aborted;
  session.emit({ type: 'notice', level: 'info', text: `release ${aborted.id} is aborted` });
  try {
    await held.lock.acquire(scopeOf(session, held));
    const found = await resolveTarget(session, held.target);
    if (found.record) throw new Refusal('ReleaseUnderWay', `release ${found.record.state.id} has begun meanwhile.`);
    return await begin(session, order, held.lock, await propose(session, order, found), laid);
  } catch (error) {
    // "Refused" would promise that nothing has changed.
    const message = `Release ${aborted.id} is aborted, but the new one cannot start: ${messageOf(error)}`;
    return { ...aborted, outcome: 'failed', reason: reasonFor(error), message };
  }
}

async function dryRunWrites(
  order: ReleaseOrder,
  { record }: ResolvedTarget,
  proposal: Proposal | undefined,
): Promise<Result> {
  if (proposal) return dryRunOf(proposal, record && `Release ${record.state.id} would be aborted first.`);
  const contents = await record?.loadContents();
  const members = record && contents ? listed(record, contents.specs) : [];
  const plan = keepRouting(planOf(order), record?.state.plan ?? [], members);
  return dryRun(
    fitPlan(plan, members, record && isIdleAt(record.state.plan, 0)),
    members,
    `Release ${record?.state.id} would go on.`,
  );
}

/** The same change with other options, such as a new weight, gets a new plan: its steps are states, not actions. */
async function goOn(session: Session, order: ReleaseOrder, held: Held, record: ReleaseRecord): Promise<Result> {
  const { lock } = held;
  const { state } = record;
  const specs = requireSpecs(session, record, held);
  const members = listed(record, specs);
  const plan = fitPlan(keepRouting(planOf(order), state.plan, members), members, isIdleAt(state.plan, 0));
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
    state.plan = plan;
    state.place = hasShifted ? Math.max(0, firstShift) : 0;
  }
  const gating = await inheritGates(session, order, record, specs);
  const ended = await drive(session, { lock, record, specs, gating });
  return isSamePlan && wasPaused && ended.outcome === 'paused' ? { ...ended, outcome: 'unchanged' } : ended;
}
