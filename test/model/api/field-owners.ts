import { isDeepStrictEqual } from 'node:util';
import { timestamp } from '../objects.js';

/** The lists whose items are owned one by one, and the fields that tell the items apart. */
const LIST_KEYS = {
  ...Object.fromEntries(['containers', 'initContainers', 'env', 'volumes'].map((list) => [`f:${list}`, ['name']])),
  'f:volumeMounts': ['mountPath'],
  'f:ownerReferences': ['uid'],
  'f:ports': ['containerPort', 'port', 'protocol'],
};
const ATOMIC_MAPS = ['f:selector', 'f:nodeSelector'];

/** The `managedFields` after a write: whoever changes a field takes it from its owners. There is no server-side apply. */
export function ownersAfter(before, after, manager) {
  const given =
    after.metadata.managedFields?.length > 0 ? after.metadata.managedFields : before?.metadata.managedFields;
  const entries = (given ?? []).filter((entry) => entry.manager);
  // An object whose owners were cleared is not tracked again.
  if (before && entries.length === 0) return undefined;
  const [earlier, later] = [before ?? { metadata: {} }, after].map(ownable);
  const [set, unset] = [changedFields(earlier, later), changedFields(later, earlier)];
  const kept = entries.map((entry) => ({ ...entry, fieldsV1: without(without(entry.fieldsV1, unset), set) }));
  const own = kept.find((entry) => entry.manager === manager && entry.operation === 'Update' && !entry.subresource);
  if (set) {
    const entry = { manager, operation: 'Update', apiVersion: after.apiVersion, time: timestamp() };
    kept.push({ ...entry, fieldsType: 'FieldsV1', fieldsV1: union(own?.fieldsV1, set) });
  }
  const order = ({ operation, time, manager }) => `${operation} ${time} ${manager}`;
  const owners = kept.filter((entry) => entry.fieldsV1 && !(set && entry === own));
  return owners.length > 0 ? owners.sort((a, b) => (order(a) < order(b) ? -1 : 1)) : undefined;
}

function ownable({ apiVersion, kind, status, metadata: { labels, annotations, ownerReferences }, ...rest }) {
  return { ...rest, metadata: { labels, annotations, ownerReferences } };
}

/** A value's parts by their names in `fieldsV1`, unless it is owned whole. */
function partsOf(value, name) {
  if (typeof value !== 'object' || value === null || ATOMIC_MAPS.includes(name)) return undefined;
  if (!Array.isArray(value)) return new Map(Object.entries(value).map(([key, part]) => [`f:${key}`, part]));
  return LIST_KEYS[name] && new Map(value.map((item) => [`k:${JSON.stringify(item, LIST_KEYS[name])}`, item]));
}

/** The fields of `after` that `before` lacks, or has with another value. */
function changedFields(before, after, name) {
  if (after === undefined || isDeepStrictEqual(before, after)) return undefined;
  const parts = partsOf(after, name);
  if (!parts) return {};
  const earlier = partsOf(before, name);
  const changed = [...parts].map(([key, part]) => [key, changedFields(earlier?.get(key), part, key)]);
  return fieldSet([['.', earlier ? undefined : {}], ...changed]);
}

function without(fields, taken) {
  if (!fields || !taken) return fields;
  return fieldSet(Object.entries(fields).map(([key, child]) => [key, without(child, taken[key])]));
}

function union(a = {}, b = {}) {
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, union(a[key], b[key])]));
}

function fieldSet(entries) {
  const present = entries.filter(([, child]) => child);
  return present.length > 0 ? Object.fromEntries(present) : undefined;
}
