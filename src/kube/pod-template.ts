import { klona } from 'klona/json';
import stringify from 'safe-stable-stringify';
import type { PodTemplate, ReplicaSet, Workload } from './kinds.js';
import { HASH_LABEL, shortHash } from './marks.js';
import { containersOf } from './pods.js';

export const CHANGE_CAUSE = 'kubernetes.io/change-cause';

const fingerprints = new WeakMap<PodTemplate, string>();

/** Equal for templates that a controller takes for one revision. The template must not be changed afterwards. */
export function fingerprint(template: PodTemplate): string {
  const known = fingerprints.get(template);
  if (known) return known;
  const { [HASH_LABEL]: _, ...labels } = template.metadata.labels;
  const hash = shortHash(stringify([{ ...template.metadata, labels, creationTimestamp: undefined }, template.spec]));
  fingerprints.set(template, hash);
  return hash;
}

export function imagesOf(template: PodTemplate): Record<string, string> {
  return Object.fromEntries(containersOf(template.spec).map(({ name, image = '' }) => [name, image]));
}

export function probeWarnings({ spec }: PodTemplate): string[] {
  const isGated = spec.containers.some((container) => container.readinessProbe) || spec.readinessGates?.length;
  return isGated ? [] : ['it has no readiness probe, so a pod counts as ready as soon as it starts'];
}

/** A revision's template as its workload had it. */
export function withoutHash(template: PodTemplate): PodTemplate {
  const copy = klona(template);
  delete copy.metadata.labels[HASH_LABEL];
  return copy;
}

/** A template, and the change cause that goes with it. */
export interface Version {
  template: PodTemplate;
  cause?: string;
}

export function versionIn({ metadata, spec }: Workload | ReplicaSet): Version {
  return { template: spec.template, cause: metadata.annotations?.[CHANGE_CAUSE] };
}
