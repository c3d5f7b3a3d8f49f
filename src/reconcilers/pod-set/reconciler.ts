import type { Verdict } from '../../health/verdict.js';
import { isLive, isReady } from '../../kube/pods.js';
import { changedByOthers } from '../../model/reconcile-context.js';
import type { Obstacle, Report } from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { checkPull, removePullCheck } from '../workload/pull-check.js';
import type { Machine } from '../workload/reconciler.js';
import { shareAmong, summaryOf } from '../workload/status.js';
import { findLive, hasPassed, mustStayReadyAt, once, rememberVerified, verify } from '../workload/view.js';
import { canarySize, holdShare, percentAt, shiftShare } from './canary.js';
import { claimsOf, type SetKind } from './kind.js';
import { finish } from './patch.js';
import { replaceAll } from './replace.js';
import { restore } from './restore.js';
import type { SetMemory, Spec, Target } from './state.js';
import { View } from './view.js';

/** A StatefulSet or DaemonSet in a release. */
export const setMachine = (kind: SetKind): Machine<Spec, SetMemory, View> => ({
  workloadOf: ({ before }) => before,

  viewOf({ spec, release, observed, memory, ctx }): View | undefined {
    const workload = findLive(observed, spec.before);
    return workload && new View(kind, workload, spec, release, observed, memory, ctx);
  },

  move(view, goal): Obstacle | undefined {
    noteAddedClaims(view);
    const obstacle = goal.kind === 'restore' ? (restore(view) ?? finish(view, goal.ending)) : advance(view, goal);
    if (goal.kind === 'restore' || hasPassed(view, 'pulled')) removePullCheck(view);
    return obstacle;
  },

  report({ spec: { before, revision, serving }, memory: { saved } }, view): Report {
    const summary = summaryOf(before, view?.pods ?? [], {
      revision: view?.current?.revision,
      previousRevision: saved.backToServing ? serving?.revision : revision,
      actualWeight: shareAmong(view?.pods.filter(isReady) ?? [], view?.newPods ?? []),
      replicas: view?.replicas ?? 0,
    });
    const left = saved.claims?.map((name) => `persistentvolumeclaim/${name}`);
    return { workloads: [{ ...summary, heldPods: view?.heldBack(view.held) }], left };
  },
});

function noteAddedClaims({ kind, workload, spec, saved, slots }: View): void {
  if (!kind.hasOrdinals || workload.spec.replicas !== spec.replicas) return;
  const added = slots.slice(0, Math.max(0, slots.length - spec.size)).flatMap(({ pods }) => pods);
  saved.claims = [...new Set([...(saved.claims ?? []), ...added.flatMap((pod) => claimsOf(workload, pod))])].sort();
}

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
function advance(view: View, step: Step): Obstacle | undefined {
  const { saved } = view;
  if (saved.disturbance) return changedByOthers(saved.disturbance);
  if (hasPassed(view, 'complete')) return finish(view, 'succeeded');
  const target = targetAt(view, step);
  if (!target || step.kind === 'apply') return undefined;
  saved.course = target;
  const preparing = once(view, 'pulled', () => view.awaitController() ?? proveImages(view));
  if (preparing) return preparing;

  const wanted = canarySize(target.percent, view.replicas, view.partition);
  const verdict = view.judge('new', view.newPods, wanted, mustStayReadyAt(step));
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;
  const obstacle = move(view, step, target, verdict);
  switch (step.kind) {
    case 'verify':
      if (wanted === 0 && view.replicas > 0)
        return obstacle ?? view.ctx.warn('its partition holds every pod, so nothing was verified');
      return verify(view, step.holdMs, { ...verdict, obstacle }) ?? once(view, 'tried', () => undefined);
    case 'pause':
      return obstacle ?? rememberVerified(view);
    case 'commit':
      return once(view, 'complete', () => obstacle) ?? finish(view, 'succeeded');
    default:
      return obstacle;
  }
}

/** Nothing until its own kind of step has come: it sits out those that move the other reconcilers. */
function targetAt({ saved: { course }, spec }: View, step: Step): Target | undefined {
  const { movesBy } = spec;
  if (step.kind === 'shift' && movesBy === 'shift')
    return { percent: step.percent, method: 'rolling', limits: step.limits ?? {} };
  if (step.kind === 'replace' && movesBy === 'replace')
    return { percent: percentAt(step, spec), method: step.method, limits: step.limits };
  return step.kind === 'commit' ? { method: 'rolling', limits: {}, ...course, percent: 100 } : course;
}

function move(view: View, step: Step, { percent }: Target, verdict: Verdict): Obstacle | undefined {
  if (percent === 100) return replaceAll(view, step, verdict);
  return step.kind === 'shift' || step.kind === 'replace'
    ? shiftShare(view, percent, verdict)
    : holdShare(view, percent, verdict);
}

/** An old pod stops before its successor starts, so a typo would cost that pod. */
function proveImages(view: View): Obstacle | undefined {
  const isProven = view.newPods.some((pod) => isLive(pod) && pod.status?.phase === 'Running');
  const isAtStake = view.saved.replicas?.own !== 0 && view.pods.some((pod) => isLive(pod) && !view.isUpdated(pod));
  return isAtStake && !isProven ? checkPull(view) : undefined;
}
