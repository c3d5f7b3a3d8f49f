import type { Cache } from '../kube/cache.js';
import type { Workload, WorkloadKind } from '../kube/kinds.js';
import { nameOf } from '../kube/objects.js';
import type { Failure, RecordEntry } from '../model/reconciler.js';
import { describeStep } from '../model/steps.js';
import { drivers, withSharedTraffic } from '../reconcilers/registry.js';
import type { WorkloadStatus } from '../reconcilers/workload/status.js';
import type { Watcher } from '../store/notes.js';
import type { ReleaseRecord } from '../store/record.js';
import { expiryOf, type GateFinding, type ReleaseState } from '../store/state.js';

export interface ReleaseStatus extends Pick<ReleaseState, 'id' | 'strategy' | 'phase' | 'startedAt'> {
  /** Counted from 1. */
  step: number;
  steps: string[];
  /** The run that holds the lock. */
  holder: string | null;
  /** By the clock of the machine that ran it. */
  lastHeardFrom: string;
  failure: Failure | null;
  /** `until` is when a hold or a drain ends, by that clock too. */
  waiting: { why: string; until: string | null } | null;
  /** Those of the last verify step. */
  gates: GateFinding[];
  /** The commands that look after it, beside the run that holds the lock. */
  watchers: Watcher[];
  /** Who ran `rollout pause`. */
  pausedBy: string | null;
  /** When a watcher aborts the pause. */
  expiresAt: string | null;
}

/** A release at one moment, as the run that drives it sees it, or one that watches. */
export interface LiveStatus {
  release: ReleaseStatus;
  workloads: WorkloadStatus[];
}

export function describeState(state: ReleaseState, watchers: Watcher[] = []): ReleaseStatus {
  const { id, strategy, phase, startedAt, countdown } = state;
  const expiry = expiryOf(state);
  return {
    ...{ id, strategy, phase, startedAt },
    step: state.place + 1,
    steps: state.plan.map(describeStep),
    holder: null,
    lastHeardFrom: state.updatedAt,
    failure: state.failure ?? null,
    waiting: countdown && Date.parse(countdown.until) > Date.now() ? countdown : null,
    gates: state.gates?.findings ?? [],
    watchers,
    pausedBy: state.pausedBy ?? null,
    expiresAt: expiry ? new Date(expiry).toISOString() : null,
  };
}

export function entryOf(workload: Workload, record: ReleaseRecord | undefined): RecordEntry | undefined {
  return record?.state.members.find(
    ({ kind, name, second, role, namespace = record.namespace }) =>
      role !== 'object' &&
      kind === workload.kind &&
      namespace === workload.metadata.namespace &&
      [name, second].includes(nameOf(workload)),
  );
}

/** From the watches of a run, so it costs no request. `why` is what the run waits for. */
export function liveStatusOf(record: ReleaseRecord, cache: Cache, why: string | undefined): LiveStatus {
  const addresses = record.addresses('workloads');
  const namespaces = new Set(addresses.map(({ metadata }) => metadata.namespace));
  const snapshots = new Map([...namespaces].map((namespace) => [namespace, cache.peek(namespace)]));
  const workloads = addresses.flatMap(({ kind, metadata: { name, namespace } }) => {
    const snapshot = snapshots.get(namespace) ?? {};
    const workload = snapshot[kind as WorkloadKind]?.find((each) => nameOf(each) === name);
    return workload ? drivers[workload.kind].describe(workload, snapshot, entryOf(workload, record)) : [];
  });
  const release = describeState(record.state);
  const waiting = release.waiting ?? (why ? { why, until: null } : null);
  return { release: { ...release, waiting }, workloads: withSharedTraffic(workloads, record.state.members) };
}
