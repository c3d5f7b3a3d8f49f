import type { Verdict } from '../../health/verdict.js';
import { isObserved } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { changedByOthers } from '../../model/reconcile-context.js';
import type { Obstacle } from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { hasPassed, mustStayReadyAt, noVerdict, once, rememberVetted, verify } from '../workload/view.js';
import { hasCandidate, isAdopted } from './candidate.js';
import { finish } from './finish.js';
import { handOver } from './hand-over.js';
import { writeFinalTemplate } from './originals.js';
import { awaitResumed } from './patch.js';
import { replace } from './replace.js';
import { shift } from './shift.js';
import { awaitDetachedGone } from './shrinking.js';
import { stage } from './stage.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
export function advance(view: View, step: Step): Obstacle | undefined {
  const hasOurTemplate = view.holdsTemplate || view.saved.template.own === fingerprint(view.spec.template);
  if (hasPassed(view, 'complete') && hasOurTemplate) return writeFinalTemplate(view) ?? finish(view, 'succeeded');
  // A reconciler without a candidate sits out the steps that move traffic, and is replaced just before the commit.
  const hasBegun = hasCandidate(view) || step.kind === 'replace' || view.saved.method !== undefined;
  const interference = findInterference(view);
  if (interference || !hasBegun) return interference;
  const verdict = judgeNewPods(view, step, hasOurTemplate);
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;

  switch (step.kind) {
    case 'apply':
      return undefined;
    case 'stage':
      return hasCandidate(view) ? stage(view, step, verdict) : undefined;
    case 'shift':
      return hasCandidate(view) ? shift(view, step, verdict) : undefined;
    case 'replace':
      return hasCandidate(view) ? undefined : replace(view, step, verdict);
    case 'verify':
      return verify(view, step.holdMs, verdict);
    case 'pause':
      return verdict.obstacle ?? awaitDetachedGone(view) ?? rememberVetted(view);
    case 'commit':
      return (
        once(view, 'complete', () => (hasCandidate(view) ? handOver(view, verdict) : verdict.obstacle)) ??
        // With a final template the reconciler is asked again, once the original configuration has been written.
        (view.spec.finalTemplate ? undefined : finish(view, 'succeeded'))
      );
  }
}

function findInterference(view: View): Obstacle | undefined {
  const { saved } = view;
  saved.candidateSeen ||= view.candidate && true;
  if (saved.candidateSeen && !view.candidate) saved.disturbance ??= 'deleted the ReplicaSet of the new pods';
  if (isAdopted(view) && !hasPassed(view, 'drained')) saved.disturbance ??= 'deleted the ReplicaSet of the old pods';
  if (hasCandidate(view) && view.replicas === 0) saved.disturbance ??= 'scaled it to zero';
  if (saved.disturbance) return changedByOthers(saved.disturbance);
  return saved.paused.own ? awaitResumed(view, 'it') : undefined;
}

function judgeNewPods(view: View, step: Step, hasOurTemplate: boolean): Verdict {
  const mustStayReady = mustStayReadyAt(step);
  if (hasCandidate(view)) return view.judge('new', view.candidate, view.candidate?.spec.replicas ?? 1, mustStayReady);
  // What the controller made of an earlier template says nothing about ours.
  if (!hasOurTemplate || !isObserved(view.deployment)) return noVerdict(CONTROLLER_BEHIND);
  return view.judge('new', view.fresh, view.replicas, mustStayReady);
}
