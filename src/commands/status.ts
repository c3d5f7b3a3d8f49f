import { ClusterReader } from '../apply/cluster-reader.js';
import { describeStale, staleReaders } from '../apply/config-copies.js';
import { describeFailure } from '../engine/conclusion.js';
import { describeState, entryOf, type ReleaseStatus } from '../engine/live-status.js';
import type { Session } from '../engine/session.js';
import { command, commandFor } from '../engine/suggestions.js';
import { groupBy } from '../group-by.js';
import { ignoring } from '../kube/errors.js';
import type { Workload } from '../kube/kinds.js';
import { ISOLATED_LABEL } from '../kube/marks.js';
import { addressOf, byNamespace, titleOf } from '../kube/objects.js';
import type { Failure, RecordEntry } from '../model/reconciler.js';
import { objectsOf, type Result, result } from '../model/result.js';
import type { CommandArgs } from '../planner/args.js';
import { type Drift, driftFrom } from '../planner/drift.js';
import {
  checkId,
  checkNamespaceExists,
  involved,
  listWorkloads,
  type ResolvedTarget,
  resolveTarget,
  targetRequired,
} from '../planner/target.js';
import { drivers, withSharedTraffic } from '../reconcilers/registry.js';
import { describePod, type RevisionStatus, type WorkloadStatus } from '../reconcilers/workload/status.js';
import { isolatedFrom } from '../services/isolation.js';
import { AppHistory, type ListedApp, listApps } from '../store/app-history.js';
import { findHolds } from '../store/lock.js';
import { watchersOn } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import { isGoingBack, type ReleaseState } from '../store/state.js';
import { releasesOfApp } from './app-history.js';
import { lostHolds } from './lost-record.js';
import { problemsAmong } from './problems.js';

type PodStatus = RevisionStatus['pods'][number];

export interface Status extends Result {
  release: ReleaseStatus | null;
  workloads: WorkloadStatus[];
  /** False if there are problems: a new version that fails, or a Service without endpoints. */
  healthy: boolean;
  problems: Failure[];
  /** Pods of these workloads that were left running for debugging. */
  isolated: (PodStatus & { workload: string })[];
  /** With `--app`, between releases: what is not as the deployed revision has it. Null without the right to look. */
  drift?: Drift[] | null;
  /** Without a target. Null without the right to list Secrets. */
  apps?: ListedApp[] | null;
}

/** Needs no more than the stock `view` role. */
export async function status(session: Session, args: CommandArgs): Promise<Status> {
  const found = await resolveTarget(session, args.target, args.id, { onlyReads: true });
  const seen = await (namesNothing(found) && args.id === undefined
    ? inventory(session)
    : statusOf(session, found, args.id));
  return args.options.check && !seen.healthy ? { ...seen, outcome: 'failed', reason: 'Unhealthy' } : seen;
}

/** What is wrong comes first. */
function withProblems(ended: Result, problems: Failure[]): Result & Pick<Status, 'healthy' | 'problems'> {
  const lines = problems.map((each) => `✖ ${describeFailure(each)}${each.pod ? ` (pod ${each.pod})` : ''}`);
  return { ...ended, message: [...lines, ended.message].join('\n'), healthy: problems.length === 0, problems };
}

function verbsFor({ phase }: ReleaseState, { watchers }: ReleaseStatus, isHealthy: boolean): string[] {
  if (phase === 'pruning') return ['resume'];
  if (phase === 'halted') return ['abort'];
  if (phase === 'paused') return isHealthy ? ['promote', 'abort'] : ['abort'];
  const onward = watchers.length > 0 && phase === 'running' ? 'pause' : 'resume';
  return isHealthy ? [onward, 'abort'] : ['abort', onward];
}

function namesNothing({ workloads, record, target }: ResolvedTarget): boolean {
  return workloads.length === 0 && !record && target.app === undefined;
}

