/** A rolling update with gates stops after its first new pods, so that these are judged while the old ones still serve. */
import type { Verdict } from '../../health/verdict.js';
import { waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Split } from '../../model/reconciler.js';
import type { StepOf } from '../../model/steps.js';
import { limitsOf, type Room, roomFor } from '../../model/weights.js';
import { checkPull } from '../workload/pull-check.js';
import { hasPassed, once } from '../workload/view.js';
import { patchDeployment } from './patch.js';
import { isScaledUp } from './revisions.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

/**
 * The new pods that fit into the surge. Without one, as many old pods stop as may be unavailable. It is never a full
 * set, beside which even a paused controller stops the old pods.
 */
export function firstWaveOf(replicas: number, { surge, unavailable }: Room): Split {
  const fresh = Math.min(replicas - 1, surge || unavailable);
  return { old: surge > 0 ? replicas : replicas - fresh, new: fresh };
}

/** Whether the step ends at the first wave. Where that has no room, old pods must make some, and the update goes on. */
export function stopsAtFirstWave(view: View, step: StepOf<'replace' | 'shift'>, verdict: Verdict): boolean {
  const { spec, saved, replicas, ctx } = view;
  if (!step.isFirstWave || spec.mayNotPause || hasPassed(view, 'waved')) return false;
  const room = roomFor(limitsOf(saved.strategy.own, step.limits), replicas);
  if (firstWaveOf(replicas, room).new < 1) return false;
  const isBlocked = verdict.problems.some(({ reason }) => reason === 'QuotaExceeded' || reason === 'Unschedulable');
  if (!isBlocked || room.surge === 0 || room.unavailable === 0) return true;
  ctx.warn('there is no room for new pods beside the old ones, so the gates run only once those are replaced');
  saved.passed.push('waved');
  return false;
}

/** Once its replicas are lowered to the size of the wave, even a paused controller stops the old pods. */
export function warnOfLostOldPods({ saved, spec, oldSets, deployment, ctx }: View): undefined {
  if (!saved.isAtFirstWave || !deployment.spec.paused || !spec.serving?.ready || oldSets.some(isScaledUp)) return;
  ctx.warn('it was scaled down, and Kubernetes has stopped the old pods before the gates have passed');
}

/** The controller starts the pods, and is paused before any is ready. It would otherwise stop an old pod for each. */
export function startFirstWave(view: View, step: StepOf<'replace'>, verdict: Verdict): Obstacle | undefined {
  const { saved, spec, deployment } = view;
  const { replicas } = deployment.spec;
  const wave = firstWaveOf(replicas, roomFor(limitsOf(saved.strategy.own, step.limits), replicas));
  const rollingUpdate = { maxSurge: wave.old + wave.new - replicas, maxUnavailable: replicas - wave.old };
  const hasPods = (view.newSet?.spec.replicas ?? 0) > 0;
  saved.isAtFirstWave = true;
  return (
    (rollingUpdate.maxUnavailable > 0 ? once(view, 'pulled', () => checkPull(view)) : undefined) ??
    (view.holdsTemplate
      ? undefined
      : patchDeployment(view, 'writing the new template', {
          version: spec,
          strategy: { type: 'RollingUpdate', rollingUpdate },
        })) ??
    (hasPods
      ? undefined
      : (view.awaitController() ??
        (view.newSet ? waitFor('pods', 'making room for the first pods') : CONTROLLER_BEHIND))) ??
    patchDeployment(view, 'holding it after its first pods', { paused: true }) ??
    verdict.obstacle
  );
}
