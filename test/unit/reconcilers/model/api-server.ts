import { isDeepStrictEqual } from 'node:util';
import jsonPatch from 'fast-json-patch';
import { FIELD_MANAGER } from '../../../../src/kube/marks.js';

const overTheWire = (value) => JSON.parse(JSON.stringify(value));

/** Stores one namespace. A stored object is replaced and never changed, so a list of them is a snapshot. */
export class ApiServer {
  now = 0;
  version = 0;
  /** Each is called with an object before and after a change. */
  listeners = [];
  private readonly kinds = {};

  list(kind) {
    return [...(this.kinds[kind]?.values() ?? [])];
  }

  get(kind, name) {
    return this.kinds[kind]?.get(name);
  }

  ownedBy(owner, kind) {
    return this.list(kind).filter(({ metadata }) =>
      metadata.ownerReferences?.some(({ uid, controller }) => controller && uid === owner.metadata.uid),
    );
  }

  create(draft) {
    const object = overTheWire(draft);
    const creationTimestamp = new Date(this.now).toISOString();
    Object.assign(object.metadata, { namespace: 'shop', uid: `uid-${this.version}`, generation: 1, creationTimestamp });
    return this.store(undefined, object);
  }

  update({ kind, metadata }, change) {
    const before = this.get(kind, metadata.name);
    const after = overTheWire(before);
    change(after);
    if (JSON.stringify(before) === JSON.stringify(after)) return before;
    if (!isDeepStrictEqual(before.spec, after.spec)) after.metadata.generation++;
    return this.store(before, after);
  }

  /** A pod is only marked, and stays until its kubelet erases it. */
  delete(object) {
    if (object.kind !== 'Pod') return this.erase(object);
    this.update(object, ({ metadata }) => {
      metadata.deletionTimestamp ??= new Date(this.now).toISOString();
    });
  }

  erase(object) {
    this.kinds[object.kind].delete(object.metadata.name);
    this.version++;
    for (const listener of this.listeners) listener(object, undefined);
  }

  /** Makes one of a release's writes, if its precondition holds. */
  apply({ verb, object, operations }) {
    const current = this.get(object.kind, object.metadata.name);
    if (verb === 'create') {
      if (!current) this.create({ ...object, metadata: withOurEntry(object.metadata) });
    } else if (current?.metadata.uid === object.metadata.uid) {
      if (verb === 'patch') this.patch(current, overTheWire(operations));
      else if (object.kind === 'Pod' || current.metadata.resourceVersion === object.metadata.resourceVersion)
        this.delete(current);
    }
  }

  private patch(current, operations) {
    const patched = overTheWire(current);
    try {
      jsonPatch.applyPatch(patched, operations, true);
    } catch (error) {
      // As in the runner, a refusal is a conflict only if the object has changed since it was read.
      if (error.name === 'TEST_OPERATION_FAILED' || error.name.startsWith('OPERATION_PATH')) return;
      throw error;
    }
    const setsOwners = operations.some(({ path }) => path === '/metadata/managedFields');
    if (setsOwners) patched.metadata.managedFields = patched.metadata.managedFields.filter(({ manager }) => manager);
    else patched.metadata = withOurEntry(patched.metadata);
    if (current.kind === 'Deployment') {
      validateStrategy(patched.spec.strategy);
      // Only a Deployment's generation follows its annotations too.
      const isAnnotated = !isDeepStrictEqual(current.metadata.annotations, patched.metadata.annotations);
      if (isAnnotated && isDeepStrictEqual(current.spec, patched.spec)) patched.metadata.generation++;
    }
    this.update(current, (draft) => Object.assign(draft, patched));
  }

  private store(before, after) {
    after.metadata.resourceVersion = String(++this.version);
    this.kinds[after.kind] ??= new Map();
    this.kinds[after.kind].set(after.metadata.name, after);
    for (const listener of this.listeners) listener(before, after);
    return after;
  }
}

function withOurEntry(metadata) {
  const others = (metadata.managedFields ?? []).filter(({ manager }) => manager !== FIELD_MANAGER);
  return { ...metadata, managedFields: [...others, { manager: FIELD_MANAGER, operation: 'Update' }] };
}

function validateStrategy(strategy) {
  const amounts = Object.values(strategy.rollingUpdate ?? {}).map((amount) => Number.parseInt(amount, 10));
  const isValid = strategy.type === 'Recreate' ? amounts.length === 0 : amounts.some((amount) => amount > 0);
  if (!isValid) throw new Error(`The API server rejects the strategy ${JSON.stringify(strategy)}.`);
}
