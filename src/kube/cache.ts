import { EventEmitter, once, setMaxListeners } from 'node:events';
import pMap from 'p-map';
import { groupBy } from '../group-by.js';
import type { Client } from './client.js';
import type { Address, AnyObject, Kind, Objects, Resource, WorkloadKind } from './kinds.js';
import { isWorkload, keyOf, qualifiedKind } from './objects.js';
import { type Reading, readMany } from './readings.js';
import { Watch, type WatchSpec } from './watch.js';

/** The longest delay that a timer takes. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** These follow from other objects, so what serves can be told without them. */
const BY_PRODUCTS = ['ReplicaSet', 'ControllerRevision', 'EndpointSlice', 'Event', 'Job'];

/** The watched objects at one moment, by their qualified kind. */
export type Snapshot = { readonly [K in Kind]?: readonly Objects[K][] };

/** The objects of any kind, custom ones too. */
export function objectsOf<T extends AnyObject>(
  snapshot: Snapshot,
  { apiVersion }: Resource,
  kind: T['kind'],
): readonly T[] {
  return (snapshot as Record<string, readonly T[] | undefined>)[qualifiedKind({ kind, apiVersion })] ?? [];
}

/** Several watches, read as one. */
export class Cache {
  /** The objects that are read and not watched, by `keyOf`. A stale one fails a write's precondition, and is read again. */
  readonly read = new Map<string, AnyObject | undefined>();
  private readonly watches: Watch[];
  private readonly closing = new AbortController();
  private readonly changes = new EventEmitter();
  private changedSinceSnapshot = false;

  constructor(
    private readonly client: Client,
    watchSpecs: WatchSpec[],
    private readonly readings: Reading[] = [],
  ) {
    setMaxListeners(0, this.closing.signal);
    this.watches = watchSpecs.map(
      (watchSpec) => new Watch(client, watchSpec, () => this.announce(), this.closing.signal),
    );
  }

  async start(): Promise<void> {
    await Promise.all([this.reread(), ...this.watches.map((watch) => watch.start())]);
  }

  snapshot(namespace?: string): Snapshot {
    this.changedSinceSnapshot = false;
    return this.peek(namespace);
  }

  /** The same, for an onlooker: what it sees is still news to `changed`. */
  peek(namespace?: string): Snapshot {
    const watches = this.watches.filter(
      ({ watchSpec }) => namespace === undefined || namespace === (watchSpec.shownIn ?? watchSpec.namespace),
    );
    // A pod that moves from one watch to another is in both for a moment; the newer state counts.
    const newest = new Map<string, AnyObject>();
    for (const [uid, object] of watches.flatMap((watch) => [...watch.objects])) {
      const rival = newest.get(uid)?.metadata.resourceVersion;
      if (!rival || Number(object.metadata.resourceVersion) > Number(rival)) newest.set(uid, object);
    }
    return Object.fromEntries(groupBy([...newest.values()], qualifiedKind).map((all) => [qualifiedKind(all[0]), all]));
  }

  /**
   * Resolves when there is news since the last snapshot, the time is up, or the signal fires.
   * It throws the failure of a watch once, so that a rollback can still do with what it knows.
   */
  async changed(withinMs: number, signal: AbortSignal): Promise<void> {
    const failure = this.watches.find((watch) => watch.failure)?.failure;
    if (failure) {
      for (const watch of this.watches) watch.failure = undefined;
      throw failure;
    }
    if (this.changedSinceSnapshot) return;
    const timer = setTimeout(() => this.changes.emit('change'), Math.min(Math.ceil(withinMs), LONGEST_TIMER_MS));
    await once(this.changes, 'change', { signal }).catch(() => undefined);
    clearTimeout(timer);
  }

  /** Checks the watches against a fresh read, for when one may have gone silent. */
  async refresh(scope: 'all' | 'serving' | 'pods' = 'all'): Promise<void> {
    const isInScope = ({ kind }: Watch): boolean => (scope === 'pods' ? kind === 'Pod' : !BY_PRODUCTS.includes(kind));
    const chosen = this.watches.filter((watch) => scope === 'all' || (isInScope(watch) && !watch.isDormant));
    await Promise.all([scope === 'all' && this.reread(), ...chosen.map((watch) => watch.refresh())]);
  }

  /** Reads again the objects that are not watched. */
  async reread(): Promise<void> {
    const { client, closing, read } = this;
    const qualified = ({ resource: { apiVersion }, address }: Reading): Address => ({ ...address, apiVersion });
    const readOne = async (each: Reading): Promise<void> => {
      read.set(keyOf(qualified(each)), await client.at(each.resource).get(each.address, { signal: closing.signal }));
    };
    // Unlike other kinds, workloads may be listed by whoever releases them.
    const readWorkloads = async (addresses: Address<WorkloadKind>[]): Promise<void> => {
      const found = new Map((await readMany(client, addresses)).map((workload) => [keyOf(workload), workload]));
      for (const key of addresses.map(keyOf)) read.set(key, found.get(key));
    };
    const others = this.readings.filter((each) => !isWorkload(qualified(each)));
    const workloads = this.readings.map(qualified).filter(isWorkload);
    await Promise.all([readWorkloads(workloads), pMap(others, readOne, { concurrency: 16 })]);
  }

  learn(object: AnyObject): void {
    this.noteRead(keyOf(object), object);
    for (const watch of this.watches) watch.learn(object);
  }

  forget(object: AnyObject): void {
    this.noteRead(keyOf(object), undefined);
    for (const watch of this.watches) watch.forget(object);
  }

  [Symbol.dispose](): void {
    this.closing.abort();
  }

  private noteRead(key: string, state: AnyObject | undefined): void {
    if (!this.read.has(key)) return;
    this.read.set(key, state);
    this.announce();
  }

  /** Ends a wait in `changed`, also for news from elsewhere. */
  announce(): void {
    this.changedSinceSnapshot = true;
    this.changes.emit('change');
  }
}
