import type { AnyObject, Labels, Pod, PodTemplate, Service, Workload } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isLive, isReady, isStopping, statusesOf } from '../../kube/pods.js';
import type { RecordEntry, Summary } from '../../model/reconciler.js';
import { shareOf } from '../../model/weights.js';
import { selects } from '../../services/services.js';
import type { LastRelease } from './annotations.js';

export interface RevisionStatus {
  /** Of its ReplicaSet or ControllerRevision. */
  name: string;
  /** A candidate has no number until it is promoted. */
  revision: number | null;
  role: 'current' | 'candidate' | 'old';
  /** It is the version that the release under way brings. */
  isNew: boolean;
  cause: string | null;
  images: Record<string, string>;
  replicas: number;
  readyPods: number;
  /** The percentage of serving pods that it runs. */
  share: number;
  pods: { name: string; state: string; restarts: number; node: string | null }[];
}

export interface ServiceStatus {
  name: string;
  selector: Labels;
  pinned: boolean;
  /** The ready pods that it selects, by the revision's name. */
  selects: Record<string, number>;
}

export interface WorkloadStatus extends Summary {
  paused: boolean;
  lastRelease: LastRelease | null;
  revisions: RevisionStatus[];
  services: ServiceStatus[];
}

/** Whether a revision of the workload with this name is what the release brings. */
export function isBroughtBy(release: RecordEntry | undefined, name: string, template: PodTemplate): boolean {
  return release?.role === 'install' || release?.second === name || release?.fingerprint === fingerprint(template);
}

export function describePod(pod: Pod): RevisionStatus['pods'][number] {
  const statuses = statusesOf(pod);
  const waiting = statuses.map(({ state }) => state?.waiting?.reason).find(Boolean);
  const phase = pod.status?.phase === 'Running' ? 'NotReady' : (pod.status?.reason ?? pod.status?.phase ?? 'Pending');
  const state = pod.metadata.deletionTimestamp
    ? 'Stopping'
    : isReady(pod)
      ? 'Ready'
      : (isLive(pod) && waiting) || phase;
  return {
    name: nameOf(pod),
    state,
    restarts: statuses.reduce((sum, each) => sum + each.restartCount, 0),
    node: pod.spec.nodeName ?? null,
  };
}

/** The facts that each kind of workload finds out in its own way. */
interface Facts extends Pick<Summary, 'actualWeight' | 'replicas'> {
  revision?: number;
  previousRevision?: number;
  preview?: Service;
}

export function summaryOf({ kind, metadata }: Workload, pods: readonly Pod[], facts: Facts): Summary {
  const { revision = null, previousRevision = null, actualWeight, preview, replicas } = facts;
  return {
    ...{ kind, name: metadata.name, namespace: metadata.namespace, revision, previousRevision, actualWeight },
    previewService: preview ? nameOf(preview) : null,
    replicas,
    readyPods: pods.filter(isReady).length,
    stoppingPods: pods.filter(isStopping).map(nameOf),
  };
}

/** The ready pods that the Service selects. Without a Service, all that are ready do work. */
export function servingAmong(pods: Pod[], service: Service | undefined): Pod[] {
  return pods.filter((pod) => isReady(pod) && (!service || selects(service, pod.metadata.labels)));
}

/** The percentage of the serving pods that are among `part`. */
export function shareAmong(serving: Pod[], part: Pod[]): number {
  const counted = new Set(part);
  const count = serving.filter((pod) => counted.has(pod)).length;
  return shareOf({ old: serving.length - count, new: count });
}

export function serviceStatus<Revision extends AnyObject>(
  service: Service,
  revisions: Revision[],
  podsOf: (revision: Revision) => Pod[],
  pinned = false,
): ServiceStatus {
  const counts = revisions.map((each) => [nameOf(each), servingAmong(podsOf(each), service).length] as const);
  const selects = Object.fromEntries(counts.filter(([, count]) => count > 0));
  return { name: nameOf(service), selector: service.spec.selector ?? {}, pinned, selects };
}
