import { drive } from '../engine/drive.js';
import type { Session } from '../engine/session.js';
import { referencesOf } from '../kube/config-references.js';
import type { Address, OwnerReference, Workload } from '../kube/kinds.js';
import { addressOf, byNamespace, referenceTo } from '../kube/objects.js';
import type { Result } from '../model/result.js';
import { endsAtFirstWave } from '../model/steps.js';
import { type ReleaseArgs, settingsOf } from '../planner/args.js';
import { digestOf } from '../planner/change.js';
import { alreadyThere, diffOf } from '../planner/dry-run.js';
import { withGateFiles } from '../planner/gating.js';
import type { Proposal } from '../planner/proposal.js';
import { typeOf } from '../reconcilers/registry.js';
import type { Lock } from '../store/lock.js';
import { ReleaseRecord } from '../store/record.js';
import { FORMAT, type ReleaseState } from '../store/state.js';
import { scopeFor } from './holding.js';

/** It carries the guard's whole program, so only a command with `--detach` loads it. */
export async function detaching({ options }: ReleaseArgs): Promise<typeof import('./detach.js') | undefined> {
  return options.detach === true ? import('./detach.js') : undefined;
}

/** Records a release, and runs it. `prerequisites` are those that were created for it. */
export async function begin(
  session: Session,
  args: ReleaseArgs,
  lock: Lock,
  proposal: Proposal,
  prerequisites: Address[],
): Promise<Result> {
  const { key, home, plan, changes, warnings, gating } = proposal;
  if (changes.length === 0) return alreadyThere(session, proposal);
  const detach = await detaching(args);
  // A release that has queued behind another was planned only under the lock.
  await detach?.checkDetach(session, args, proposal);
  const workloads = changes.filter(({ entry }) => entry.role !== 'object');
  const claims = workloads.map(
    ({ live, address: { kind, metadata } }) => live ?? addressOf(kind, metadata.namespace, metadata.name),
  );
  const addresses = changes.map(({ address }) => address);
  await lock.acquire(scopeFor(claims.length > 0 ? claims : addresses, home));
  session.signal.throwIfAborted();
  session.emit({ type: 'planned', diff: diffOf(changes) });
  for (const warning of warnings) session.emit({ type: 'notice', level: 'warning', ...warning });

  const ownersAmong = (own: (Workload | Address)[]): OwnerReference[] =>
    own.flatMap((each) => ('spec' in each ? referenceTo(each) : []));
  const { [home]: owners = [], ...anchors } = Object.fromEntries(
    byNamespace(claims).map(([namespace, own]) => [namespace, ownersAmong(own)]),
  );
  // The last revision that used a copy may have been pruned since the last release.
  const copiesIn = changes
    .filter(({ templates }) => templates.some((template) => referencesOf(template).length > 0))
    .map(({ address }) => address.metadata.namespace);
  const id = args.id ?? session.newId ?? key;
  const now = new Date().toISOString();
  const needsFormat2 =
    args.change.waits ||
    plan.some(endsAtFirstWave) ||
    changes.some(({ entry, spec }) => typeOf(entry).needsFormat2?.(spec));
  const state: Omit<ReleaseState, 'chunks'> = {
    ...{
      format: needsFormat2 ? FORMAT : 1,
      id,
      key,
      strategy: args.strategy.name,
      startedAt: now,
      updatedAt: now,
    },
    ...{ holder: lock.holder, settings: settingsOf(args), plan, place: 0, phase: 'new' },
    members: changes.map(({ entry }) => entry),
    command: args.change.undo ? 'undo' : args.change.restart ? 'restart' : undefined,
    gates: gating?.state,
    guard: detach?.guardOf(proposal),
    ...{ anchors, foundations: prerequisites, copiesIn: [...new Set(copiesIn)] },
  };
  const specs = changes.map(({ spec }) => spec);
  const contents = { specs: withGateFiles(specs, gating), change: digestOf(args.change) };
  const record = await ReleaseRecord.create(session.client, { namespace: home, owners }, state, contents, lock.fence);
  await lock.open(record);
  // The record has its own copy of the state, and gates write to theirs.
  record.state.gates = gating?.state;
  const run = { lock, record, specs, gating };
  const ended = await (detach?.driveDetached(session, args, run) ?? drive(session, run));
  const wasThere = ended.outcome === 'succeeded' && changes.every((change) => change.state === 'unsettled');
  return wasThere ? { ...ended, outcome: 'unchanged', reason: 'AlreadyReleased' } : ended;
}