export async function statusOf(session: Session, found: ResolvedTarget, id?: string): Promise<Status> {
  const { record } = found;
  const { app } = found.target;
  if (namesNothing(found)) throw await targetRequired(session);
  if (record) checkId(record, id);
  const all = await involved(session, found);
  const reader = new ClusterReader(session.client);
  const [workloads, isolated, release] = await Promise.all([
    describeWorkloads(session, { workloads: all, record }, reader),
    isolatedPods(session, all),
    record && describeRelease(session, record),
  ]);
  const problems = await problemsAmong(session, all, workloads, record);
  if (record && release) {
    const { state } = record;
    const isPaused = state.phase === 'paused';
    const verbs = verbsFor(state, release, problems.length === 0);
    const more = {
      id: state.id,
      next: verbs.map((verb) => command(verb, record, session)),
      objects: objectsOf(state.members),
    };
    return {
      ...withProblems(
        result(isPaused ? 'paused' : 'unchanged', isPaused ? 'AwaitingPromotion' : 'UnderWay', headline(state), more),
        problems,
      ),
      release,
      workloads,
      isolated,
    };
  }
  const [[lost], stale] = await Promise.all([lostHolds(session, all, reader), staleReaders(session.client, all)]);
  const idle = lost
    ? result('unchanged', 'RecordLost', `A release still holds ${titleOf(lost.workload)}, and its record is gone.`, {
        next: [commandFor('abort', lost.workload, session)],
      })
    : result('unchanged', 'NothingUnderWay', ['No release is under way.', ...stale.map(describeStale)].join('\n'));
  return {
    ...withProblems(idle, problems),
    release: null,
    workloads,
    isolated,
    ...(app !== undefined && (await describeApp(session, app, all))),
  };
}

/** What could be named in this namespace. */
async function inventory(session: Session): Promise<Status> {
  const { client, namespace } = session;
  const [all, apps = null] = await Promise.all([
    listWorkloads(session),
    listApps(client, namespace).catch(ignoring(403)),
  ]);
  await checkNamespaceExists(session, all);
  const idle = result('unchanged', 'NothingUnderWay', `No release is under way in namespace "${namespace}".`);
  const workloads = await describeWorkloads(session, { workloads: all });
  return {
    ...withProblems(idle, await problemsAmong(session, all, workloads)),
    release: null,
    workloads,
    isolated: [],
    apps,
  };
}

async function describeApp(
  session: Session,
  name: string,
  workloads: Workload[],
): Promise<Pick<Status, 'app' | 'drift'>> {
  const { client, namespace } = session;
  const mayLook = workloads.length > 0 ? ignoring(403) : undefined;
  const history = await AppHistory.read(client, { name, namespace }).catch(mayLook);
  if (history && !history.deployed) await releasesOfApp(session, name, history);
  const deployed = history?.deployed;
  const drift = deployed ? await driftFrom(client, deployed).catch(ignoring(403)) : history && [];
  return { app: { name, namespace, revision: deployed?.number ?? null }, drift: drift ?? null };
}

export async function describeWorkloads(
  { client }: Session,
  { workloads, record }: Pick<ResolvedTarget, 'workloads' | 'record'>,
  reader = new ClusterReader(client),
): Promise<WorkloadStatus[]> {
  const entryFor = (workload: Workload): RecordEntry | undefined => entryOf(workload, record);
  const groups = groupBy(workloads, ({ kind, metadata }) => `${kind} ${metadata.namespace}`);
  const statuses = await Promise.all(groups.map((group) => drivers[group[0].kind].status(reader, group, entryFor)));
  return withSharedTraffic(statuses.flat(), record?.state.members ?? []);
}

async function isolatedPods({ client }: Session, workloads: Workload[]): Promise<Status['isolated']> {
  const lists = byNamespace(workloads).map(async ([namespace, group]) => {
    const pods = await client.list('Pod', namespace, { labelSelector: ISOLATED_LABEL });
    const described = pods.map((pod) => ({ ...describePod(pod), workload: isolatedFrom(pod) ?? '' }));
    return described.filter(({ workload }) => group.map(titleOf).includes(workload));
  });
  return (await Promise.all(lists)).flat();
}

async function describeRelease({ client }: Session, record: ReleaseRecord): Promise<ReleaseStatus> {
  const { state, namespace } = record;
  const [claim = addressOf('Namespace', namespace, namespace)] = record.addresses('workloads');
  const [hold] = await findHolds(client, [claim]);
  return {
    ...describeState(state, watchersOn(record.stored)),
    holder: hold?.holder ?? null,
    lastHeardFrom: hold?.heartbeat || state.updatedAt,
  };
}

export function headline(state: ReleaseState): string {
  const where = `at step ${state.place + 1} of ${state.plan.length}`;
  const doing = {
    pruning: 'has succeeded, and has yet to finish pruning',
    paused: `is paused ${where}${state.pausedBy ? ` by ${state.pausedBy}` : ''}`,
    halted: `failed ${where}, and was not rolled back`,
  }[state.phase as string];
  return `Release ${state.id} (${state.strategy}) ${doing ?? (isGoingBack(state) ? 'is being rolled back' : `is ${where}`)}.`;
}
