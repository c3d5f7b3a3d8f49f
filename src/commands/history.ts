import { diffOf, hiddenIn } from '../apply/diff.js';
import type { Session } from '../engine/session.js';
import type { Workload } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { imagesOf } from '../kube/pod-template.js';
import { type Result, result } from '../model/result.js';
import type { CommandArgs } from '../planner/args.js';
import { resolveTarget, targetRequired } from '../planner/target.js';
import { historyOf, type PastRevision, revisionNumbered } from '../reconcilers/history.js';
import { type LastRelease, lastReleaseOf } from '../reconcilers/workload/annotations.js';
import { AppHistory } from '../store/app-history.js';
import { changesIn, type PastRelease, releasesOfApp } from './app-history.js';

export interface WorkloadHistory {
  kind: string;
  name: string;
  namespace: string;
  revisions: PastRelease[];
  /** A detached release that was rolled back, if it was the last. A canary leaves no revision to tell of that. */
  rolledBack?: Pick<LastRelease, 'id' | 'outcome' | 'startedAt' | 'cause'>;
  /** With `--revision`: how it differs from the one before it. */
  changes?: { since: number | null; diff: string[] };
}

export interface History extends Result {
  history: WorkloadHistory[];
}

/** For workloads it needs no more than the stock `view` role. An app's revisions are Secrets. */
export async function history(
  session: Session,
  { target }: Pick<CommandArgs, 'target'>,
  revision?: number,
): Promise<History> {
  if (target.app !== undefined) return historyOfApp(session, target.app, revision);
  const { workloads } = await resolveTarget(session, target);
  if (workloads.length === 0) throw await targetRequired(session);
  const describeOne = async (workload: Workload): Promise<WorkloadHistory> => {
    const all = await historyOf(session.client, workload);
    const { name, namespace } = workload.metadata;
    const common = { kind: workload.kind, name, namespace };
    if (revision === undefined)
      return { ...common, revisions: all.map(describeRevision), rolledBack: rolledBackAmong([workload]) };
    const asked = revisionNumbered(revision, all, workload);
    const before = all[all.indexOf(asked) - 1];
    const diff = diffOf(before?.template, asked.template, hiddenIn(workload));
    const changes = { since: before?.number ?? null, diff };
    return { ...common, revisions: [describeRevision(asked)], changes };
  };
  const message = `The revisions of ${workloads.map(titleOf).join(', ')}.`;
  return { ...result('unchanged', 'History', message), history: await Promise.all(workloads.map(describeOne)) };
}

async function historyOfApp(session: Session, name: string, number?: number): Promise<History> {
  const app = { name, namespace: session.namespace };
  const known = await AppHistory.read(session.client, app);
  const all = await releasesOfApp(session, name, known);
  const shown =
    number === undefined
      ? { revisions: all }
      : { changes: changesIn(known, number), revisions: all.filter(({ revision }) => revision === number) };
  const rolledBack = rolledBackAmong((await resolveTarget(session, { app: name })).workloads);
  const more = { app: { ...app, revision: known.deployed?.number ?? null } };
  return {
    ...result('unchanged', 'History', `The releases of app "${name}".`, more),
    history: [{ kind: 'App', ...app, ...shown, rolledBack }],
  };
}

function rolledBackAmong(workloads: Workload[]): WorkloadHistory['rolledBack'] {
  const last = workloads.map(lastReleaseOf).find((each) => each?.cause);
  return last && { id: last.id, outcome: last.outcome, startedAt: last.startedAt, cause: last.cause };
}

function describeRevision(past: PastRevision): PastRelease {
  const { number, createdAt, template, cause, outcome, isCurrent } = past;
  return { revision: number, createdAt, images: imagesOf(template), cause, outcome, current: isCurrent };
}
