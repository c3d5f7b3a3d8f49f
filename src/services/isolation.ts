import { ISOLATED_LABEL } from '../kube/marks.js';
import { annotate, type LabelSelector, type Labels, type Pod, type Service } from '../kube/objects.js';
import { keysOf, matches } from '../kube/selectors.js';
import { edit, type Write } from '../kube/writes.js';
import { labelsToRemove } from './drain.js';

const WORKLOAD_ANNOTATION = 'kube-rollout/isolated-from';
const LABELS_ANNOTATION = 'kube-rollout/removed-labels';

/**
 * The labels to take off a pod so that neither a Service nor its workload's selector matches it: an autoscaler goes
 * by that selector too. The keys in `spare` are kept where there is a choice.
 */
export function labelsToIsolate(
  labels: Labels,
  services: Service[],
  selector: LabelSelector | undefined,
  spare: string[],
): Labels {
  const keys = labelsToRemove(labels, services, spare);
  const isFree = (removed: string[]): boolean =>
    !matches(selector ?? {}, Object.fromEntries(Object.entries(labels).filter(([key]) => !removed.includes(key))));
  const enough = isFree(keys) ? [] : keysOf(selector ?? {}).filter((key) => isFree([...keys, key]));
  const removed = [...keys, enough.find((key) => !spare.includes(key)) ?? enough[0]];
  return Object.fromEntries(Object.entries(labels).filter(([key]) => removed.includes(key)));
}

/** One write frees it from its owner too, so that a ReplicaSet which is deleted the next moment does not take it along. */
export function isolation(pod: Pod, removed: Labels, workload: string | undefined): Write[] {
  return edit(pod, (draft) => {
    const { metadata } = draft;
    const kept = Object.entries(metadata.labels ?? {}).filter(([key]) => !Object.hasOwn(removed, key));
    metadata.labels = { ...Object.fromEntries(kept), [ISOLATED_LABEL]: 'true' };
    metadata.ownerReferences = metadata.ownerReferences?.filter(({ controller }) => !controller);
    annotate(draft, { [WORKLOAD_ANNOTATION]: workload, [LABELS_ANNOTATION]: JSON.stringify(removed) });
  });
}

export function isIsolated({ metadata }: Pod): boolean {
  return metadata.labels?.[ISOLATED_LABEL] !== undefined;
}

/** Such as `deployment/web`. */
export function isolatedFrom({ metadata }: Pod): string | undefined {
  return metadata.annotations?.[WORKLOAD_ANNOTATION];
}
