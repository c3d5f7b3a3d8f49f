import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../group-by.js';
import { isNodeSilent } from '../../health/pod-problems.js';
import type { DaemonSet, Pod, PodTemplate } from '../../kube/kinds.js';
import { containersOf, isLive, isReady } from '../../kube/pods.js';
import { scaled } from '../../model/weights.js';
import { isZero, type Pace, REVISION_LABEL, type SetKind, type Slot } from '../pod-set/kind.js';

/** Nodes are known only through their pods and the controller's counts: the stock `edit` role cannot read them. */
export const daemonSet: SetKind<DaemonSet> = {
  name: 'DaemonSet',
  unit: 'nodes',
  hasOrdinals: false,
  whyInPlace: 'it runs one pod on each node',
  hashOf: ({ metadata }) => metadata.labels?.[REVISION_LABEL],
  isOrdered: () => false,
  strategyOf: ({ spec }) => spec.updateStrategy ?? {},
  countsOf: ({ status }) => ({
    ready: status?.numberReady ?? 0,
    available: status?.numberAvailable ?? 0,
    uncounted: status?.numberMisscheduled ?? 0,
  }),

  /**
   * A node that is not ready has a taint, so the controller drops it from the desired number and calls its pod
   * misscheduled. Going by that number alone would be an early success.
   */
  slotsOf({ status }, pods): Slot[] {
    const taken = groupBy(pods, nodeOf)
      .map((group) => ({ name: nodeOf(group[0]), pods: group }))
      .sort((a, b) => a.name.localeCompare(b.name));
    const length = (status?.desiredNumberScheduled ?? 0) + (status?.numberMisscheduled ?? 0) - taken.length;
    return [...taken, ...Array.from({ length }, (_, index) => ({ name: `#${index + 1}`, pods: [] }))];
  },

  /** First the nodes that have a new pod or are about to get one, then those that have nothing to lose. */
  rank(slots, isUpdated): Slot[] {
    const rankOf = ({ pods }: Slot): number => {
      const live = pods.filter(isLive);
      if (live.some(isUpdated)) return 0;
      if (pods.some(isNodeSilent)) return 4;
      if (live.length === 0) return 1;
      return live.some(isReady) ? 3 : 2;
    };
    return slots.toSorted((a, b) => rankOf(a) - rankOf(b));
  },

  /** Kubernetes takes one of the two limits and not both, so a flag for one sets the other aside. */
  pace({ own, limits: { maxSurge, maxUnavailable }, slots, templates }): Pace {
    const usual = own.type === 'OnDelete' ? undefined : own.rollingUpdate;
    const unavailable = Math.max(1, Math.ceil(scaled(maxUnavailable ?? usual?.maxUnavailable ?? 1, slots)));
    const stopFirst = (objection?: string): Pace => ({ unavailable, objection });
    if (maxSurge !== undefined && maxUnavailable !== undefined && isZero(maxSurge) === isZero(maxUnavailable))
      return stopFirst('a DaemonSet takes exactly one of --max-surge and --max-unavailable above 0');
    if (maxUnavailable !== undefined && !isZero(maxUnavailable)) return stopFirst();
    const surge = maxSurge ?? (isZero(usual?.maxSurge ?? 0) ? (isZero(maxUnavailable) ? 1 : 0) : usual?.maxSurge);
    if (isZero(surge)) return stopFirst();
    const [old = [], fresh = []] = templates.map(hostPortsOf);
    const port = fresh.find((each) => old.includes(each));
    if (port) return stopFirst(`a surge cannot work, since two pods on one node would both need the host port ${port}`);
    return { unavailable, surge };
  },

  warnings({ spec }, { template }, plan): string[] {
    const isCanary = plan.some((step) => step.kind === 'shift' && step.percent < 100);
    const warnings: string[] = [];
    if (!isDeepStrictEqual(placementOf(spec.template), placementOf(template)))
      warnings.push('its placement changes, so nodes gain and lose its pods at once, whatever the strategy');
    if (
      isCanary &&
      spec.updateStrategy?.type !== 'OnDelete' &&
      !isZero(spec.updateStrategy?.rollingUpdate?.maxSurge ?? 0)
    )
      warnings.push('a canary cannot surge, so on its nodes the old pod stops before the new one starts');
    if (plan.some((step) => step.kind === 'replace' && step.method === 'recreate'))
      warnings.push('each node starts its new pod once its own old one has ended, without waiting for the other nodes');
    return warnings;
  },
};

/** Until it is scheduled, only the affinity that the controller gave a pod names its node. */
function nodeOf({ spec }: Pod): string {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return spec.nodeName ?? terms?.[0]?.matchFields?.[0]?.values?.[0] ?? '';
}

function hostPortsOf({ spec }: PodTemplate): string[] {
  return containersOf(spec)
    .flatMap(({ ports }) => ports ?? [])
    .filter(({ hostPort }) => hostPort || spec.hostNetwork)
    .map(({ hostPort, containerPort, protocol }) => `${hostPort || containerPort}/${protocol}`);
}

function placementOf({ spec }: PodTemplate): unknown[] {
  return [
    spec.nodeSelector,
    spec.tolerations,
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
  ];
}
