import type { Verdict } from '../../health/verdict.js';
import { isLive } from '../../kube/pods.js';
import { changedByOthers } from '../../model/reconcile-context.js';
import type { Obstacle } from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { checkPull } from '../workload/pull-check.js';
import { hasPassed, mustStayReadyAt, once, rememberVetted, verify } from '../workload/view.js';
import { canarySize, holdShare, shiftShare } from './canary.js';
import { finish } from './patch.js';
import { replaceAll } from './replace.js';
import type { Course } from './state.js';
import type { View } from './view.js';

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
export function advance(view: View, step: Step): Obstacle | undefined {
  const { saved } = view;
  if (saved.disturbance) return changedByOthers(saved.disturbance);
  if (hasPassed(view, 'complete')) return finish(view, 'succeeded');
  const course = courseAt(view, step);
  if (!course || step.kind === 'apply') return undefined;
  saved.course = course;
  const preparing = once(view, 'pulled', () => view.awaitController() ?? proveImages(view));
  if (preparing) return preparing;

  const wanted = canarySize(course.percent, view.replicas, view.partition);
  const verdict = view.judge('new', view.freshPods, wanted, mustStayReadyAt(step));
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;
  const obstacle = move(view, step, course, verdict);
  switch (step.kind) {
    case 'verify':
      if (wanted === 0 && view.replicas > 0) return obstacle ?? noteAllHeld(view);
      return verify(view, step.holdMs, { ...verdict, obstacle }) ?? once(view, 'tried', () => undefined);
    case 'pause':
      return obstacle ?? rememberVetted(view);
    case 'commit':
      return once(view, 'complete', () => obstacle) ?? finish(view, 'succeeded');
    default:
      return obstacle;
  }
}

function noteAllHeld({ ctx }: View): undefined {
  ctx.warn('its partition holds every pod, so nothing was verified');
  return undefined;
}

/** Nothing until its own kind of step has come: it sits out those that move the other reconcilers. */
function courseAt({ saved: { course }, spec: { movesBy } }: View, step: Step): Course | undefined {
  if (step.kind === 'shift' && movesBy === 'shift')
    return { percent: step.percent, method: 'rolling', limits: step.limits ?? {} };
  if (step.kind === 'replace' && movesBy === 'replace')
    return { percent: 100, method: step.method, limits: step.limits };
  return step.kind === 'commit' ? { method: 'rolling', limits: {}, ...course, percent: 100 } : course;
}

function move(view: View, step: Step, { percent }: Course, verdict: Verdict): Obstacle | undefined {
  if (percent === 100) return replaceAll(view, step, verdict);
  return step.kind === 'shift' ? shiftShare(view, percent, verdict) : holdShare(view, percent, verdict);
}

/** An old pod stops before its successor starts, so a typo would cost that pod. */
function proveImages(view: View): Obstacle | undefined {
  const isProven = view.freshPods.some((pod) => isLive(pod) && pod.status?.phase === 'Running');
  const isAtStake = view.saved.replicas?.own !== 0 && view.pods.some((pod) => isLive(pod) && !view.isFresh(pod));
  return isAtStake && !isProven ? checkPull(view) : undefined;
}
