import type { AnyObject, Draft, ManagedFields } from '../kube/kinds.js';
import { annotate } from '../kube/objects.js';
import { valueAt } from '../manifests/manifest.js';

const RELEASE_NAME = 'meta.helm.sh/release-name';
const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';
const MANAGED_BY = 'app.kubernetes.io/managed-by';
const RESOURCE_POLICY = 'helm.sh/resource-policy';

/** Neither Helm nor rollout deletes an object that has this annotation. */
export const KEEP = { [RESOURCE_POLICY]: 'keep' };

export function isKept({ metadata }: Draft): boolean {
  return metadata.annotations?.[RESOURCE_POLICY]?.trim().toLowerCase() === 'keep';
}

export interface HelmRelease {
  name: string;
  namespace: string;
}

export function helmReleaseOf({ metadata: { annotations = {} } }: Draft): HelmRelease | undefined {
  const [name, namespace] = [annotations[RELEASE_NAME], annotations[RELEASE_NAMESPACE]];
  return name && namespace ? { name, namespace } : undefined;
}

export function belongsTo(object: Draft, { name, namespace }: HelmRelease): boolean {
  const own = helmReleaseOf(object);
  return own?.name === name && own.namespace === namespace;
}

/** An app of plain manifests has Helm's annotations, and keeps its own labels. */
export function markForApp(object: Draft, { name, namespace }: HelmRelease): void {
  annotate(object, { [RELEASE_NAME]: name, [RELEASE_NAMESPACE]: namespace });
}

export function isAppMark(key: string | undefined): boolean {
  return key === RELEASE_NAME || key === RELEASE_NAMESPACE || key === RESOURCE_POLICY;
}

export function isManagedByHelm({ metadata }: Draft): boolean {
  return metadata.labels?.[MANAGED_BY] === 'Helm';
}

/** Helm adds these marks to what it installs, and upgrades no object that lacks them. */
export function markForHelm(object: Draft, release: HelmRelease): void {
  markForApp(object, release);
  object.metadata.labels = { ...object.metadata.labels, [MANAGED_BY]: 'Helm' };
}

/** Gives back the marks that a merge has dropped, since no chart's manifest has them. */
export function keepHelmMarks(live: Draft, merged: Draft): void {
  const release = helmReleaseOf(live);
  if (!release) return;
  const { labels, annotations } = merged.metadata;
  merged.metadata.annotations = {
    [RELEASE_NAME]: release.name,
    [RELEASE_NAMESPACE]: release.namespace,
    ...annotations,
  };
  if (isManagedByHelm(live)) merged.metadata.labels = { [MANAGED_BY]: 'Helm', ...labels };
}

/**
 * Helm's entries in `managedFields`. As a library it writes under the name of its program, which may hold a version,
 * as Terraform's does. So it is also known by its marks, unless kubectl set those to have the object adopted.
 */
export function helmEntriesOf(object: AnyObject): ManagedFields[] {
  const entries = (object.metadata.managedFields ?? []).filter(({ subresource }) => !subresource);
  const programOf = ({ manager = '' }: ManagedFields): string => manager.replace(/[-_]v?\d.*/, '');
  const markers = entries
    .filter(({ fieldsV1 }) => valueAt(fieldsV1, ['f:metadata', 'f:annotations', `f:${RELEASE_NAME}`]))
    .map(programOf)
    .filter((program) => !program.startsWith('kubectl'));
  const named = helmReleaseOf(object) ? /helm/ : /^helm$/;
  return entries.filter((entry) => named.test(programOf(entry)) || markers.includes(programOf(entry)));
}
