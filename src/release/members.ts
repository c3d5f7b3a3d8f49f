import { groupBy } from '../group-by.js';
import type { OwnerReference, WorkloadKind } from '../kube/objects.js';
import type { Reading } from '../kube/readings.js';
import type { Interest } from '../kube/watch.js';
import type { Entry, Member, MemberType } from '../member/member.js';
import { plainObjects } from '../objects/member.js';
import { commit, type Plan, replace, usesCandidate, verify } from '../plan/steps.js';
import { drivers } from '../workloads/drivers.js';
import { installs } from '../workloads/install.js';
import { pairs } from '../workloads/pair/member.js';
import type { ReleaseRecord } from './record.js';

/** A member as data. */
export interface Listed {
  entry: Entry;
  subject: unknown;
}

export function typeOf({ role, kind }: Entry): MemberType {
  if (role === 'object') return plainObjects;
  if (role === 'pair') return pairs;
  return role === 'install' ? installs : drivers[kind as WorkloadKind];
}

export function listed({ state }: ReleaseRecord, subjects: unknown[]): Listed[] {
  return state.members.map((entry, index) => ({ entry, subject: subjects[index] }));
}

export function writesPlainObjects({ state }: ReleaseRecord): boolean {
  return state.members.some(({ role }) => role === 'object' || role === 'install');
}

export function membersOf(record: ReleaseRecord, all: Listed[], owners: Map<string, OwnerReference>): Member[] {
  const { id, key, startedAt, settings } = record.state;
  const writesObjects = writesPlainObjects(record) || undefined;
  return all.map(({ entry, subject }) => {
    const owner = owners.get(entry.namespace ?? record.namespace) ?? (owners.get(record.namespace) as OwnerReference);
    return typeOf(entry).member(subject, { id, key, startedAt, settings, record: owner, writesObjects });
  });
}

/** All that the members follow, each thing once. */
export function interestsOf(record: ReleaseRecord, all: Listed[]): { watched: Interest[]; read: Reading[] } {
  const { key, phase } = record.state;
  const wanted = groupBy(all, ({ entry }) => `${entry.namespace} ${entry.role ?? entry.kind}`).flatMap((group) => {
    const [{ entry }] = group;
    const subjects = group.map(({ subject }) => subject);
    return typeOf(entry).interests(subjects, entry.namespace ?? record.namespace, key, phase === 'new');
  });
  const unique = groupBy(wanted, (each) => JSON.stringify(each)).map(([first]) => first);
  return {
    watched: unique.filter((each): each is Interest => !('resource' in each)),
    read: unique.filter((each) => 'resource' in each),
  };
}

/**
 * Fits a strategy's plan to the members. Workloads that cannot follow it get a rolling update just before the commit.
 * If none can, the plan's pauses come first, so that nothing goes live without the approval that they ask for.
 * A first install pauses with its pods up instead: it replaces nothing, and there would be nothing to test.
 */
export function fitPlan(plan: Plan, all: Listed[], joinsRunningApp = false): Plan {
  const moves = new Set(all.map(({ entry, subject }) => typeOf(entry).movesBy(subject)));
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
