import { groupBy } from '../group-by.js';
import { ApiError, messageOf, NoCredentials, Unreachable } from '../kube/errors.js';
import type { Address } from '../kube/kinds.js';
import { addressOf, keyOf } from '../kube/objects.js';
import { Refusal } from '../refusal.js';
import type { App } from './app.js';
import type { Failure, RecordEntry, Summary } from './reconciler.js';

export type Outcome = 'succeeded' | 'unchanged' | 'paused' | 'detached' | 'aborted' | 'failed' | 'refused';

export interface ObjectChange {
  kind: string;
  name: string;
  namespace: string | null;
  action: 'create' | 'update' | 'delete';
}

/** A namespace or definition that was created before the record. */
export function createdPrerequisite({ kind, metadata: { name } }: Address): ObjectChange {
  return { kind, name, namespace: null, action: 'create' };
}

/** A workload whose pods are released is listed as a workload, and not again for its other fields. */
export function objectsOf(entries: RecordEntry[]): ObjectChange[] {
  const keyOfEntry = ({ apiVersion, kind, namespace = '', name }: RecordEntry): string =>
    keyOf({ ...addressOf(kind, namespace, name), apiVersion });
  // An object has a second entry for what cannot be undone.
  return groupBy(
    entries.filter(({ action }) => action !== 'hook'),
    keyOfEntry,
  )
    .filter((group) => group.every(({ role }) => role === 'object'))
    .map(([entry]) => entry)
    .flatMap(({ kind, name, namespace = null, action = 'create' }) =>
      action === 'create' || action === 'update' || action === 'delete' ? { kind, name, namespace, action } : [],
    );
}

/** How a command ended. */
export interface Result {
  outcome: Outcome;
  /** A stable word for programs. */
  reason: string;
  message: string;
  /** Whether a rollback ran to its end. */
  restored: boolean;
  id: string | null;
  /** Commands that could follow. */
  next: string[];
  workloads: Summary[];
  /** The other objects that the release writes. */
  objects: ObjectChange[];
  /** What a rollback or pruning has not deleted, such as `namespace/shop`. */
  left: string[];
  /** With `--app`. `revision` is the one that the release makes, or that is deployed. */
  app?: App & { revision: number | null };
  /** What the chart has to say, once its release has succeeded. */
  notes?: string;
  failure?: Failure;
  /** How it ended in each, if several were named. */
  clusters?: ClusterResult[];
}

export type ClusterResult = Result & { context: string };

export function result(outcome: Outcome, reason: string, message: string, more: Partial<Result> = {}): Result {
  return {
    outcome,
    reason,
    message,
    restored: false,
    id: null,
    next: [],
    workloads: [],
    objects: [],
    left: [],
    ...more,
  };
}

export function isDone({ outcome }: Result): boolean {
  return outcome === 'succeeded' || outcome === 'paused' || outcome === 'detached' || outcome === 'unchanged';
}

export function reasonFor(error: unknown): string {
  if (error instanceof Refusal) return error.reason;
  if (error instanceof Unreachable) return error.cause instanceof NoCredentials ? 'Unauthorized' : 'ClusterUnreachable';
  if (error instanceof NoCredentials) return 'Unauthorized';
  if (error instanceof ApiError) return { 401: 'Unauthorized', 403: 'Forbidden' }[error.status] ?? 'Rejected';
  return 'InternalError';
}

/** For an error that came before any change. */
export function refused(error: unknown, interrupt: AbortSignal): Result {
  if (interrupt.aborted) return result('refused', 'Interrupted', 'Interrupted before anything was changed.');
  const reason = reasonFor(error);
  const isRejectedLogin = error instanceof ApiError && error.status === 401;
  const message = isRejectedLogin
    ? "The cluster does not accept the kubeconfig's credentials. Sign in again."
    : messageOf(error);
  return result('refused', reason, message, { next: error instanceof Refusal ? error.next : [] });
}
