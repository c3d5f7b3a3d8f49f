import { setTimeout as sleep } from 'node:timers/promises';
import { describeFailure, describePods, titleFor } from '../engine/conclusion.js';
import { describeState, type LiveStatus, type ReleaseStatus } from '../engine/live-status.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { Cache } from '../kube/cache.js';
import type { Workload } from '../kube/kinds.js';
import { RELEASE_LABEL } from '../kube/marks.js';
import { byNamespace } from '../kube/objects.js';
import { widen } from '../kube/selectors.js';
import type { WatchSpec } from '../kube/watch.js';
import { type Result, result } from '../model/result.js';
import type { CommandArgs } from '../planner/args.js';
import { involved, resolveTarget } from '../planner/target.js';
import { endingOn } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import type { RecordFeed } from '../store/record-feed.js';
import { isGoingBack } from '../store/state.js';
import { describeWorkloads, headline, type Status, statusOf } from './status.js';

/** A change is read at most this often, and without one the run's lock still is, to tell whether it lives. */
const READ_MS = { soonest: 500, latest: 10_000 };

/** Follows a release that runs elsewhere, through its pauses, and ends as it did. It needs only the `view` role. */
export async function follow(session: Session, args: Pick<CommandArgs, 'target' | 'id'>): Promise<Result> {
  const first = await resolveTarget(session, args.target, args.id, { onlyReads: true });
  if (!first.record) return statusOf(session, first, args.id);
  const { key, settings } = first.record.state;
  session.client.connection.patienceMs = settings.timeout;
  const target = { objects: [...first.record.addresses('workloads'), ...first.record.addresses('objects')] };
  const home = first.record.namespace;
  using cache = new Cache(session.client, [
    { kind: 'ConfigMap', namespace: home, labels: { matchLabels: { [RELEASE_LABEL]: key } } },
    ...podsOf(await involved(session, first)),
  ]);
  let seen = (await statusOf(session, first, args.id)) as Status & LiveStatus;
  await cache.start();
  session.show?.(() => seen);
  tellChanges(session, seen.release);
  for (;;) {
    cache.snapshot();
    const found = await resolveTarget({ ...session, namespace: home }, target);
    if (found.record?.state.key !== key) return ending(seen.release, await describeWorkloads(session, found));
    const before = seen.release;
    seen = (await statusOf(session, found)) as Status & LiveStatus;
    tellChanges(session, seen.release, before);
    await Promise.all([
      cache.changed(READ_MS.latest, session.signal),
      sleep(READ_MS.soonest, null, { signal: session.signal }),
    ]);
  }
}

function podsOf(workloads: Workload[]): WatchSpec[] {
  return byNamespace(workloads).map(([namespace, group]) => ({
    kind: 'Pod',
    namespace,
    labels: widen(group.map(({ spec }) => spec.selector)),
  }));
}

/** For a record that has gone while it was followed. */
export async function howItEnded(session: Session, { record, stored }: RecordFeed): Promise<Result> {
  const workloads = await describeWorkloads(session, { workloads: await workloadsOf(session, record) });
  const noted = endingOn(stored);
  if (!noted) return ending(describeState(record.state), workloads);
  return result(noted.outcome, noted.reason, noted.message, { ...noted, id: record.state.id, workloads });
}

/** For a command that leaves the release under way. */
export async function whereItIs(session: Session, record: ReleaseRecord): Promise<Result> {
  const { state } = record;
  const workloads = await describeWorkloads(session, { workloads: await workloadsOf(session, record), record });
  const next = (state.phase === 'paused' ? ['promote', 'abort'] : ['status']).map((verb) =>
    command(verb, record, session),
  );
  return state.phase === 'paused'
    ? result('paused', 'AwaitingPromotion', headline(state), { id: state.id, workloads, next })
    : result('unchanged', 'UnderWay', headline(state), { id: state.id, workloads, next });
}

function workloadsOf(session: Session, record: ReleaseRecord): Promise<Workload[]> {
  return involved(session, { target: {}, workloads: [], named: [], record });
}

export function tellChanges({ emit }: Session, now: ReleaseStatus, before?: ReleaseStatus): void {
  const { step: number, steps, failure, gates } = now;
  if (number !== before?.step) emit({ type: 'step', number, of: steps.length, description: steps[number - 1] ?? '' });
  const told = new Set(before?.gates.map((each) => JSON.stringify(each)));
  for (const { gate, workload, passed } of gates.filter((each) => !told.has(JSON.stringify(each))))
    if (passed) emit({ type: 'passed', workload, gate, text: passed });
  if (failure && !before?.failure) emit({ type: 'failure', failure });
  if (isGoingBack(now) && !(before && isGoingBack(before))) emit({ type: 'rollback' });
}

/** The record is gone, so only the workloads know how it ended. A first install that failed has left none. */
export function ending(
  release: Pick<ReleaseStatus, 'id'> & Partial<ReleaseStatus>,
  workloads: Status['workloads'],
): Result {
  const { id, phase } = release;
  const { outcome: noted, cause } = workloads.find(({ lastRelease }) => lastRelease?.id === id)?.lastRelease ?? {};
  const failure = (noted === 'failed' && cause) || release.failure;
  const outcome =
    noted ?? (failure ? 'failed' : ({ aborting: 'aborted', pruning: 'succeeded' } as const)[phase as string]);
  const lines = workloads.map((one) => `${titleFor(one)} is at revision ${one.revision}; ${describePods(one)}`);
  const [reason, words] = {
    succeeded: ['Released', 'has succeeded'],
    aborted: ['Aborted', 'was aborted'],
    failed: [failure?.reason ?? 'ReleaseFailed', 'has failed, and was rolled back'],
    unknown: ['EndUnknown', 'has ended, and left no note of how'],
  }[outcome ?? 'unknown'] as [string, string];
  const why = cause ? [describeFailure(cause)] : [];
  return result(outcome ?? 'failed', reason, [`Release ${id} ${words}.`, ...why, ...lines].join('\n'), {
    ...{ id, workloads, failure: failure ?? undefined },
    restored: outcome === 'aborted' || outcome === 'failed',
  });
}
