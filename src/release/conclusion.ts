import type { Failure, Summary } from '../member/member.js';
import { pods } from '../member/turn.js';
import type { ReleaseState } from './record.js';
import { type Result, result } from './result.js';
import { INTERRUPTED, type Stop } from './runner.js';

/** Any one member names the whole release. */
export function command(verb: string, { id, members }: Pick<ReleaseState, 'id' | 'members'>): string {
  return `rollout ${verb} ${members[0]?.name}${verb === 'status' ? '' : ` --id ${id}`}`;
}

/** Puts into words how a run ended. */
export function conclude(stop: Stop, state: ReleaseState, summaries: Summary[], failure: Failure | undefined): Result {
  const workloads = summaries.map(({ stillBroken: _, ...summary }) => summary);
  const common = { id: state.id, workloads, failure: failure === INTERRUPTED ? undefined : failure };
  const each = (describe: (summary: Summary) => string): string =>
    summaries.map((one) => `deployment/${one.name} ${describe(one)}`).join('\n');
  const abort = command('abort', state);
  const cause = failure ? `${describeFailure(failure)}\n` : '';
  switch (stop.at) {
    case 'end':
      return result(
        'succeeded',
        'Released',
        each((one) => `is at revision ${one.revision}; ${describePods(one)}`),
        common,
      );
    case 'pause':
      return result('paused', 'AwaitingPromotion', each(describePause), {
        ...common,
        next: [command('promote', state), abort],
      });
    case 'halt':
      return result(
        'failed',
        failure?.reason ?? '',
        `${cause}Not rolled back, as asked. To undo the release, run \`${abort}\`.`,
        { ...common, next: [abort] },
      );
    case 'stuck': {
      const message = `${cause}The rollback cannot end: ${describeFailure(stop.obstacle)}\n${stop.obstacle.hint ?? ''} To try again, run \`${abort}\`.`;
      return result('failed', failure?.reason ?? 'RollbackFailed', message, { ...common, next: [abort] });
    }
    case 'restored': {
      const broken = summaries.find((one) => one.stillBroken);
      if (broken?.stillBroken) {
        const status = command('status', state);
        const problem = describeFailure({ ...broken.stillBroken, workload: `deployment/${broken.name}` });
        const message = `${cause}The release is undone, but the earlier state is not back: ${problem}\nSee \`${status}\`.`;
        return result('failed', failure?.reason ?? 'RollbackFailed', message, { ...common, next: [status] });
      }
      const isAbort = state.phase === 'aborting';
      const back = each((one) => `${describeReturn(one, state)}; ${describePods(one)}`);
      const reason = isAbort && failure !== INTERRUPTED ? 'Aborted' : (failure?.reason ?? '');
      return result(isAbort ? 'aborted' : 'failed', reason, isAbort ? back : cause + back, {
        ...common,
        restored: true,
      });
    }
  }
}

export function describeFailure({ workload, message, detail }: Failure): string {
  return [workload, message, detail?.trim()].filter(Boolean).join(': ');
}

function describePause({ actualWeight, previewService }: Summary): string {
  return `is paused with ${actualWeight}% on the new version${previewService ? `, which is behind service/${previewService}` : ''}`;
}

/** Kubernetes gives a revision a new number when a Deployment goes back to it. */
function describeReturn({ name, revision, previousRevision }: Summary, { members }: ReleaseState): string {
  const memory = members.find((member) => member.name === name)?.memory;
  if (memory?.disturbance) return `is rid of this release, and at revision ${revision}`;
  return `rolled back to revision ${previousRevision}${revision === previousRevision ? '' : ` (now numbered ${revision})`}`;
}

export function describePods({ replicas, readyPods, stoppingPods }: Summary): string {
  if (replicas === 0) return 'it has no replicas, so nothing was verified';
  const stopping =
    stoppingPods.length > 0
      ? `, and ${pods(stoppingPods.length)} ${stoppingPods.length === 1 ? 'is' : 'are'} still stopping`
      : '';
  return `${readyPods} of ${replicas} pods are ready${stopping}`;
}
