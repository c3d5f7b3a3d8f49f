/** What a guard may do. */
import type { V1PolicyRule } from '@kubernetes/client-node';
import { isCopy } from '../apply/config-copies.js';
import type { Gating } from '../engine/gates/scheduler.js';
import { groupBy } from '../group-by.js';
import { referencesOf } from '../kube/config-references.js';
import { RESOURCES } from '../kube/kinds.js';
import { groupOf, qualifiedKind } from '../kube/objects.js';
import { needsOf } from '../kube/permissions.js';
import type { PlannedChange } from '../planner/planned-changes.js';
import type { Grant } from '../store/state.js';

/** RBAC cannot limit `create` to a name, and reading is limited to none, since the engine lists where that is cheaper. */
const BY_NAME = ['patch', 'delete'];

/** For the lock, the record or its anchor, and a failed container's last words. */
const FOR_ANY_RUN = [
  ...needsOf({ ConfigMap: ['get', 'list', 'watch', 'create', 'update', 'delete'] }),
  ...needsOf({ Lease: ['get', 'list', 'create', 'update', 'delete'] }),
  { resource: { apiVersion: 'v1', plural: 'pods/log' }, verbs: ['get'] },
];

/** An app's revisions are Secrets, and the planner counts on these being there for the record's. */
const FOR_HISTORY = needsOf({ Secret: ['get', 'delete'] });

/** To find and delete the copies of configuration that nothing reads any more. */
const FOR_COPIES = needsOf({
  ...{ Secret: ['list', 'delete'], Deployment: ['list'], StatefulSet: ['list'], DaemonSet: ['list'] },
  ...{ ReplicaSet: ['list'], ControllerRevision: ['list'] },
});

/** What the reconcilers of these changes need. They may change their own objects, and no other of those kinds. */
export function grantsFor(changes: PlannedChange[], home: string): Grant[] {
  const grants = changes.flatMap(({ address, entry, needs, templates }) => {
    const { name, namespace = home } = address.metadata;
    const names = [name, ...(entry.second ? [entry.second] : [])];
    const own = RESOURCES[qualifiedKind(address) as keyof typeof RESOURCES];
    const usesCopies = entry.copyOf ?? templates.flatMap(referencesOf).some((each) => isCopy(each.name));
    return [
      ...needs.flatMap(({ resource, verbs, ...need }) => {
        const isOwn = own
          ? resource.plural === own.plural
          : resource === needs[0]?.resource && entry.action !== 'record';
        const where = { resource, namespace: need.namespace ?? namespace };
        return verbs.map((verb) => ({
          ...where,
          verbs: [verb],
          names: isOwn && BY_NAME.includes(verb) ? names : undefined,
        }));
      }),
      ...(entry.action === 'record' ? FOR_HISTORY.map((need) => ({ ...need, namespace })) : []),
      ...(usesCopies ? FOR_COPIES.map((need) => ({ ...need, namespace, isOptional: true })) : []),
    ];
  });
  return merged(grants);
}

/** Those of the release, with what its gates and any run need. `secrets` are the record's. */
export function allGrants(
  ofRelease: Grant[],
  gating: Gating | undefined,
  record: { namespace: string; others: string[]; secrets: string[] },
): Grant[] {
  const { namespace: home, others, secrets } = record;
  const ofGates = gating?.assignments.flatMap(({ gate, options, workload }) =>
    (gate.needs?.(options) ?? []).map((need) => ({ ...need, namespace: need.namespace ?? workload.namespace })),
  );
  return merged([
    ...ofRelease,
    ...(ofGates ?? []),
    ...[home, ...others].flatMap((namespace) => FOR_ANY_RUN.map((need) => ({ ...need, namespace }))),
    { resource: RESOURCES.Secret, namespace: home, verbs: ['get', 'delete'], names: secrets },
    // A gate's Job may read a copy of one.
    { resource: RESOURCES.Secret, namespace: home, verbs: ['create'] },
  ]);
}

/** The rules of each Role, by namespace. An empty name stands for the whole cluster. */
export function rulesOf(grants: Grant[]): Map<string, V1PolicyRule[]> {
  const scopeOf = ({ resource, namespace }: Grant): string => (resource.isClusterWide ? '' : namespace);
  const ruleOf = ({ resource, verbs, names }: Grant): V1PolicyRule => ({
    ...{ apiGroups: [groupOf(resource.apiVersion)], resources: [resource.plural] },
    ...{ verbs, resourceNames: names },
  });
  return new Map(groupBy(grants, scopeOf).map((group) => [scopeOf(group[0]), group.map(ruleOf)]));
}

/** Joins first the names that have the same verbs, and then the verbs that have the same names. */
function merged(grants: Grant[]): Grant[] {
  const keyOf = ({ resource, namespace, isOptional }: Grant, ...more: unknown[]): string =>
    JSON.stringify([resource.apiVersion, resource.plural, namespace, isOptional, ...more]);
  const byVerbs = groupBy(grants, (each) => keyOf(each, each.verbs, !each.names)).map((group) => ({
    ...group[0],
    names: group[0].names && [...new Set(group.flatMap(({ names = [] }) => names))],
  }));
  return groupBy(byVerbs, (each) => keyOf(each, each.names)).map((group) => ({
    ...group[0],
    verbs: [...new Set(group.flatMap(({ verbs }) => verbs))],
  }));
}
