import type { Client } from '../../kube/client.js';
import { HELD_ANNOTATION } from '../../kube/marks.js';
import { annotate, titleOf } from '../../kube/objects.js';
import { remove, type Write } from '../../kube/writes.js';
import { keepsVersionsApart, type Plan } from '../../plan/steps.js';
import { describeHold } from '../annotations.js';
import type { Intent } from '../driver.js';
import { denialOf, overwrite, type Rehearsal, rehearse, rejected } from '../rehearsal.js';
import { limitsIn, ON_DELETE, partitionOf, replicasOf, surging } from './kind.js';
import { livePodsOf, type Roster } from './roster.js';
import type { Subject } from './state.js';
import { deletesClaims, partitionAt } from './stateful-set.js';
import { grant, type Wish } from './steering.js';

/** Tries each kind of write that the release needs. It returns a strategy that is denied, if it can do without it. */
export async function rehearseSet(
  client: Client,
  roster: Roster,
  subject: Subject,
  { key, plan }: Intent,
): Promise<Subject['avoids']> {
  const { kind, workload } = roster;
  const title = titleOf(workload);
  const own = subject.strategy ?? kind.strategyOf(workload);
  const writing = (wish: Wish): Write =>
    overwrite(workload, (draft) => {
      grant(kind, draft, wish);
      annotate(draft, { [HELD_ANNOTATION]: describeHold(key, workload) });
    });
  const isCanary = subject.movesBy === 'shift' && keepsVersionsApart(plan);
  const templates = [workload.spec.template, subject.template];
  const { surge } = kind.pace({ own, limits: limitsIn(plan), slots: subject.size, templates });
  const [pod] = livePodsOf(roster.slotsUnder(own).open);
  const needed: Rehearsal[] = [
    { purpose: `annotate ${title}`, write: writing({}) },
    ...(pod ? [{ purpose: `delete the pods of ${title}`, write: remove(pod) }] : []),
    ...(surge ? [{ purpose: `let ${title} surge`, write: writing({ strategy: surging(surge) }) }] : []),
    ...scalings(subject, plan, partitionOf(own)).map(({ purpose, wish }) => ({ purpose, write: writing(wish) })),
  ];
  const isPartitioned = workload.kind === 'StatefulSet';
  const [ofOnDelete, ofPartition] = await Promise.all([
    denialOf(client, writing({ strategy: ON_DELETE })),
    isPartitioned ? denialOf(client, writing({ strategy: partitionAt(Math.max(1, subject.size - 1)) })) : undefined,
    rehearse(client, needed),
  ]);
  const isHeld = partitionOf(own) > 0 || partitionOf(kind.strategyOf(workload)) > 0;
  const remedy = '`rollout rolling` can do without that.';
  if (isCanary && ofPartition && (ofOnDelete || isHeld))
    throw rejected(`set a partition on ${title}`, ofPartition, remedy);
  if (isCanary && ofOnDelete && !isPartitioned) throw rejected(`put ${title} on OnDelete`, ofOnDelete, remedy);
  return ofOnDelete || ofPartition ? { onDelete: Boolean(ofOnDelete), partition: Boolean(ofPartition) } : undefined;
}

function scalings({ before, replicas }: Subject, plan: Plan, partition: number): { purpose: string; wish: Wish }[] {
  const had = replicasOf(before);
  if (had === undefined) return [];
  const title = titleOf(before);
  const isRecreated = plan.some((step) => step.kind === 'replace' && step.method === 'recreate');
  const least = Math.min(had, partition);
  const mayShrink = isRecreated || (replicas ?? had) > had;
  return [
    ...(isRecreated ? [{ purpose: `scale ${title} to ${least}`, wish: { replicas: least } }] : []),
    ...(mayShrink && deletesClaims(before)
      ? [{ purpose: `keep the volume claims of ${title} as it shrinks`, wish: { whenScaled: 'Retain' as const } }]
      : []),
  ];
}
