import type { Verdict } from '../../gates/readiness/verdict.js';
import { isLive } from '../../kube/pods.js';
import type { Obstacle } from '../../member/member.js';
import { changedByOthers } from '../../member/turn.js';
import type { Step } from '../../plan/steps.js';
import { checkPull } from '../pull-check.js';
import { rememberVetted, verify } from '../scene.js';
import { canarySize, holdShare, shiftShare } from './canary.js';
import { replaceAll } from './replace.js';
import type { Scene } from './scene.js';
import type { Course } from './state.js';
import { finish } from './steering.js';

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
export function advance(scene: Scene, step: Step): Obstacle | undefined {
  const { saved } = scene;
  if (saved.disturbance) return changedByOthers(saved.disturbance);
  if (scene.hasPassed('complete')) return finish(scene, 'succeeded');
  const course = courseAt(scene, step);
  if (!course || step.kind === 'apply') return undefined;
  saved.course = course;
  const preparing = scene.once('pulled', () => scene.awaitController() ?? proveImages(scene));
  if (preparing) return preparing;

  const mustStayReady = step.kind === 'verify' || step.kind === 'commit';
  const wanted = canarySize(course.percent, scene.replicas, scene.partition);
  const verdict = scene.judge('new', scene.freshPods, wanted, mustStayReady);
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;
  const obstacle = move(scene, step, course, verdict);
  switch (step.kind) {
    case 'verify':
      if (wanted === 0 && scene.replicas > 0) return obstacle ?? noteAllHeld(scene);
      return verify(scene, step.holdMs, { ...verdict, obstacle }) ?? scene.once('tried', () => undefined);
    case 'pause':
      return obstacle ?? rememberVetted(scene);
    case 'commit':
      return scene.once('complete', () => obstacle) ?? finish(scene, 'succeeded');
    default:
      return obstacle;
  }
}

function noteAllHeld({ turn }: Scene): undefined {
  turn.warn('its partition holds every pod, so nothing was verified');
  return undefined;
}

/** Nothing until its own kind of step has come: it sits out those that move the other members. */
function courseAt({ saved: { course }, subject: { movesBy } }: Scene, step: Step): Course | undefined {
  if (step.kind === 'shift' && movesBy === 'shift')
    return { percent: step.percent, method: 'rolling', limits: step.limits ?? {} };
  if (step.kind === 'replace' && movesBy === 'replace')
    return { percent: 100, method: step.method, limits: step.limits };
  return step.kind === 'commit' ? { method: 'rolling', limits: {}, ...course, percent: 100 } : course;
}

function move(scene: Scene, step: Step, { percent }: Course, verdict: Verdict): Obstacle | undefined {
  if (percent === 100) return replaceAll(scene, step, verdict);
  return step.kind === 'shift' ? shiftShare(scene, percent, verdict) : holdShare(scene, percent, verdict);
}

/** An old pod stops before its successor starts, so a typo would cost that pod. */
function proveImages(scene: Scene): Obstacle | undefined {
  const isProven = scene.freshPods.some((pod) => isLive(pod) && pod.status?.phase === 'Running');
  const isAtStake = scene.saved.replicas?.own !== 0 && scene.pods.some((pod) => isLive(pod) && !scene.isFresh(pod));
  return isAtStake && !isProven ? checkPull(scene) : undefined;
}
