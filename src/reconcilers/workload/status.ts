import { type Labels, nameOf, type Pod, type PodTemplate } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isLive, isReady, statusesOf } from '../../kube/pods.js';
import type { RecordEntry, Summary } from '../../model/reconciler.js';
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
