import { type DryRunWrite, denialOf, dryRunWrites, rejected } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import { titleOf } from '../../kube/objects.js';
import { remove, type Write } from '../../kube/writes.js';
import { keepsVersionsApart, type Plan } from '../../model/steps.js';
import { holding } from '../workload/annotations.js';
import type { Intent } from '../workload/driver.js';
import { deletesClaims, limitsIn, ON_DELETE, partitionAt, partitionOf, surging } from './kind.js';
import { type DesiredFields, grant } from './patch.js';
import { livePodsOf, type Roster } from './roster.js';
import type { Spec } from './state.js';

/** Tries each kind of write that the release needs. It returns a strategy that is denied, if it can do without it. */
export async function dryRunPodSet(
  client: Client,
  roster: Roster,
  spec: Spec,
  { key, plan }: Intent,
): Promise<Spec['avoids']> {
  const { kind, workload } = roster;
  const title = titleOf(workload);
  const own = spec.strategy ?? kind.strategyOf(workload);
  const writing = (desired: DesiredFields): Write =>
    holding(workload, key, workload, (draft) => grant(kind, draft, desired));
  const isCanary = spec.movesBy === 'shift' && keepsVersionsApart(plan);
  const templates = [workload.spec.template, spec.template];
  const { surge } = kind.pace({ own, limits: limitsIn(plan), slots: spec.size, templates });
  const [pod] = livePodsOf(roster.slotsUnder(own).open);
  const needed: DryRunWrite[] = [
    { purpose: `annotate ${title}`, write: writing({}) },
    ...(pod ? [{ purpose: `delete the pods of ${title}`, write: remove(pod) }] : []),
    ...(surge ? [{ purpose: `let ${title} surge`, write: writing({ strategy: surging(surge) }) }] : []),
    ...scalings(spec, plan, partitionOf(own)).map(({ purpose, desired }) => ({ purpose, write: writing(desired) })),
  ];

  const [ofOnDelete, ofPartition] = await Promise.all([
    denialOf(client, writing({ strategy: ON_DELETE })),
    kind.hasOrdinals ? denialOf(client, writing({ strategy: partitionAt(Math.max(1, spec.size - 1)) })) : undefined,
    dryRunWrites(client, needed),
  ]);
  const isHeld = partitionOf(own) > 0 || partitionOf(kind.strategyOf(workload)) > 0;
  const remedy = '`rollout rolling` can do without that.';
  if (isCanary && ofPartition && (ofOnDelete || isHeld))
    throw rejected(`set a partition on ${title}`, ofPartition, remedy);
  if (isCanary && ofOnDelete && !kind.hasOrdinals) throw rejected(`put ${title} on OnDelete`, ofOnDelete, remedy);
  return ofOnDelete || ofPartition ? { onDelete: Boolean(ofOnDelete), partition: Boolean(ofPartition) } : undefined;
}

function scalings(
  { before, replicas }: Spec,
  plan: Plan,
  partition: number,
): { purpose: string; desired: DesiredFields }[] {
  const had = before.spec.replicas;
  if (had === undefined) return [];
  const title = titleOf(before);
  const isRecreated = plan.some((step) => step.kind === 'replace' && step.method === 'recreate');
  const least = Math.min(had, partition);
  const mayShrink = isRecreated || (replicas ?? had) > had;
  return [
    ...(isRecreated ? [{ purpose: `scale ${title} to ${least}`, desired: { replicas: least } }] : []),
    ...(mayShrink && deletesClaims(before)
      ? [{ purpose: `keep the volume claims of ${title} as it shrinks`, desired: { whenScaled: 'Retain' as const } }]
      : []),
  ];
}
