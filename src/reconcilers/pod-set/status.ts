import { type ControllerRevision, nameOf, type Pod, type Service } from '../../kube/objects.js';
import { imagesOf } from '../../kube/pod-template.js';
import { isLive, isReady, isStopping } from '../../kube/pods.js';
import type { RecordEntry } from '../../model/reconciler.js';
import { shareOf } from '../../model/weights.js';
import { selects, servicesFor } from '../../services/services.js';
import { lastReleaseOf } from '../workload/annotations.js';
import { describePod, isBroughtBy, type RevisionStatus, type WorkloadStatus } from '../workload/status.js';
import { describeRevision } from './revisions.js';
import type { Roster } from './roster.js';

/** `release` is what a release under way knows of the workload. */
export function statusOf(roster: Roster, services: Service[], release?: RecordEntry): WorkloadStatus {
  const { workload, current, pods } = roster;
  const podsOf = (revision: ControllerRevision): Pod[] => pods.filter((pod) => roster.revisionOf(pod) === revision);
  const shown = roster.revisions.filter((each) => each === current || podsOf(each).length > 0).reverse();
  const ready = pods.filter(isReady);
  const shareIn = (part: Pod[]): number => shareOf({ old: ready.length - part.length, new: part.length });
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
      share: shareIn(own.filter(isReady)),
      pods: own.map(describePod),
    };
  };
  const selectedBy = (service: Service): [string, number][] =>
    shown.map((each) => [
      nameOf(each),
      podsOf(each).filter((pod) => isReady(pod) && selects(service, pod.metadata.labels)).length,
    ]);
  return {
    ...{ kind: workload.kind, name: nameOf(workload), namespace: workload.metadata.namespace },
    revision: current?.revision ?? null,
    previousRevision:
      release?.previousRevision ?? roster.revisions.findLast((each) => each !== current)?.revision ?? null,
    actualWeight: release ? shareIn(ready.filter((pod) => roster.runs(pod, release.fingerprint ?? ''))) : null,
    previewService: null,
    replicas: roster.slots.length,
    readyPods: ready.length,
    stoppingPods: pods.filter(isStopping).map(nameOf),
    heldPods: release ? undefined : roster.heldBack(roster.slotsUnder(roster.kind.strategyOf(workload)).held),
    paused: false,
    lastRelease: lastReleaseOf(workload) ?? null,
    revisions: shown.map(describe),
    services: servicesFor(services, workload.spec.template.metadata.labels).map((service) => ({
      name: nameOf(service),
      selector: service.spec.selector ?? {},
      pinned: false,
      selects: Object.fromEntries(selectedBy(service).filter(([, count]) => count > 0)),
    })),
  };
}
