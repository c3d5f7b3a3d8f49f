/** `--detach`: a run takes the first step, and hands the rest to a guard. */
import { randomBytes } from 'node:crypto';
import type { V1PolicyRule } from '@kubernetes/client-node';
import { describeFailure } from '../engine/conclusion.js';
import { drive, type Run } from '../engine/drive.js';
import type { Gating } from '../engine/gates/scheduler.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { awaitGuard, createGuard, disown, removeGuard } from '../guard/job.js';
import type { Placement } from '../guard/manifests.js';
import { guardOptions } from '../guard/options.js';
import type { GuardOrders } from '../guard/orders.js';
import { allGrants, grantsFor, rulesOf } from '../guard/permissions.js';
import { checkGatesTravel, checkMayCreate, checkNoRolesToWrite, checkRoutersTravel } from '../guard/preflight.js';
import { messageOf } from '../kube/errors.js';
import type { ConfigMap, PodSpec } from '../kube/kinds.js';
import { parseOptions } from '../model/options.js';
import type { Failure } from '../model/reconciler.js';
import { type Result, reasonFor } from '../model/result.js';
import { handOverPlace } from '../model/steps.js';
import { type CommandArgs, OF_THIS_RUN } from '../planner/args.js';
import type { Proposal } from '../planner/proposal.js';
import { involved } from '../planner/target.js';
import { Refusal } from '../refusal.js';
import { watchersOn } from '../store/notes.js';
import { RecordLost, type ReleaseRecord } from '../store/record.js';
import type { ReleaseState } from '../store/state.js';
import { abort } from './abort.js';
import { builtIn } from './registry.js';

/** Refuses a new release that could not be handed over. */
export async function checkDetach(session: Session, args: CommandArgs, proposal: Proposal): Promise<void> {
  const { plan, changes, home, gating } = proposal;
  checkGatesTravel(gating, isBuiltIn);
  checkRoutersTravel(plan);
  if (changes.length === 0 || handOverPlace(plan, 0) === undefined) return;
  const placement = placementOf(args);
  const entries = changes.map(({ entry }) => entry);
  if (!placement.account) checkNoRolesToWrite(plan, entries);
  const others = entries.flatMap(({ role, namespace }) => (role !== 'object' && namespace) || []);
  const grants = allGrants(grantsFor(changes, home), gating, { namespace: home, others, secrets: [proposal.key] });
  await checkMayCreate(session, home, placement, rulesOf(grants));
}

/** What a guard may do is known only while the release is planned, so the record keeps that. */
export function guardOf({ changes, home }: Proposal): ReleaseState['guard'] {
  return { grants: grantsFor(changes, home) };
}

/** The same for a release under way, whose command is run again. */
export async function checkDetachAgain(session: Session, args: CommandArgs, { record, gating }: Run): Promise<void> {
  if (!record.state.guard) {
    const message = `Release ${record.state.id} was begun without --detach. Watch it from here, or abort it and begin again.`;
    throw new Refusal(
      'ReleaseUnderWay',
      message,
      ['watch', 'abort'].map((verb) => command(verb, record, session)),
    );
  }
  checkGatesTravel(gating, isBuiltIn);
  await checkMayCreate(session, record.namespace, placementOf(args), rolesFor(record, gating));
}

