import type { Session } from '../engine/session.js';
import type { Workload } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { type Result, result } from '../model/result.js';
import type { Strategy } from '../model/strategy.js';
import type { ReleaseArgs } from '../planner/args.js';
import { underWay } from '../planner/proposal.js';
import { chooseTargets } from '../planner/selection.js';
import { resolveTarget } from '../planner/target.js';
import { lastReleaseOf } from '../reconcilers/workload/annotations.js';
import { Refusal } from '../refusal.js';
import { releasesOfApp } from './app-history.js';
import { release } from './release.js';
import { describeWorkloads } from './status.js';

/** `undo` or `restart`: a release like any other, which without a strategy takes the workload's own. */
export async function revise(
  session: Session,
  args: Omit<ReleaseArgs, 'strategy'> & { strategy?: Strategy },
  own: Record<'rolling' | 'recreate', Strategy>,
): Promise<Result> {
  const found = await resolveTarget(session, args.target, args.id);
  const { workloads, record } = found;
  const { app } = args.target;
  if (record && app !== undefined && args.change.undo && record.state.command !== 'undo' && !args.replace)
    throw underWay(session, record, 'To take it back, abort it.');
  const last = app !== undefined && !record ? (await releasesOfApp(session, app)).at(-1) : undefined;
  if (args.change.undo?.revision !== undefined && workloads.length > 1 && app === undefined)
    throw new Refusal('InvalidOption', '--to-revision takes one workload, since each numbers its own revisions.');
  // Neither verb is harmless to repeat, so only the id can tell a retried job.
  const isDone = (workload: Workload): boolean =>
    lastReleaseOf(workload)?.id === args.id && lastReleaseOf(workload)?.outcome === 'succeeded';
  const isRepeated = args.change.undo ? workloads.some(isDone) : workloads.length > 0 && workloads.every(isDone);
  if (!record && (isRepeated || (last?.current && last.id === args.id))) {
    const more = { id: args.id, workloads: await describeWorkloads(session, found) };
    return result('unchanged', 'AlreadyReleased', `Release ${args.id} has succeeded already.`, more);
  }
  // A release under way may have borrowed the workload's strategy.
  const name = record ? (record.state.strategy === 'recreate' ? 'recreate' : 'rolling') : undefined;
  const chosen = async (): Promise<Workload[]> => (await chooseTargets(session, args, found)).workloads;
  const strategy = args.strategy ?? own[name ?? ownStrategy(await chosen())];
  // A restart changes nothing that Git declares, so a sync has nothing to revert.
  return release(session, { ...args, strategy, allowGitops: args.allowGitops || args.change.restart === true });
}

function ownStrategy(workloads: Workload[]): 'rolling' | 'recreate' {
  const recreated = workloads.filter((each) => each.kind === 'Deployment' && each.spec.strategy.type === 'Recreate');
  if (recreated.length === 0) return 'rolling';
  if (recreated.length === workloads.length) return 'recreate';
  throw new Refusal(
    'InvalidOption',
    `Only ${recreated.map(titleOf).join(', ')} of these workloads must be recreated, so pass --strategy.`,
  );
}
