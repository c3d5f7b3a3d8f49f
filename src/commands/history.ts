import { diffOf } from '../apply/diff.js';
import type { Session } from '../engine/session.js';
import type { Workload } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { imagesOf } from '../kube/pod-template.js';
import type { Ending } from '../model/reconciler.js';
import { type Result, result } from '../model/result.js';
import type { CommandArgs } from '../planner/args.js';
import { resolveTarget, targetRequired } from '../planner/target.js';
import { historyOf, type PastRevision, revisionNumbered } from '../reconcilers/history.js';

export interface WorkloadHistory {
  kind: string;
  name: string;
  namespace: string;
  revisions: {
    revision: number;
    createdAt: string;
    images: Record<string, string>;
    cause: string | null;
    /** Null if rollout did not release it. */
    outcome: Ending | null;
    current: boolean;
  }[];
  /** With `--revision`: how it differs from the one before it. */
  changes?: { since: number | null; diff: string[] };
}

export interface History extends Result {
  history: WorkloadHistory[];
}

/** Needs no more than the stock `view` role. */
export async function history(
  session: Session,
  { target }: Pick<CommandArgs, 'target'>,
  revision?: number,
): Promise<History> {
  const { workloads } = await resolveTarget(session, target);
  if (workloads.length === 0) throw await targetRequired(session);
  const describeOne = async (workload: Workload): Promise<WorkloadHistory> => {
    const all = await historyOf(session.client, workload);
    const { name, namespace } = workload.metadata;
    const common = { kind: workload.kind, name, namespace };
    if (revision === undefined) return { ...common, revisions: all.map(describeRevision) };
    const asked = revisionNumbered(revision, all, workload);
    const before = all[all.indexOf(asked) - 1];
    const changes = { since: before?.number ?? null, diff: diffOf(before?.template, asked.template, false) };
    return { ...common, revisions: [describeRevision(asked)], changes };
  };
  const message = `The revisions of ${workloads.map(titleOf).join(', ')}.`;
  return { ...result('unchanged', 'History', message), history: await Promise.all(workloads.map(describeOne)) };
}

function describeRevision(past: PastRevision): WorkloadHistory['revisions'][number] {
  const { number, createdAt, template, cause, outcome, isCurrent } = past;
  return { revision: number, createdAt, images: imagesOf(template), cause, outcome, current: isCurrent };
}
