import type { AnyObject, Draft } from '../kube/kinds.js';
import { isKind } from '../kube/objects.js';
import { valueAt } from '../manifests/manifest.js';
import type { Edit } from './edits.js';
import { typeOf } from './order.js';

/** As much of an OpenAPI schema as tells what may change. */
export interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  'x-kubernetes-validations'?: { rule: string }[];
  'x-kubernetes-group-version-kind'?: { kind: string }[];
}

/** The edits that no later write takes back. They wait until all else in the release has succeeded. */
export function irreversibleAmong(edits: Edit[], live: AnyObject, schema?: Schema): Edit[] {
  const at = (pattern: RegExp): Edit[] => edits.filter(({ path }) => pattern.test(path.join('.')));
  if (isKind(live, 'ConfigMap') || isKind(live, 'Secret')) return at(/^immutable$/).filter(({ wanted }) => wanted);
  // A claim cannot shrink, and its other fields can be set only once.
  if (isKind(live, 'PersistentVolumeClaim')) return at(/^spec\./);
  // The first can be set only once, and the second may delete the data.
  if (typeOf(live) === '/PersistentVolume') return at(/^spec\.(nodeAffinity|persistentVolumeReclaimPolicy)\b/);
  // The claims of the pods that this release scales away would be deleted.
  if (isKind(live, 'StatefulSet'))
    return at(/^spec\.persistentVolumeClaimRetentionPolicy\.whenScaled$/).filter(({ stored }) => stored === 'Delete');
  // The provider gives the load balancer's address away. The fields that go with the type must change with it.
  if (isKind(live, 'Service') && live.spec.type === 'LoadBalancer' && at(/^spec\.type$/).length > 0)
    return at(/^spec\./);
  return edits.filter(({ path }) => path[0] !== 'metadata' && hasTransitionRule(schema, path));
}

/** A rule that looks at the old value, such as `self >= oldSelf`, may allow a change in one direction only. */
function hasTransitionRule(schema: Schema | undefined, [key, ...rest]: string[]): boolean {
  if (!schema) return false;
  if (key === undefined) return /\boldSelf\b/.test(JSON.stringify(schema));
  const isAboutField = ({ rule }: { rule: string }): boolean =>
    /\boldSelf\b/.test(rule) && (!schema.properties || rule.includes(`.${key}`) || rule.includes(`?${key}`));
  const field = (valueAt(schema.properties, [key]) as Schema | undefined) ?? schema.additionalProperties;
  return (schema['x-kubernetes-validations'] ?? []).some(isAboutField) || hasTransitionRule(field, rest);
}

/** The server lists every version that a definition has ever stored, and keeps those from being removed. */
export function addsStoredVersion(live: AnyObject, wanted: Draft): boolean {
  if (typeOf(live) !== 'apiextensions.k8s.io/CustomResourceDefinition') return false;
  const versionsOf = (object: Draft): { name: string; storage?: boolean }[] =>
    (valueAt(object, ['spec', 'versions']) ?? []) as { name: string }[];
  return versionsOf(wanted).some(({ name, storage }) => storage && !versionsOf(live).some((had) => had.name === name));
}
