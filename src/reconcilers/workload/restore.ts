import type { Write } from '../../kube/writes.js';
import { fail, type ReconcileContext } from '../../model/reconcile-context.js';
import type { Failed, Obstacle } from '../../model/reconciler.js';
import type { WorkloadView } from './view.js';
/**
 * If the old pods do not come back, the rollback ends all the same and says so: keeping the release open would
 * only block the next one, which is the cure.
 */
export function awaitRecovery(
  { saved, ctx, release }: WorkloadView,
  obstacle: Obstacle | undefined,
): Obstacle | undefined {
  if (obstacle?.state === 'waiting' && !ctx.lasted(obstacle.why, release.settings.timeout))
    return { ...obstacle, ownDeadline: true };
  if (obstacle?.state === 'failed') saved.stillBroken = obstacle.failure;
  else if (obstacle)
    saved.stillBroken = obstacle.ifStuck ?? { reason: 'Timeout', message: `no progress: ${obstacle.why}` };
  return undefined;
}

export function warnOfKeptChange(ctx: ReconcileContext, disturbance: string | undefined): void {
  if (disturbance) ctx.warn(`someone else ${disturbance}; their change is kept`);
}

export function warnOfGoingBack(ctx: ReconcileContext, revision: number | undefined): void {
  ctx.warn(`going back to revision ${revision}, which was serving: the one after it had not rolled out`);
}

export function inOldVersion({ failure }: Failed): Failed {
  return fail({ ...failure, message: `in the old version, ${failure.message}` });
}

/** The first of these batches that has any writes. */
export function firstDue(...batches: Write[][]): Write[] | undefined {
  return batches.find((writes) => writes.length > 0);
}
