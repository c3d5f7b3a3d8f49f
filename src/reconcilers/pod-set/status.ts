import type { ControllerRevision, Pod, Service } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { imagesOf } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import type { RecordEntry } from '../../model/reconciler.js';
import { servicesFor } from '../../services/services.js';
import { lastReleaseOf } from '../workload/annotations.js';
import {
  describePod,
  isBroughtBy,
  type RevisionStatus,
  serviceStatus,
  shareAmong,
  summaryOf,
  type WorkloadStatus,
} from '../workload/status.js';
import { describeRevision, type SetSnapshot } from './snapshot.js';

/** `release` is what a release under way knows of the workload. */
export function statusOf(set: SetSnapshot, services: Service[], release?: RecordEntry): WorkloadStatus {
  const { workload, current, pods } = set;
  const podsOf = (revision: ControllerRevision): Pod[] => pods.filter((pod) => set.revisionOf(pod) === revision);
  const shown = set.revisions.filter((each) => each === current || podsOf(each).length > 0).reverse();
  const ready = pods.filter(isReady);
  const describe = (revision: ControllerRevision): RevisionStatus => {
    const { number, cause, template } = describeRevision(revision);
    const own = podsOf(revision);
    return {
      name: nameOf(revision),
      revision: number,
      role: revision === current ? 'current' : 'old',
      isNew: isBroughtBy(release, nameOf(workload), template),
      cause,
      images: imagesOf(template),
      replicas: own.filter(isLive).length,
      readyPods: own.filter(isReady).length,
      share: shareAmong(ready, own),
      pods: own.map(describePod),
    };
  };
  const brought = ready.filter((pod) => set.runs(pod, release?.fingerprint ?? ''));
  return {
    ...summaryOf(workload, pods, {
      revision: current?.revision,
      previousRevision: release?.previousRevision ?? set.revisions.findLast((each) => each !== current)?.revision,
      actualWeight: release ? shareAmong(ready, brought) : null,
      replicas: set.slots.length,
    }),
    heldPods: release ? undefined : set.heldBack(set.slotsUnder(set.kind.strategyOf(workload)).held),
    paused: false,
    lastRelease: lastReleaseOf(workload) ?? null,
    revisions: shown.map(describe),
    services: servicesFor(services, workload.spec.template.metadata.labels).map((service) =>
      serviceStatus(service, shown, podsOf),
    ),
  };
}
