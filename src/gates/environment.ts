import { nameOf, type Pod } from '../kube/objects.js';
import type { BeforeContext } from './gate.js';

/** The release's details, for a command or a Job. */
export function environmentOf(
  { release, workload, weight }: BeforeContext,
  fresh: Pod[],
  old: Pod[],
): Record<string, string> {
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
    ROLLOUT_NEW_PODS: fresh.map(nameOf).sort().join(' '),
    ROLLOUT_OLD_PODS: old.map(nameOf).sort().join(' '),
  };
}
