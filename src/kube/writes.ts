import { isDeepStrictEqual } from 'node:util';
import jsonPatch, { type Operation } from 'fast-json-patch';
import { klona } from 'klona/json';
import type { Cache } from './cache.js';
import type { CallOptions, Client, WriteOptions } from './client.js';
import { hasStatus } from './errors.js';
import type { AnyObject, Draft, ManagedFields, Resource } from './kinds.js';
import { FIELD_MANAGER } from './marks.js';
import { annotate, isKind, isWorkload } from './objects.js';

/** A change to the cluster, as data. Each carries a precondition, so it is safe to send twice or late. */
export type Write = (
  | { verb: 'create'; object: Draft; manager?: string }
  | { verb: 'patch'; object: AnyObject; operations: Operation[] }
  | { verb: 'delete'; object: AnyObject }
) & {
  /** For a kind that is not one of `RESOURCES`. */
  resource?: Resource;
  /** A refusal is news for whoever asked, and no reason to fail the release. */
  optional?: boolean;
  /** A router's write. Like one to a Service, it stops no pod. */
  movesTraffic?: true;
};

export function onlyMovesTraffic({ movesTraffic, object }: Write): boolean {
  return movesTraffic ?? isKind(object, 'Service');
}

export function create(object: Draft): Write {
  return { verb: 'create', object };
}

export function remove(object: AnyObject): Write {
  return { verb: 'delete', object };
}

type Annotations = Record<string, string | undefined>;

/** The write that makes this change to the object, and annotates it: none if it is already so. */
export function edit<T extends AnyObject>(object: T, change: (draft: T) => void, marks: Annotations = {}): Write[] {
  // Most calls find nothing to change, and the field owners are most of what there is to copy and compare.
  const { managedFields: _, ...metadata } = object.metadata;
  const before = { ...object, metadata };
  const draft = klona(before);
  change(draft);
  annotate(draft, marks);
  const operations = jsonPatch.compare(before, draft, true).filter(isSafeToSend);
  if (operations.length === 0) return [];
  // A busy workload's status, and so its resourceVersion, can change faster than a write travels.
  const isBusy = isWorkload(object) || isKind(object, 'ReplicaSet');
  const preconditions = [expect(object, 'uid'), expect(object, isBusy ? 'generation' : 'resourceVersion')];
  return [{ verb: 'patch', object, operations: [...preconditions, ...operations] }];
}

/** The write that sets these annotations, and removes those given as `undefined`. */
export function annotating(object: AnyObject, annotations: Annotations): Write[] {
  return edit(object, (draft) => annotate(draft, annotations));
}

/**
 * The server compares a `test` byte by byte with its own JSON, in which `<` is `\u003c`, so free text would never
 * match. Only metadata needs such tests, since a generation does not cover it.
 */
function isSafeToSend(operation: Operation): boolean {
  if (operation.op !== 'test') return true;
  return operation.path.startsWith('/metadata/') && /^"?[\w./:-]*"?$/.test(JSON.stringify(operation.value));
}

export function expect({ metadata }: AnyObject, field: 'uid' | 'generation' | 'resourceVersion'): Operation {
  return { op: 'test', path: `/metadata/${field}`, value: metadata[field] };
}

/**
 * Gives back the fields that our writes took over, or the next server-side apply would fail with a conflict.
 * A manager that has written since `before` was recorded keeps what it has now.
 */
export function returnFields(object: AnyObject, before: ManagedFields[] = []): Write[] {
  const current = object.metadata.managedFields ?? [];
  const others = current.filter((entry) => entry.manager !== FIELD_MANAGER);
  if (others.length === current.length) return [];
  const keyOf = ({ manager, operation, subresource }: ManagedFields): string =>
    `${manager} ${operation} ${subresource}`;
  const entries = new Map(
    before.filter((entry) => entry.manager !== FIELD_MANAGER).map((entry) => [keyOf(entry), entry]),
  );
  for (const entry of others) {
    const isStatus = entry.subresource === 'status';
    if (isStatus || entries.get(keyOf(entry))?.time !== entry.time) entries.set(keyOf(entry), entry);
  }
  // The server ignores an empty list, and clears the field for a list of one empty entry.
  const value = entries.size > 0 ? [...entries.values()] : [{}];
  const operations: Operation[] = [
    expect(object, 'resourceVersion'),
    { op: 'add', path: '/metadata/managedFields', value },
  ];
  return [{ verb: 'patch', object, operations }];
}

/** Every change that is not to a record or a lock is sent from here. Resolves to the object, unless it is gone. */
export function send(write: Write, anyClient: Client, options: WriteOptions = {}): Promise<AnyObject | undefined> {
  const client = anyClient.at(write.resource);
  const { verb, object } = write;
  if (!options.dryRun) client.connection.log.info({ verb, kind: object.kind, name: object.metadata.name }, 'write');
  if (verb === 'create') return client.create<string>(object, { ...options, manager: write.manager });
  return verb === 'patch' ? client.patch(object, write.operations, options) : client.delete(object, options);
}

/**
 * Makes a write and shows the cache its result. If the object had changed meanwhile, the cache is shown
 * that instead, so that the write is decided on again.
 */
export async function perform(write: Write, client: Client, cache: Cache, options: CallOptions): Promise<void> {
  try {
    const written = await send(write, client, { ...options, ifUnchanged: write.object.kind !== 'Pod' });
    if (written) cache.learn(written);
    else cache.forget(write.object as AnyObject);
  } catch (error) {
    // A JSON patch whose test fails is a 422, like an invalid one: only a fresh read tells them apart.
    if (!hasStatus(error, ...(write.verb === 'create' ? [409] : [404, 409, 422]))) throw error;
    const fresh = await client.at(write.resource).get(write.object, { signal: options.signal });
    if (write.verb !== 'create') {
      // A custom object reads differently, at the same version, once its schema has changed.
      const isSame = write.resource
        ? isDeepStrictEqual(fresh, write.object)
        : fresh?.metadata.resourceVersion === write.object.metadata.resourceVersion;
      if (isSame) throw error;
      if (fresh?.metadata.uid !== write.object.metadata.uid) cache.forget(write.object);
    }
    if (fresh) cache.learn(fresh);
  }
}
