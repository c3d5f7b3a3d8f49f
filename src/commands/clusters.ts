import { once } from 'node:events';
import pMap from 'p-map';
import { type Environment, inSession, type Session } from '../engine/session.js';
import { shellWord } from '../engine/suggestions.js';
import { groupBy } from '../group-by.js';
import type { ReleaseEvent } from '../model/events.js';
import { type ClusterResult, isDone, type Result, result } from '../model/result.js';

type Work = (session: Session) => Promise<Result>;
type Combined = Result & { clusters: ClusterResult[] };

export interface ClustersArgs {
  contexts: string[];
  parallel: number;
  /** Whether a failure undoes the clusters that are done. */
  undoOthers: boolean;
}

/**
 * Releases to all clusters or to none. A cluster that is done keeps its record and its lock until the last one is,
 * so it goes back by the same rollback as any other, and a killed run leaves each to `resume` or `abort`.
 */
export async function acrossClusters(
  { contexts, parallel, undoOthers }: ClustersArgs,
  environment: Environment,
  work: Work,
): Promise<Combined> {
  const [stop, allDone] = [new AbortController(), new AbortController()];
  const signal = AbortSignal.any([environment.signal, stop.signal]);
  const decided = AbortSignal.any([signal, allDone.signal]);
  const mayStay = once(decided, 'abort').then(() => !signal.aborted || !undoOthers);
  let culprit: string | undefined;
  const blame = (context: string): void => {
    if (!signal.aborted) culprit = context;
    stop.abort();
  };

  const runs = new Map<string, Promise<ClusterResult>>();
  const runUntilDone = (context: string): Promise<void> =>
    new Promise((done) => {
      if (signal.aborted) return done();
      const emit = (event: ReleaseEvent): void => {
        environment.emit(event);
        // The others need not wait for this one's rollback.
        if (event.type === 'failure') blame(context);
      };
      const awaitOthers = (): Promise<boolean> => {
        done();
        return mayStay;
      };
      const run = inCluster(context, { ...environment, signal, emit, awaitOthers }, work).then((ended) => {
        if (!isDone(ended)) blame(context);
        done();
        return ended;
      });
      runs.set(context, run);
    });
  await pMap(contexts, runUntilDone, { concurrency: parallel });
  allDone.abort();

  const ended = await Promise.all(contexts.map((context) => runs.get(context) ?? notStarted(context)));
  const clusters = ended.map((each) =>
    culprit !== undefined && each.reason === 'Interrupted' ? calledOff(each) : each,
  );
  if (!signal.aborted || clusters.every((each) => isDone(each) && each.reason !== 'NotStarted'))
    return combine(clusters, leadOf(clusters));
  return failedAcross(clusters, culprit);
}

/** For commands whose clusters do not depend on each other, such as `abort` and `status`. */
export async function inEachCluster(contexts: string[], environment: Environment, work: Work): Promise<Combined> {
  const clusters = await Promise.all(contexts.map((context) => inCluster(context, environment, work)));
  const lead = leadOf(clusters);
  // "Refused" would promise that nothing has changed.
  const isPartial = lead.outcome === 'refused' && clusters.some(({ outcome }) => outcome === 'aborted');
  return combine(clusters, isPartial ? { ...lead, outcome: 'failed' } : lead);
}

export function notStarted(context: string): ClusterResult {
  return { context, ...result('unchanged', 'NotStarted', 'Not started, so nothing was changed.') };
}

async function inCluster(context: string, environment: Environment, work: Work): Promise<ClusterResult> {
  const { emit, show } = environment;
  const own: Environment = {
    ...environment,
    context,
    emit: (event) => emit({ ...event, context }),
    show: show && ((liveStatus) => show(liveStatus, context)),
  };
  return { context, ...(await inSession(own, work)) };
}

function calledOff(ended: ClusterResult): ClusterResult {
  return ended.outcome === 'refused' ? notStarted(ended.context) : { ...ended, reason: 'OtherClusterFailed' };
}

/** The cluster whose ending matters most. */
function leadOf(clusters: ClusterResult[]): ClusterResult {
  const rank = ({ outcome, restored }: Result): number =>
    ['failed', 'refused', 'aborted', 'paused', 'succeeded', 'unchanged'].indexOf(outcome) + (restored ? 0.5 : 0);
  return clusters.reduce((lead, each) => (rank(each) < rank(lead) ? each : lead));
}

function failedAcross(clusters: ClusterResult[], culprit: string | undefined): Combined {
  const touched = clusters.filter(({ outcome }) => outcome !== 'refused' && outcome !== 'unchanged');
  const lead = clusters.find(({ context }) => context === culprit) ?? leadOf(clusters);
  if (touched.length === 0) return combine(clusters, lead);
  const undoing = touched
    .filter(({ outcome }) => outcome === 'succeeded')
    .map(({ context, workloads }) => ({ context, workloads: workloads.filter((each) => each.previousRevision) }))
    .flatMap(({ context, workloads }) =>
      workloads.map(({ kind, name, namespace }) => {
        return `rollout undo ${kind.toLowerCase()}/${name} -n ${namespace} --context ${shellWord(context)}`;
      }),
    );
  const combined = combine(clusters, {
    ...lead,
    ...(culprit === undefined ? { outcome: 'aborted', reason: 'Interrupted' } : { outcome: 'failed' }),
    restored: touched.every(({ restored }) => restored),
  });
  return { ...combined, next: [...combined.next, ...undoing] };
}

function combine(clusters: ClusterResult[], { outcome, reason, restored, failure, id }: Result): Combined {
  const message = groupBy(clusters, describeEnding)
    .map((group) => `${describeEnding(group[0])} in ${group.map(({ context }) => context).join(', ')}`)
    .join('; ');
  const workloads = clusters.flatMap((each) => each.workloads.map((one) => ({ ...one, context: each.context })));
  const more = { restored, failure, workloads, next: nextAcross(clusters), id: id ?? clusters[0]?.id ?? null };
  return { ...result(outcome, reason, message, more), clusters };
}

function describeEnding({ outcome, reason, restored }: Result): string {
  if (reason === 'NotStarted') return 'not started';
  if (outcome === 'aborted') return restored ? 'undone' : 'not fully undone';
  return outcome === 'failed' ? `failed and ${restored ? '' : 'not '}rolled back` : outcome;
}

/** Commands that differ only in their context become one. */
function nextAcross(clusters: ClusterResult[]): string[] {
  const all = clusters.flatMap(({ context, next }) => {
    const flag = ` --context ${shellWord(context)}`;
    return next.map((command) => ({ bare: command.replace(flag, ''), flag }));
  });
  return groupBy(all, ({ bare }) => bare).map((group) => group[0].bare + group.map(({ flag }) => flag).join(''));
}
