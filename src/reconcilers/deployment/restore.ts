import type { Draft, ReplicaSet } from '../../kube/kinds.js';
import { isObserved, keyOf, nameOf, referenceTo } from '../../kube/objects.js';
import { fingerprint, type Version, versionIn, withoutHash } from '../../kube/pod-template.js';
import { isFailingToPull, isLive, isReady } from '../../kube/pods.js';
import { create, edit, remove } from '../../kube/writes.js';
import { fail, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { limitsOf, roomFor } from '../../model/weights.js';
import { pinOf } from '../../services/services.js';
import { awaitRecovery, inOldVersion, warnOfGoingBack, warnOfKeptChange } from '../workload/restore.js';
import { hasPassed, once } from '../workload/view.js';
import { type CandidateView, hasCandidate, isAdopted, listServices, setApart } from './candidate.js';
import { forgetDesiredReplicas } from './commit.js';
import { awaitUnpublished, HANDS_OFF, patchDeployment, pinTo, unpinAll } from './patch.js';
import { strategyFor } from './replace.js';
import { DESIRED_REPLICAS, hashOf, isScaledUp, mostReady, revisionOf, revisionWith } from './revisions.js';
import { scale, shrink } from './shrinking.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

const WRITING_BACK = 'writing the old template back';
const STOPPING = 'stopping the new pods';

/** Goes to "as before" from wherever the cluster is. What someone else has changed meanwhile stays. */
export function restore(view: View): Obstacle | undefined {
  const { saved, ctx, spec } = view;
  if (saved.replicas.own === spec.replicas) saved.replicas.own = spec.before.spec.replicas;
  warnOfKeptChange(ctx, saved.disturbance);
  if (!hasCandidate(view)) return once(view, 'recovered', () => writeBack(view) ?? awaitOldPods(view));
  return once(view, 'undone', () => withdrawCandidate(view)) ?? once(view, 'recovered', () => awaitOldPods(view));
}

function writeBack(view: View): Waiting | undefined {
  const { saved, replicas } = view;
  if (!saved.method || saved.templateGeneration === undefined || isSuperseded(view))
    return patchDeployment(view, 'scaling it back', { replicas, paused: saved.paused.own });
  // The guard against typos may still be on, or the Deployment's own strategy back already.
  const strategy = view.holdsTemplate
    ? strategyFor(saved.method, limitsOf(saved.strategy.own, saved.limits))
    : undefined;
  return patchDeployment(view, WRITING_BACK, {
    version: earlierVersion(view),
    strategy,
    replicas,
    paused: saved.paused.own,
  });
}

/** Whether the Deployment runs a template that someone else wrote during the release. */
function isSuperseded({ saved, spec }: View): boolean {
  return saved.template.own !== fingerprint(spec.before.spec.template);
}

/**
 * The Deployment's earlier template, unless that was stuck and the release has displaced pods of the revision
 * that really served: going back to the stuck one would then be an outage of our making.
 */
function earlierVersion(view: View): Version {
  const { before, serving } = view.spec;
  const source = serving?.replicaSet;
  if (!source || fingerprint(source.spec.template) === fingerprint(before.spec.template)) return versionIn(before);
  const hasShrunk = (servingNow(view)?.spec.replicas ?? 0) < source.spec.replicas;
  view.saved.backToServing ||= hasShrunk || (!view.spec.candidate && view.newPods.some(isReady));
  if (!view.saved.backToServing) return versionIn(before);
  warnOfGoingBack(view.ctx, revisionOf(source));
  return { ...versionIn(source), template: withoutHash(source.spec.template) };
}

function servingNow({ revisions, spec }: View): ReplicaSet | undefined {
  const recorded = spec.serving?.replicaSet;
  if (!recorded) return undefined;
  // If it was deleted, the controller may have made another of its template.
  return revisions.find((each) => nameOf(each) === nameOf(recorded)) ?? revisionWith(recorded.spec.template, revisions);
}

function withdrawCandidate(view: CandidateView): Obstacle | undefined {
  // The candidate became a revision like any other, and someone has moved on from it since.
  if (hasPassed(view, 'retired') && isSuperseded(view)) return undefined;
  const inService = isInService(view);
  return (
    (inService ? moveTrafficBack(view) : undefined) ??
    view.routes?.withdraw() ??
    once(view, 'taken-back', () => undoHandOver(view)) ??
    patchDeployment(view, 'raising the old version to its full size', { replicas: view.replicas }) ??
    stopCandidate(view, inService) ??
    awaitUnpublished(view) ??
    unpinAll(view, `unpinning ${listServices(view)}`) ??
    patchDeployment(view, 'unpausing the Deployment', {
      paused: view.saved.paused.own,
      strategy: view.saved.strategy.own,
    })
  );
}

function isInService(view: CandidateView): boolean {
  const pins = view.switched.map(pinOf);
  if (pins.includes(view.spec.candidate.hash)) return true;
  const isKeptApart = view.saved.staged && !pins.includes(undefined);
  if (isKeptApart || !view.candidate || !isScaledUp(view.candidate)) return false;
  // Pods that are starting may get ready at any moment, unless their image cannot be pulled.
  return view.candidatePods.some(isReady) || !view.candidatePods.some(isFailingToPull);
}

/**
 * The old pods that must be ready before they take all the traffic. Of 10 replicas with 2 unavailable that is 8, or
 * only 6 if no more were ready when the release began.
 */
function enoughOldPods({ saved, replicas, spec }: View): number {
  const { unavailable } = roomFor(limitsOf(saved.strategy.own, saved.limits), replicas);
  return Math.min(Math.max(1, replicas - unavailable), replicas, spec.serving?.ready ?? 0);
}

/** While the old side is too small to serve alone, both sides serve. */
function moveTrafficBack(view: View): Waiting | undefined {
  const { mainOldSet } = view;
  const hash = mainOldSet && hashOf(mainOldSet);
  const toMatch = staysOnCandidate(view) ? view.candidatePods.filter(isReady).length : Number.POSITIVE_INFINITY;
  // Where only a pin can drain the new pods, it goes even to an old side that had no ready pod before either.
  const least = view.spec.resizesApart && enoughOldPods(view) === 0 && view.podsOf(mainOldSet).some(isLive) ? 0 : 1;
  const canServe =
    view.podsOf(mainOldSet).filter(isReady).length >= Math.max(least, Math.min(toMatch, enoughOldPods(view)));
  // Old pods that are about to be stopped must not get back into a Service.
  const hasDoomedPods = view.oldSets.some((each) => view.podsOf(each).filter(isLive).length > each.spec.replicas);
  if (hasDoomedPods && view.switched.some(pinOf)) return CONTROLLER_BEHIND;
  if (!hash || !canServe)
    return staysOnCandidate(view) ? undefined : unpinAll(view, 'sending traffic to both versions');
  const why = `switching ${listServices(view)} back to the old pods`;
  if (view.switched.some(pinOf)) return pinTo(view, hash, why);
  // While both sides serve, a pin is only the quicker way: if a policy denies it, the new pods leave one by one.
  const isDenied = [view.deployment, ...view.switched].some((each) => view.observed.rejections?.[keyOf(each)]);
  return isDenied ? undefined : view.ctx.optionally(() => pinTo(view, hash, why));
}

/** Pods that cannot leave a Service one by one all serve, until the old side can take over by a pin. */
function staysOnCandidate({ spec, switched }: View): boolean {
  const hash = spec.candidate?.hash;
  return spec.resizesApart === true && switched.some((service) => (pinOf(service) ?? hash) === hash);
}

function undoHandOver(view: View): Waiting | undefined {
  if (!isAdopted(view) && !view.holdsTemplate) return undefined;
  const version = isSuperseded(view) ? undefined : earlierVersion(view);
  return (
    forgetDesiredReplicas(view, WRITING_BACK) ??
    patchDeployment(view, WRITING_BACK, { ...HANDS_OFF, version, replicas: view.replicas }) ??
    view.awaitController() ??
    reviveOldSide(view) ??
    takeCandidateBack(view)
  );
}

function takeCandidateBack(view: View): Waiting | undefined {
  const { candidate, spec, release } = view;
  const controller = servingNow(view) ?? view.mainOldSet;
  if (!candidate || !controller || !isAdopted(view)) return undefined;
  const writes = edit(candidate, (draft) => setApart(draft, spec, release, controller));
  return view.ctx.write(WRITING_BACK, writes);
}

/** With a history limit of 0 the old ReplicaSet is gone once it is empty, and a paused Deployment makes none. */
function reviveOldSide(view: View): Waiting | undefined {
  const recorded = view.spec.serving?.replicaSet;
  if (!recorded) return undefined;
  const why = 'starting the old version again';
  const existing = servingNow(view);
  if (existing) return isScaledUp(existing) ? undefined : scale(view, existing, view.replicas, why);
  const { name, namespace, labels } = recorded.metadata;
  const { [DESIRED_REPLICAS]: _, ...annotations } = recorded.metadata.annotations ?? {};
  const ownerReferences = [{ ...referenceTo(view.deployment), controller: true }];
  const copy: Draft<'ReplicaSet'> = {
    kind: 'ReplicaSet',
    metadata: { name, namespace, labels, annotations, ownerReferences },
    spec: { ...recorded.spec, replicas: view.replicas },
  };
  return view.ctx.write(why, [create(copy)]);
}

/** New pods that serve stay until old ones take their place. Unpinning must wait until each is marked as stopping. */
function stopCandidate(view: View, inService: boolean): Obstacle | undefined {
  const { candidate } = view;
  if (candidate && isScaledUp(candidate)) {
    if (inService && staysOnCandidate(view)) return awaitReplacements(view);
    const missing = enoughOldPods(view) - view.oldPods.filter(isReady).length;
    const needed = inService ? Math.max(0, Math.min(missing, view.candidatePods.filter(isReady).length)) : 0;
    return shrink(view, candidate, needed) ?? awaitReplacements(view);
  }
  if (view.candidatePods.some(isLive) || (candidate && !isObserved(candidate))) return waitFor('controller', STOPPING);
  return view.ctx.write(STOPPING, candidate ? [remove(candidate)] : []);
}

function awaitReplacements(view: View): Obstacle {
  const obstacle = judgeOld(view, view.mainOldSet, enoughOldPods(view)) ?? waitFor('controller', STOPPING);
  const hint = 'The new pods keep serving until the old version can start, or the Deployment has a template that can.';
  return obstacle.state === 'failed' ? fail({ ...obstacle.failure, hint }) : obstacle;
}

/** Old pods that were broken before the release cannot fail its rollback. */
function judgeOld(view: View, replicaSet: ReplicaSet | undefined, wanted: number): Obstacle | undefined {
  const ready = view.podsOf(replicaSet).filter(isReady).length;
  if (ready >= wanted) return undefined;
  if (!wasHealthy(view)) return waitFor('pods', `${ready} of ${wanted} old pods are ready`);
  const { obstacle } = view.judge('old', replicaSet, wanted);
  return obstacle?.state === 'failed' ? inOldVersion(obstacle) : obstacle;
}

function awaitOldPods(view: View): Obstacle | undefined {
  const { spec, saved, deployment } = view;
  if (isSuperseded(view) || (!spec.candidate && saved.templateGeneration === undefined && spec.replicas === undefined))
    return undefined;
  const isAbandoned = (each: ReplicaSet): boolean =>
    each === view.newSet &&
    each !== servingNow(view) &&
    fingerprint(each.spec.template) !== fingerprint(deployment.spec.template);
  const abandoned = view.revisions.filter(isAbandoned);
  const side = mostReady(
    view.revisions.filter((each) => !abandoned.includes(each)),
    view.pods,
  );
  const obstacle =
    view.awaitController() ??
    judgeOld(view, side, Math.min(view.replicas, spec.serving?.ready ?? 0)) ??
    stopAbandoned(view, abandoned) ??
    view.awaitRetired(abandoned, STOPPING);
  return awaitRecovery(view, obstacle);
}

/** While the earlier template's own pods are not ready, the controller would keep the abandoned ones for ever. */
function stopAbandoned(view: View, abandoned: ReplicaSet[]): Waiting | undefined {
  return wasHealthy(view) ? undefined : abandoned.map((each) => scale(view, each, 0, STOPPING)).find(Boolean);
}

function wasHealthy({ spec: { serving, before } }: View): boolean {
  return (serving?.ready ?? 0) >= before.spec.replicas;
}
