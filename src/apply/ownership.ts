import type { AnyObject, ManagedFields } from '../kube/kinds.js';
import { KUBECTL_MANAGER } from '../kube/marks.js';
import { groupOf, isKind } from '../kube/objects.js';
import { isMap, valueAt } from '../manifests/manifest.js';
import { helmEntriesOf } from './helm.js';
import { lastAppliedOf } from './last-applied.js';

/** The API groups whose lists kubectl merges by key. It replaces those of all others whole, custom kinds' too. */
const STRATEGIC_GROUPS = ['', 'apps', 'batch', 'admissionregistration.k8s.io'];

/** A node of `managedFields`: `f:NAME` is a field, `k:{KEYS}` a list's item, and `v:VALUE` a set's. */
type FieldSet = { [key: string]: FieldSet };

export type Sameness = (wanted: unknown, live: unknown) => boolean;

/**
 * Who has set one field of a live object. `managedFields` also tell by which keys a list's items are known, so
 * no schema is needed, for custom kinds either.
 */
export class Ownership {
  private constructor(
    /** The field in the manifest that kubectl or rollout applied last. */
    private readonly lastApplied: unknown,
    /** Of those who apply whole manifests, such as Helm. */
    private readonly appliers: FieldSet[],
    /** Of everyone else, such as controllers and `kubectl set`. */
    private readonly others: FieldSet[],
    /** Whether the items of a list are merged even if only kubectl has applied it. */
    private readonly isStrategic: boolean,
  ) {}

  static of(live: AnyObject, manifest: object, previous?: object): Ownership {
    // A Secret's `stringData` is stored as `data`, but owned under the name by which it was written.
    const asStored = <T>(fields: T, prefix: string): T =>
      isKind(live, 'Secret') ? withStringDataAsData(fields, prefix) : fields;
    const lastApplied = asStored(previous ?? lastAppliedOf(live), '');
    const fieldsOf = ({ fieldsV1 = {} }: ManagedFields): FieldSet => asStored(fieldsV1 as FieldSet, 'f:');
    const helm = helmEntriesOf(live);
    const isApplier = (entry: ManagedFields): boolean => {
      const { manager, operation, subresource } = entry;
      if (subresource) return false;
      // kubectl also owns the defaults, and its annotation says what the manifest really had.
      if (manager === KUBECTL_MANAGER) return lastApplied === undefined;
      // The same goes for Helm, unless it applies on the server.
      if (previous && operation === 'Update') return false;
      // Controllers apply too, but not the fields that the manifest sets.
      const hasApplied = operation === 'Apply' && (manager === 'kubectl' || overlaps(fieldsOf(entry), manifest));
      return hasApplied || helm.includes(entry);
    };
    const entries = live.metadata.managedFields ?? [];
    return new Ownership(
      lastApplied,
      entries.filter(isApplier).map(fieldsOf),
      entries.filter((entry) => !isApplier(entry)).map(fieldsOf),
      STRATEGIC_GROUPS.includes(groupOf(live.apiVersion ?? '')),
    );
  }

  /** Whether anyone set it, and not the server itself. */
  get isOwned(): boolean {
    return this.wasApplied || this.others.length > 0;
  }

  /** Whether the previous manifest set it. */
  get wasApplied(): boolean {
    return this.lastApplied !== undefined || this.appliers.length > 0;
  }

  /** Whether it goes when the manifest drops it. kubectl removes it whoever else has written there; Helm does not. */
  get isDropped(): boolean {
    return this.lastApplied !== undefined || (this.appliers.length > 0 && this.others.length === 0);
  }

  /** A map that is applied as one value, such as a selector. */
  get isAtomic(): boolean {
    return this.appliers.length > 0 && [...this.appliers, ...this.others].every(isLeaf);
  }

  /** How to tell the items of a list apart. Nothing for a list that is one value. */
  get sameness(): Sameness | undefined {
    const entry = [...this.appliers, ...this.others].flatMap(Object.keys).find((key) => /^[kv]:/.test(key));
    if (entry === undefined || (!this.isStrategic && this.appliers.length === 0)) return undefined;
    if (entry.startsWith('v:')) return Object.is;
    const keys = Object.keys(JSON.parse(entry.slice(2)));
    // A port's protocol is the one key that has a default.
    const keyOf = (item: unknown, key: string): unknown =>
      valueAt(item, [key]) ?? (key === 'protocol' ? 'TCP' : undefined);
    return (wanted, live) => keys.every((key) => keyOf(wanted, key) === keyOf(live, key));
  }

  field(name: string): Ownership {
    const applied = valueAt(this.lastApplied, [name]) ?? undefined;
    // Replacing these would take other controllers' finalizers and owners away.
    return this.below(applied, (key) => key === `f:${name}`, this.isStrategic || name === 'metadata');
  }

  item(item: unknown, isSame: Sameness): Ownership {
    const applied = Array.isArray(this.lastApplied) ? this.lastApplied.find((each) => isSame(each, item)) : undefined;
    return this.below(applied, (key) => /^[kv]:/.test(key) && isSame(JSON.parse(key.slice(2)), item), this.isStrategic);
  }

  private below(lastApplied: unknown, isChild: (key: string) => boolean, isStrategic: boolean): Ownership {
    const children = (sets: FieldSet[]): FieldSet[] =>
      sets.flatMap((set) => Object.entries(set).flatMap(([key, child]) => (isChild(key) ? [child] : [])));
    return new Ownership(lastApplied, children(this.appliers), children(this.others), isStrategic);
  }
}

function isLeaf(set: FieldSet): boolean {
  return Object.keys(set).length === 0;
}

function overlaps(set: FieldSet = {}, manifest: unknown): boolean {
  return Object.entries(set).some(([key, child]) => {
    const value = key.startsWith('f:') ? valueAt(manifest, [key.slice(2)]) : undefined;
    if (value === undefined) return false;
    // Whoever adds an item to a list, or a field to an item, has not applied the list.
    return isLeaf(child) ? key !== 'f:replicas' : isMap(value) && overlaps(child, value);
  });
}

function withStringDataAsData<T>(fields: T, prefix: string): T {
  const [data, stringData] = ['data', 'stringData'].map((name) => valueAt(fields, [prefix + name]));
  return isMap(stringData) ? { ...fields, [`${prefix}data`]: { ...(data as object), ...stringData } } : fields;
}
