import { klona } from 'klona/json';
import type { StatefulSet, UpdateStrategy } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { scaled } from '../../model/weights.js';
import { deletesClaims, isZero, type Pace, partitionOf, type SetKind, type Slot } from '../pod-set/kind.js';

export const statefulSet: SetKind<StatefulSet> = {
  name: 'StatefulSet',
  unit: 'replicas',
  hasOrdinals: true,
  whyInPlace: 'each pod has a name and volumes that no second pod can share',
  hashOf: nameOf,
  rank: (slots) => slots,
  isOrdered: ({ spec }) => spec.podManagementPolicy !== 'Parallel',
  countsOf: ({ status }) => ({
    ready: status?.readyReplicas ?? 0,
    available: status?.availableReplicas ?? 0,
    uncounted: 0,
  }),

  slotsOf({ metadata, spec }, pods): Slot[] {
    const byName = new Map(pods.map((pod) => [nameOf(pod), [pod]]));
    const highest = (spec.ordinals?.start ?? 0) + spec.replicas - 1;
    const names = Array.from({ length: spec.replicas }, (_, index) => `${metadata.name}-${highest - index}`);
    return names.map((name) => ({ name, pods: byName.get(name) ?? [] }));
  },

  strategyOf({ spec }): UpdateStrategy {
    const strategy = klona(spec.updateStrategy ?? {});
    // Only clusters with the MaxUnavailableStatefulSet feature fill this in.
    if (strategy.rollingUpdate?.maxUnavailable === 1) delete strategy.rollingUpdate.maxUnavailable;
    return strategy;
  },

  pace({ own, limits: { maxSurge = 0, maxUnavailable }, slots }): Pace {
    const unavailable = Math.floor(scaled(maxUnavailable ?? own.rollingUpdate?.maxUnavailable ?? 1, slots));
    const flag = isZero(maxSurge) ? isZero(maxUnavailable) && '--max-unavailable 0' : '--max-surge';
    const objection = flag ? `${flag} cannot apply, since a pod must stop before its namesake starts` : undefined;
    return { unavailable: Math.max(1, unavailable), objection };
  },

  warnings(
    workload,
    { replicas = workload.spec.replicas, strategy = workload.spec.updateStrategy ?? {} },
    plan,
  ): string[] {
    const partition = partitionOf(strategy);
    const held = Math.min(partition, replicas);
    const warnings: string[] = [];
    if (held > 0) {
      const rest = 'To release to the others too, lower the partition';
      warnings.push(
        `its partition of ${partition} is a hold, so ${replicas - held} of its ${replicas} pods get the new version. ${rest}`,
      );
    }
    if (held > 0 && plan.some((step) => step.kind === 'replace' && step.method === 'recreate'))
      warnings.push('the pods that its partition holds go on running beside the recreated ones');
    if (replicas < workload.spec.replicas && deletesClaims(workload))
      warnings.push(
        'its whenScaled policy deletes the claims of the pods that it loses, so it shrinks only at the commit',
      );
    return warnings;
  },
};