/** Ends once a new guard has the release, which then replaces an earlier one. If it cannot, the release is rolled back. */
export async function driveDetached(session: Session, args: CommandArgs, run: Run): Promise<Result> {
  const { client } = session;
  const { record, lock, gating } = run;
  const { state, namespace } = record;
  const placement = placementOf(args, await podSpecAtHome(session, record));
  const roles = placement.account ? new Map() : rolesFor(record, gating);
  const orders = ordersFor(session, args, run, [...roles.keys()]);
  const { name, elsewhere } = orders;
  const earlier = state.guard?.job;
  let isCreated = false;

  const successor = async (signal: AbortSignal): Promise<Failure | undefined> => {
    session.emit({ type: 'notice', level: 'info', text: `starting the guard, job/${name}` });
    isCreated = true;
    const job = await createGuard(client, orders, { placement, roles }, record.stored, lock.fence);
    const isWatching = (stored: ConfigMap): boolean => watchersOn(stored).some((each) => each.name === `job/${name}`);
    const failure = await awaitGuard(client, name, record, isWatching, signal);
    if (failure) return failure;
    await disown(client, job, lock.fence);
    if (earlier) await removeGuard(client, { ...earlier, namespace });
    if (state.guard) state.guard.job = { name, elsewhere };
    return undefined;
  };
  const ended = await drive(session, { ...run, successor });
  if (ended.reason !== 'Detached') {
    if (isCreated) await removeGuard(client, orders).catch(() => undefined);
    return ended;
  }

  await lock.release();
  const isTakenOver = ({ data }: ConfigMap): boolean => data?.savedBy !== lock.holder;
  const failure = await awaitGuard(client, name, record, isTakenOver, session.signal).catch((error: unknown) =>
    error instanceof RecordLost ? undefined : { reason: reasonFor(error), message: messageOf(error) },
  );
  if (failure) return takeBack(session, args, orders, failure);
  const message = [`job/${name} has the release, and rolls it back if it fails`, ended.message].join('\n').trim();
  return { ...ended, message, next: [`${command('status', record, session)} --watch`, ...ended.next] };
}

/** The run has given up its lock by now, so it aborts as any other command would. */
async function takeBack(session: Session, args: CommandArgs, orders: GuardOrders, failure: Failure): Promise<Result> {
  const isInterrupted = session.signal.aborted;
  if (!isInterrupted) session.emit({ type: 'failure', failure });
  await removeGuard(session.client, orders).catch(() => undefined);
  const { objects, release } = orders;
  const options = { lockDuration: args.options.lockDuration };
  const undone = await abort(
    { ...session, signal: new AbortController().signal },
    { target: { objects }, id: release.id, options },
  );
  if (isInterrupted) return { ...undone, reason: 'Interrupted' };
  const message = `${describeFailure(failure)}\n${undone.message}`;
  return { ...undone, outcome: 'failed', reason: failure.reason, failure, message };
}

function ordersFor(
  { client }: Session,
  { options }: CommandArgs,
  { record, lock, gating }: Run,
  scopes: string[],
): GuardOrders {
  const { namespace, state } = record;
  const withheld = gating?.state.withheld ?? [];
  const variables = withheld.filter((each) => each.startsWith('$')).map((each) => each.slice(1));
  const keys = [...withheld, ...OF_THIS_RUN.filter((key) => key !== 'waitForLock')];
  return {
    name: `rollout-guard-${randomBytes(5).toString('hex')}`,
    ...{ namespace, context: client.connection.context.name, startedBy: lock.holder },
    release: { id: state.id, key: state.key },
    objects: [...record.addresses('workloads'), ...record.addresses('objects')],
    elsewhere: scopes.filter((scope) => scope !== namespace),
    everyMs: parseOptions(guardOptions, options).every,
    options: Object.fromEntries(keys.map((key) => [key, options[key]])),
    environment: Object.fromEntries(variables.map((each) => [each, process.env[each] ?? ''])),
    notify: (options.notify as string[] | undefined) ?? [],
  };
}

function rolesFor({ state, namespace, secretNames }: ReleaseRecord, gating?: Gating): Map<string, V1PolicyRule[]> {
  const others = Object.keys(state.anchors ?? {});
  return rulesOf(allGrants(state.guard?.grants ?? [], gating, { namespace, others, secrets: secretNames }));
}

/** A guard can run where the release's own pods can, and pull what they can. */
function placementOf({ options }: CommandArgs, beside?: PodSpec): Placement {
  const { guardImage: image, guardAccount: account } = parseOptions(guardOptions, options);
  return { image, account, imagePullSecrets: beside?.imagePullSecrets, tolerations: beside?.tolerations };
}

async function podSpecAtHome(session: Session, record: ReleaseRecord): Promise<PodSpec | undefined> {
  const workloads = await involved(session, { target: {}, workloads: [], named: [], record });
  return workloads.find(({ metadata }) => metadata.namespace === record.namespace)?.spec.template.spec;
}

function isBuiltIn(name: string): boolean {
  return builtIn.gates.gates.some((gate) => gate.name === name);
}
