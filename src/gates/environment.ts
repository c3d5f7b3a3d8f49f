import type { Pod } from '../kube/kinds.js';
import { nameOf } from '../kube/objects.js';
import type { Sides } from '../model/reconciler.js';
import type { BeforeContext } from './gate.js';

/** The release's details, for a command or a Job. Before any pod has changed, there are no `sides`. */
export function environmentOf({ release, workload, weight }: BeforeContext, sides?: Sides): Record<string, string> {
  const namesOf = (pods: Pod[] = []): string => pods.map(nameOf).sort().join(' ');
  return {
    ROLLOUT_ID: release.id,
    ROLLOUT_STRATEGY: release.strategy,
    ROLLOUT_NAMESPACE: workload.namespace,
    ROLLOUT_KIND: workload.kind,
    ROLLOUT_WORKLOAD: workload.name,
    ROLLOUT_IMAGES: Object.entries(workload.images)
      .map((pair) => pair.join('='))
      .join(' '),
    ROLLOUT_WEIGHT: String(weight),
    ROLLOUT_NEW_PODS: namesOf(sides?.new),
    ROLLOUT_OLD_PODS: sides ? namesOf(sides.old) : workload.oldPods.join(' '),
  };
}
