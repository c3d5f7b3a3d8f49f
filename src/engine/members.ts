import { groupBy } from '../group-by.js';
import type { OwnerReference, WorkloadKind } from '../kube/objects.js';
import type { Reading } from '../kube/readings.js';
import type { WatchSpec } from '../kube/watch.js';
import type { Reconciler, ReconcilerType, RecordEntry } from '../model/reconciler.js';
import { commit, type Plan, replace, usesCandidate, verify } from '../model/steps.js';
import { pairs } from '../reconcilers/paired-deployments/reconciler.js';
import { drivers } from '../reconcilers/registry.js';
import { plainObjects } from '../reconcilers/resource/reconciler.js';
import { installs } from '../reconcilers/workload/install.js';
import type { ReleaseRecord } from '../store/record.js';

/** A member as data. */
export interface Listed {
  entry: RecordEntry;
  spec: unknown;
}

export function typeOf({ role, kind }: RecordEntry): ReconcilerType {
  if (role === 'object') return plainObjects;
  if (role === 'pair') return pairs;
  return role === 'install' ? installs : drivers[kind as WorkloadKind];
}

export function listed({ state }: ReleaseRecord, specs: unknown[]): Listed[] {
  return state.members.map((entry, index) => ({ entry, spec: specs[index] }));
}

export function writesPlainObjects({ state }: ReleaseRecord): boolean {
  return state.members.some(({ role }) => role === 'object' || role === 'install');
}

export function reconcilersOf(record: ReleaseRecord, all: Listed[], owners: Map<string, OwnerReference>): Reconciler[] {
  const { id, key, startedAt, settings } = record.state;
  const writesObjects = writesPlainObjects(record) || undefined;
  return all.map(({ entry, spec }) => {
    const owner = owners.get(entry.namespace ?? record.namespace) ?? (owners.get(record.namespace) as OwnerReference);
    return typeOf(entry).reconciler(spec, { id, key, startedAt, settings, record: owner, writesObjects });
  });
}

/** All that the members follow, each thing once. */
export function watchSpecsOf(record: ReleaseRecord, all: Listed[]): { watched: WatchSpec[]; read: Reading[] } {
  const { key, phase } = record.state;
  const wanted = groupBy(all, ({ entry }) => `${entry.namespace} ${entry.role ?? entry.kind}`).flatMap((group) => {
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

/**
 * Fits a strategy's plan to the members. Workloads that cannot follow it get a rolling update just before the commit.
 * If none can, the plan's pauses come first, so that nothing goes live without the approval that they ask for.
 * A first install pauses with its pods up instead: it replaces nothing, and there would be nothing to test.
 */
export function fitPlan(plan: Plan, all: Listed[], joinsRunningApp = false): Plan {
  const moves = new Set(all.map(({ entry, spec }) => typeOf(entry).movesBy(spec)));
  const pauses = moves.has('shift') ? [] : plan.filter(({ kind }) => kind === 'pause');
  const onlyCreates = all.every(({ entry }) => entry.role === 'install' || entry.action === 'create');
  if (onlyCreates && !joinsRunningApp && all.some(({ entry }) => entry.role === 'install'))
    return [{ kind: 'apply' }, verify(), ...pauses, commit()];
  const opening: Plan = moves.has('apply') ? [...pauses, { kind: 'apply' }] : pauses;
  if (!moves.has('shift') && !moves.has('replace')) {
    const hasPods = all.some(({ entry }) => entry.role !== 'object');
    return [...opening, ...(hasPods ? [verify()] : []), commit()];
  }
  if (!usesCandidate(plan) || !moves.has('replace')) return [...opening, ...plan];
  const limits = plan.findLast((step) => step.kind === 'shift')?.limits;
  return [...opening, ...(moves.has('shift') ? plan.slice(0, -1) : []), replace('rolling', limits), verify(), commit()];
}
