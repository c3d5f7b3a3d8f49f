import { isDeepStrictEqual } from 'node:util';
import { controllerOf, copyOf, hasEnded, timestamp } from '../objects.js';
import { ownersAfter } from './field-owners.js';
import { RESOURCES, resourceOf, StatusError } from './resources.js';
import { applyDefaults, validate } from './schema.js';

const WITH_GENERATION = [
  'Deployment',
  'ReplicaSet',
  'StatefulSet',
  'DaemonSet',
  'Job',
  'CronJob',
  'HTTPRoute',
  'GRPCRoute',
];

const keyOf = ({ namespace = '', name }) => `${namespace}/${name}`;
const titleOf = ({ kind, metadata }) => `${resourceOf(kind).name} "${metadata.name}"`;

/**
 * The cluster's objects, and the rules for writing them. A stored object is replaced and never changed, so a list of
 * them is a snapshot. A write without a `manager` is a controller's, which owns no field.
 */
export class Store {
  /** Every change as `[before, after]`. A resourceVersion is a length of this list. */
  readonly changes = [];
  /** Each is called with an object before and after a change. */
  readonly listeners = new Set();
  /** Admission: each gets `{ before, after, manager, dryRun }`, and may change `after` or return the text of a denial. */
  readonly policies = new Set();
  private readonly kinds = Object.fromEntries(RESOURCES.map(({ kind }) => [kind, new Map()]));
  private readonly uids = new Set();
  private created = 0;

  constructor(private readonly chance) {}

  /** The oldest first. */
  list(kind, namespace) {
    const all = [...this.kinds[kind].values()];
    return namespace ? all.filter(({ metadata }) => metadata.namespace === namespace) : all;
  }

  get(kind, namespace, name) {
    return this.kinds[kind].get(keyOf({ namespace, name }));
  }

  /** The object as it is now, unless it is gone or another has its name. */
  latest({ kind, metadata: { namespace, name, uid } }) {
    return this.uids.has(uid) ? this.get(kind, namespace, name) : undefined;
  }

  require({ kind, metadata }) {
    const found = this.get(kind, metadata.namespace, metadata.name);
    if (!found) throw new StatusError(404, `${titleOf({ kind, metadata })} not found`);
    return found;
  }

  exists(uid) {
    return this.uids.has(uid);
  }

  ownedBy(owner, kind) {
    return this.list(kind).filter((object) => controllerOf(object)?.uid === owner.metadata.uid);
  }

  create(draft, { manager, dryRun } = {}) {
    const { status: _, ...object } = copyOf({ apiVersion: resourceOf(draft.kind).apiVersion, ...draft });
    const { kind, metadata } = object;
    if (metadata.namespace) this.require({ kind: 'Namespace', metadata: { name: metadata.namespace } });
    if (metadata.resourceVersion)
      throw new StatusError(400, 'resourceVersion should not be set on objects to be created');
    metadata.name ||= metadata.generateName + this.chance.suffix(5);
    Object.assign(metadata, { uid: `uid-${++this.created}`, creationTimestamp: timestamp() });
    if (WITH_GENERATION.includes(kind)) {
      metadata.generation = 1;
      object.status = {};
    }
    if (kind === 'Pod') object.status = { phase: 'Pending' };
    this.admit(undefined, object, { manager, dryRun });
    if (kind === 'Service') object.spec.clusterIP ||= `192.0.2.${this.created % 255}`;
    if (this.kinds[kind].has(keyOf(metadata))) throw new StatusError(409, `${titleOf(object)} already exists`);
    return dryRun ? object : this.commit(undefined, object);
  }

  /** Stores `after`, which the caller gives up, in place of the object of its name. */
  replace(after, { manager, dryRun } = {}) {
    const before = this.require(after);
    this.checkPreconditions(before, after.metadata);
    const { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp } = before.metadata;
    Object.assign(after.metadata, copyOf({ uid, resourceVersion, generation, creationTimestamp, deletionTimestamp }));
    if (before.status) after.status = before.status;
    if (after.kind === 'Service') after.spec.clusterIP ||= before.spec.clusterIP;
    this.admit(before, after, { manager, dryRun });
    if (isDeepStrictEqual(before, after)) return before;
    // Only a Deployment's generation follows its annotations too.
    const versioned = ({ kind, spec, metadata }) => [spec, kind === 'Deployment' && metadata.annotations];
    if (generation && !isDeepStrictEqual(versioned(before), versioned(after))) after.metadata.generation++;
    return dryRun ? after : this.commit(before, after);
  }

  update(object, change, options) {
    const draft = copyOf(this.require(object));
    change(draft);
    return this.replace(copyOf(draft), options);
  }

  /** Sets top-level fields as a subresource does: no rule applies, and the generation stays. */
  set(object, fields) {
    const before = this.require(object);
    if (Object.entries(fields).every(([key, value]) => isDeepStrictEqual(before[key], value))) return before;
    return this.commit(before, { ...before, ...fields });
  }

  /** Returns a pod that is only marked, and stays until its kubelet has stopped it. */
  delete(object, { manager, dryRun, preconditions = {} } = {}) {
    const before = this.require(object);
    this.checkPreconditions(before, preconditions);
    this.askPolicies(before, undefined, { manager, dryRun });
    const { kind, metadata, spec } = before;
    const grace = kind === 'Pod' && spec.nodeName && !hasEnded(before) && spec.terminationGracePeriodSeconds;
    if (dryRun) return undefined;
    if (!grace) return this.erase(before);
    const marks = { deletionTimestamp: timestamp(), deletionGracePeriodSeconds: grace };
    return this.set(before, { metadata: { ...marks, ...metadata } });
  }

  erase(object) {
    this.commit(this.require(object), undefined);
  }

  private checkPreconditions(stored, wanted) {
    if (['uid', 'resourceVersion'].some((key) => wanted[key] && wanted[key] !== stored.metadata[key]))
      throw new StatusError(409, `Operation cannot be fulfilled on ${titleOf(stored)}: the object has been modified`);
  }

  private admit(before, after, { manager, dryRun }) {
    applyDefaults(after);
    if (manager) {
      after.metadata.managedFields = ownersAfter(before, after, manager);
      if (!after.metadata.managedFields) delete after.metadata.managedFields;
    }
    validate(before, after);
    this.askPolicies(before, after, { manager, dryRun });
  }

  private askPolicies(before, after, writer) {
    for (const policy of this.policies) {
      const denial = policy({ before, after, ...writer });
      if (denial) throw new StatusError(403, `${titleOf(before ?? after)} is forbidden: ${denial}`);
    }
  }

  private commit(before, changed) {
    const { kind, metadata } = before ?? changed;
    const resourceVersion = String(this.changes.length + 1);
    const after = changed && { ...changed, metadata: { ...changed.metadata, resourceVersion } };
    this.changes.push([before, after]);
    if (after) this.kinds[kind].set(keyOf(metadata), after);
    else this.kinds[kind].delete(keyOf(metadata));
    this.uids[after ? 'add' : 'delete'](metadata.uid);
    for (const listener of this.listeners) listener(before, after);
    return after;
  }
}
