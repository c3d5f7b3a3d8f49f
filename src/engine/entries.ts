import { groupBy } from '../group-by.js';
import type { OwnerReference } from '../kube/kinds.js';
import type { Reading } from '../kube/readings.js';
import type { WatchSpec } from '../kube/watch.js';
import type { Failure, Reconciler, RecordEntry } from '../model/reconciler.js';
import type { RouterPlugin } from '../model/router-plugin.js';
import { viaOf } from '../model/steps.js';
import { typeOf } from '../reconcilers/registry.js';
import { plainObjects, type ResourceSpec } from '../reconcilers/resource/reconciler.js';
import type { ReleaseRecord } from '../store/record.js';

/** All that a reconciler is made from. */
export interface EntryWithSpec {
  entry: RecordEntry;
  spec: unknown;
}

export function entriesOf({ state }: ReleaseRecord, specs: unknown[]): EntryWithSpec[] {
  return state.members.map((entry, index) => ({ entry, spec: specs[index] }));
}

/** Not those of an app's revision, its hooks and its pruning, which have the same role. */
export function plainSpecsAmong(all: EntryWithSpec[]): ResourceSpec[] {
  return all.flatMap(({ entry, spec }) => (typeOf(entry) === plainObjects ? (spec as ResourceSpec) : []));
}

export function writesPlainObjects({ state }: ReleaseRecord): boolean {
  return state.members.some(
    ({ role, action = 'update' }) =>
      role === 'install' || (role === 'object' && (action === 'create' || action === 'update')),
  );
}

export function secretsOf(all: EntryWithSpec[]): string[] {
  return all.flatMap(({ entry, spec }) => typeOf(entry).secrets?.(spec) ?? []);
}

export function reconcilersOf(
  record: ReleaseRecord,
  all: EntryWithSpec[],
  owners: Map<string, OwnerReference>,
  routers: RouterPlugin[],
): Reconciler[] {
  const { id, key, startedAt, settings, plan } = record.state;
  const via = viaOf(plan);
  const writesObjects = writesPlainObjects(record) || undefined;
  const cause = (): Failure | undefined => record.state.guard && (record.state.failure ?? record.state.abortedFor);
  return all.map(({ entry, spec }) => {
    const owner = owners.get(entry.namespace ?? record.namespace) ?? (owners.get(record.namespace) as OwnerReference);
    return typeOf(entry).reconciler(spec, {
      id,
      key,
      startedAt,
      settings,
      record: owner,
      writesObjects,
      cause,
      via,
      routers,
    });
  });
}

/** All that the reconcilers follow, each thing once. */
export function watchSpecsOf(record: ReleaseRecord, all: EntryWithSpec[]): { watched: WatchSpec[]; read: Reading[] } {
  const { key, phase } = record.state;
  const wanted = groupBy(all, ({ entry }) => entry.namespace)
    .flatMap((neighbours) => groupBy(neighbours, ({ entry }) => typeOf(entry)))
    .flatMap((group) => {
      const [{ entry }] = group;
      const specs = group.map(({ spec }) => spec);
      return typeOf(entry).watchSpecs(specs, entry.namespace ?? record.namespace, key, phase === 'new');
    });
  const unique = groupBy(wanted, (each) => JSON.stringify(each)).map(([first]) => first);
  return {
    watched: unique.filter((each): each is WatchSpec => !('address' in each)),
    read: unique.filter((each) => 'address' in each),
  };
}
