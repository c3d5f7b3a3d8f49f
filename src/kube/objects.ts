import { groupBy } from '../group-by.js';
import {
  type Address,
  type AnyObject,
  type Draft,
  type Kind,
  type Objects,
  type OwnerReference,
  RESOURCES,
  type ReplicaSet,
  WORKLOAD_KINDS,
  type Workload,
} from './kinds.js';

export function groupOf(apiVersion: string): string {
  return apiVersion.split('/').at(-2) ?? '';
}

/** The kind alone if it is one of `RESOURCES`, and otherwise with its API group, as in `Service.serving.knative.dev`. */
export function qualifiedKind({ kind, apiVersion }: Pick<Address, 'kind' | 'apiVersion'>): string {
  return !apiVersion || apiVersion === RESOURCES[kind as Kind]?.apiVersion ? kind : `${kind}.${groupOf(apiVersion)}`;
}

/** Whether it is Kubernetes' own kind of that name, and not a custom one such as Knative's Service. */
export function isKind<K extends Kind>(object: Draft, kind: K): object is Objects[K] & Draft {
  return qualifiedKind(object) === kind;
}

export function isWorkload(object: Draft): object is Workload {
  return WORKLOAD_KINDS.some((kind) => isKind(object, kind));
}

/** Equal for two addresses of one object. The API group counts, since two groups may each have a Gateway. */
export function keyOf({ kind, apiVersion = RESOURCES[kind as Kind]?.apiVersion ?? '', metadata }: Address): string {
  return `${groupOf(apiVersion)}/${kind}/${metadata.namespace ?? ''}/${metadata.name}`;
}

export function addressOf<K extends string>(kind: K, namespace: string, name: string): Address<K> {
  return { kind, metadata: { namespace, name } };
}

/** The name that kubectl would print, such as `deployment/web`. */
export function titleOf(object: Address): string {
  return `${object.kind.toLowerCase()}/${object.metadata.name}`;
}

export function nameOf(object: Address): string {
  return object.metadata.name;
}

/** `blockOwnerDeletion` is never set: it needs permissions that the stock `edit` role lacks. */
export function referenceTo({ kind, apiVersion, metadata: { name, uid } }: AnyObject): OwnerReference {
  return { apiVersion: apiVersion ?? RESOURCES[kind as Kind].apiVersion, kind, name, uid };
}

export function controllerOf(object: AnyObject): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}

const byController = new WeakMap<readonly AnyObject[], Map<string | undefined, AnyObject[]>>();

/** Each of a release's workloads asks the same list, so that is indexed once. It must not be changed afterwards. */
export function controlledBy<T extends AnyObject>(owner: AnyObject, objects: readonly T[]): readonly T[] {
  const uidOf = (object: AnyObject): string | undefined => controllerOf(object)?.uid;
  const index = byController.get(objects) ?? new Map(groupBy(objects, uidOf).map((own) => [uidOf(own[0]), own]));
  byController.set(objects, index);
  return (index.get(owner.metadata.uid) ?? []) as T[];
}

export function isDeleted(object: AnyObject): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

/** Until the controller has seen the last write, the counters in `status` are the old ones. */
export function isObserved(object: Workload | ReplicaSet): boolean {
  return (object.status?.observedGeneration ?? 0) >= (object.metadata.generation ?? 0);
}

/** Sets annotations, and removes those given as `undefined`. */
export function annotate(object: Draft, annotations: Record<string, string | undefined>): void {
  for (const [key, value] of Object.entries(annotations)) {
    if (value === undefined) delete object.metadata.annotations?.[key];
    else object.metadata.annotations = { ...object.metadata.annotations, [key]: value };
  }
}

export function byNamespace<T extends Address>(objects: T[]): [namespace: string, objects: T[]][] {
  return groupBy(objects, ({ metadata }) => metadata.namespace).map((group) => [group[0].metadata.namespace, group]);
}
