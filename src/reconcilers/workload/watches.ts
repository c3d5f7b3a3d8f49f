import type { Client } from '../../kube/client.js';
import type { ObjectOf, Workload, WorkloadKind } from '../../kube/kinds.js';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { formatSelector, widen } from '../../kube/selectors.js';
import type { WatchSpec } from '../../kube/watch.js';

/** Events that no verdict reads, and that a busy namespace has by the thousand. */
const ROUTINE_EVENTS = ['Scheduled', 'FailedScheduling', 'Pulled', 'Created', 'Started', 'Killing', 'BackOff'];

export const FOLLOW = ['get', 'list', 'watch'];

/** The kind of object in which a workload's controller keeps its revisions. */
type RevisionKind = 'ReplicaSet' | 'ControllerRevision';

/** Workloads of one kind, their revisions and pods, and the events that explain why a pod does not start. */
export function podWatchSpecs(
  kind: WorkloadKind,
  revisions: RevisionKind,
  workloads: Workload[],
  namespace: string,
): WatchSpec[] {
  const labels = widen(workloads.map(({ spec }) => spec.selector));
  return [
    { kind, namespace, name: workloads.length === 1 ? workloads[0]?.metadata.name : undefined },
    { kind: revisions, namespace, labels },
    { kind: 'Pod', namespace, labels },
    podEvents(namespace),
  ];
}

/** The pods of a release that no controller keeps. */
export function orphanWatchSpec(namespace: string, key: string): WatchSpec {
  return { kind: 'Pod', namespace, labels: { matchLabels: { [RELEASE_LABEL]: key } } };
}

/** What the selector of any of these workloads of one namespace matches, in one request. */
export function listSelected<K extends RevisionKind | 'Pod'>(
  client: Client,
  kind: K,
  workloads: Workload[],
): Promise<ObjectOf<K>[]> {
  const labelSelector = formatSelector(widen(workloads.map(({ spec }) => spec.selector)));
  return client.list(kind, workloads[0]?.metadata.namespace ?? '', { labelSelector });
}

export function podEvents(namespace: string): WatchSpec {
  const fields = ['involvedObject.kind=Pod', ...ROUTINE_EVENTS.map((reason) => `reason!=${reason}`)].join(',');
  return { kind: 'Event', namespace, fields, fromNow: true };
}
