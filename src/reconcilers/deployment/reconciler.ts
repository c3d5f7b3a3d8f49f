import type { Verdict } from '../../health/verdict.js';
import { isObserved } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { changedByOthers } from '../../model/reconcile-context.js';
import { type Obstacle, type Report, WAVES } from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { combinedShare } from '../../routers/route-set.js';
import { previewOf } from '../../services/preview.js';
import { returnServiceFields, unpin } from '../../services/services.js';
import { removePullCheck } from '../workload/pull-check.js';
import type { Machine } from '../workload/reconciler.js';
import { servingAmong, shareAmong, summaryOf } from '../workload/status.js';
import { findLive, hasPassed, mustStayReadyAt, noVerdict, once, rememberVerified, verify } from '../workload/view.js';
import { hasCandidate, isAdopted, stage } from './candidate.js';
import { handOver, writeFinalTemplate } from './commit.js';
import { finish } from './finish.js';
import { warnOfLostOldPods } from './first-wave.js';
import { awaitResumed, noteOthersChanges } from './patch.js';
import { replace } from './replace.js';
import { restore } from './restore.js';
import { revisionOf } from './revisions.js';
import { shift } from './shift.js';
import { awaitDetachedGone, reapDetached } from './shrinking.js';
import { endStalls } from './stalls.js';
import type { DeploymentMemory, Spec } from './state.js';
import { CONTROLLER_BEHIND, routesOf, switchedServices, View } from './view.js';

/** A Deployment in a release. */
export const deploymentMachine: Machine<Spec, DeploymentMemory, View> = {
  workloadOf: ({ before }) => before,

  wave(goal, { finalTemplate }, { passed }): number {
    const awaitsOriginals = goal.kind === 'commit' && finalTemplate && passed.includes('complete');
    return awaitsOriginals ? WAVES.originals : WAVES.workloads;
  },

  viewOf({ spec, release, observed, memory, ctx }): View | undefined {
    const deployment = findLive(observed, spec.before);
    return deployment && new View(spec, release, deployment, observed, memory, ctx);
  },

  move(view, goal): Obstacle | undefined {
    noteOthersChanges(view);
    reapDetached(view);
    const obstacle = goal.kind === 'restore' ? (restore(view) ?? finish(view, goal.ending)) : advance(view, goal);
    if (goal.kind === 'restore' || hasPassed(view, 'pulled')) removePullCheck(view);
    if (obstacle?.state === 'waiting' && view.ctx.writes.length === 0) endStalls(view);
    return obstacle;
  },

  restoreDeleted({ spec, release, observed, memory, ctx }): Obstacle | undefined {
    const services = switchedServices(spec, observed);
    return (
      ctx.write('unpinning', services.flatMap(unpin)) ??
      routesOf(spec, memory.saved, { release, observed, ctx })?.withdraw() ??
      ctx.write('unpinning', returnServiceFields(spec.services, services))
    );
  },

  report({ spec: { before, serving }, observed, memory: { saved } }, view): Report {
    const ofPods = shareAmong(servingAmong(view?.pods ?? [], view?.switched[0]), view?.newPods ?? []);
    const summary = summaryOf(before, view?.pods ?? [], {
      revision: revisionOf(view?.current) ?? revisionOf(view?.deployment),
      previousRevision: revisionOf(saved.backToServing ? serving?.replicaSet : before),
      actualWeight: view?.routes ? combinedShare(view.routes.diverted, ofPods) : ofPods,
      preview: previewOf(before, observed.Service),
      replicas: saved.replicas.own,
    });
    return { workloads: [summary] };
  },
};

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
function advance(view: View, step: Step): Obstacle | undefined {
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
      return warnOfLostOldPods(view) ?? verify(view, step.holdMs, verdict);
    case 'pause':
      return verdict.obstacle ?? awaitDetachedGone(view) ?? rememberVerified(view);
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
  const isPartial = step.kind === 'replace' ? step.isFirstWave && view.saved.isAtFirstWave : view.saved.isAtFirstWave;
  return view.judge('new', view.newSet, (isPartial && view.newSet?.spec.replicas) || view.replicas, mustStayReady);
}
