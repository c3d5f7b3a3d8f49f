import type { Verdict } from '../../health/verdict.js';
import { isObserved, titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { changedByOthers, fail, ReconcileContext } from '../../model/reconcile-context.js';
import {
  type Goal,
  type Observed,
  type Obstacle,
  type Progress,
  type Reconciler,
  type ReleaseFacts,
  type Report,
  WAVES,
} from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { combinedShare } from '../../routers/route-set.js';
import { previewOf } from '../../services/preview.js';
import { returnServiceFields, unpin } from '../../services/services.js';
import { removePullCheck } from '../workload/pull-check.js';
import { servingAmong, shareAmong, summaryOf } from '../workload/status.js';
import {
  DELETED,
  findLive,
  hasPassed,
  mustStayReadyAt,
  noVerdict,
  once,
  rememberVerified,
  verify,
} from '../workload/view.js';
import { hasCandidate, isAdopted, stage } from './candidate.js';
import { handOver, writeFinalTemplate } from './commit.js';
import { finish } from './finish.js';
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
export class DeploymentReconciler implements Reconciler<DeploymentMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly spec: Spec,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(spec.before);
    this.namespace = spec.before.metadata.namespace;
  }

  wave(goal: Goal, { saved }: DeploymentMemory): number {
    const awaitsOriginals = goal.kind === 'commit' && this.spec.finalTemplate && saved.passed.includes('complete');
    return awaitsOriginals ? WAVES.originals : WAVES.workloads;
  }

  reconcile(goal: Goal, observed: Observed, memory: DeploymentMemory, now: number): Progress<DeploymentMemory> {
    const ctx = new ReconcileContext(now, memory.stopwatches);
    const deployment = findLive(observed, this.spec.before);
    if (!deployment) {
      const services = switchedServices(this.spec, observed);
      const saved = structuredClone(memory.saved);
      const obstacle =
        goal.kind === 'restore'
          ? (ctx.write('unpinning', services.flatMap(unpin)) ??
            routesOf(this.spec, saved, { release: this.release, observed, ctx })?.withdraw() ??
            ctx.write('unpinning', returnServiceFields(this.spec.services, services)))
          : fail(DELETED);
      return ctx.progress(obstacle, saved, memory.seen);
    }
    const view = new View(this.spec, this.release, deployment, observed, memory, ctx);
    noteOthersChanges(view);
    reapDetached(view);
    const obstacle = goal.kind === 'restore' ? (restore(view) ?? finish(view, goal.ending)) : advance(view, goal);
    if (goal.kind === 'restore' || hasPassed(view, 'pulled')) removePullCheck(view);
    if (obstacle?.state === 'waiting' && ctx.writes.length === 0) endStalls(view);
    return ctx.progress(obstacle, view.saved, view.seen);
  }

  report(observed: Observed, memory: DeploymentMemory): Report {
    const { before, serving } = this.spec;
    const { saved } = memory;
    const deployment = findLive(observed, before);
    const view =
      deployment && new View(this.spec, this.release, deployment, observed, memory, new ReconcileContext(0, {}));
    const ofPods = shareAmong(servingAmong(view?.pods ?? [], view?.switched[0]), view?.newPods ?? []);
    const summary = summaryOf(before, view?.pods ?? [], {
      revision: revisionOf(view?.current) ?? revisionOf(deployment),
      previousRevision: revisionOf(saved.backToServing ? serving?.replicaSet : before),
      actualWeight: view?.routes ? combinedShare(view.routes.diverted, ofPods) : ofPods,
      preview: previewOf(before, observed.Service),
      replicas: saved.replicas.own,
    });
    return {
      workloads: [summary],
      stillBroken: deployment ? saved.stillBroken : DELETED,
      wasDisturbed: saved.disturbance !== undefined,
    };
  }
}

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
      return verify(view, step.holdMs, verdict);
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
  return view.judge('new', view.newSet, view.replicas, mustStayReady);
}
