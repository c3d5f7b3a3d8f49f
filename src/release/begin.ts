import type { Part } from '../application/parts.js';
import { groupBy } from '../group-by.js';
import { type Address, addressOf, type OwnerReference, referenceTo } from '../kube/objects.js';
import { referencesOf } from '../workloads/references.js';
import { digestOf } from './change.js';
import { drive } from './drive.js';
import { withGateFiles } from './gates/gating.js';
import { scopeFor, settingsOf } from './holding.js';
import type { Lock } from './lock.js';
import { alreadyThere, diffOf } from './previews.js';
import type { Proposal, ReleaseOrder } from './proposal.js';
import { ReleaseRecord } from './record.js';
import type { Result } from './result.js';
import type { Session } from './session.js';
import { FORMAT, type ReleaseState } from './state.js';

/** Records a release, and runs it. `foundations` are those that were laid for it. */
export async function begin(
  session: Session,
  order: ReleaseOrder,
  lock: Lock,
  proposal: Proposal,
  foundations: Address[],
): Promise<Result> {
  const { key, home, plan, members, warnings, gating } = proposal;
  if (members.length === 0) return alreadyThere(session, proposal);
  const workloads = members.filter(({ entry }) => entry.role !== 'object');
  const claims = workloads.map(
    ({ live, address: { kind, metadata } }) => live ?? addressOf(kind, metadata.namespace, metadata.name),
  );
  await lock.acquire(scopeFor(claims.length > 0 ? claims : members.map(({ address }) => address), home));
  session.signal.throwIfAborted();
  session.emit({ type: 'planned', diff: diffOf(members) });
  for (const warning of warnings) session.emit({ type: 'notice', level: 'warning', ...warning });

  const { [home]: owners = [], ...anchors } = ownersByNamespace(workloads);
  // The last revision that used a copy may have been pruned since the last release.
  const copiesIn = members
    .filter(({ templates }) => templates.some((template) => referencesOf(template).length > 0))
    .map(({ address }) => address.metadata.namespace);
  const id = order.id ?? session.newId ?? key;
  const now = new Date().toISOString();
  const state: Omit<ReleaseState, 'chunks'> = {
    ...{ format: FORMAT, id, key, strategy: order.strategy.name, startedAt: now, updatedAt: now },
    ...{ holder: lock.holder, settings: settingsOf(order), plan, place: 0, phase: 'new' },
    members: members.map(({ entry }) => entry),
    command: order.change.undo ? 'undo' : order.change.restart ? 'restart' : undefined,
    gates: gating?.state,
    ...{ anchors, foundations, copiesIn: [...new Set(copiesIn)] },
  };
  const subjects = members.map(({ subject }) => subject);
  const contents = { subjects: withGateFiles(subjects, gating), change: digestOf(order.change) };
  const record = await ReleaseRecord.create(session.client, { namespace: home, owners }, state, contents, lock.fence);
  await lock.open(record);
  // The record has its own copy of the state, and gates write to theirs.
  record.state.gates = gating?.state;
  const ended = await drive(session, { lock, record, subjects, gating });
  const wasThere = ended.outcome === 'succeeded' && members.every((member) => member.state === 'unsettled');
  return wasThere ? { ...ended, outcome: 'unchanged', reason: 'AlreadyReleased' } : ended;
}

function ownersByNamespace(workloads: Part[]): Record<string, OwnerReference[]> {
  const groups = groupBy(workloads, ({ address }) => address.metadata.namespace);
  return Object.fromEntries(
    groups.map((group) => [
      group[0].address.metadata.namespace,
      group.flatMap(({ live }) => (live ? referenceTo(live) : [])),
    ]),
  );
}
