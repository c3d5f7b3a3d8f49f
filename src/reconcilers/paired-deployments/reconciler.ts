import type { Verdict } from '../../health/verdict.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import type { WatchSpec } from '../../kube/watch.js';
import { changedByOthers, fail } from '../../model/reconcile-context.js';
import type { Obstacle, ReconcilerType, Split, Summary } from '../../model/reconciler.js';
import type { Plan, Step } from '../../model/steps.js';
import { splitsAlong } from '../../model/weights.js';
import { previewName, previewOf } from '../../services/preview.js';
import { slicesOf } from '../../services/services.js';
import { awaitResumed } from '../deployment/patch.js';
import { revisionOf } from '../deployment/revisions.js';
import { awaitDetachedGone, reapDetached } from '../deployment/shrinking.js';
import { endStalls } from '../deployment/stalls.js';
import { type Machine, reconcilerOf } from '../workload/reconciler.js';
import { servingAmong, shareAmong, summaryOf } from '../workload/status.js';
import { DELETED, hasPassed, mustStayReadyAt, once, rememberVerified, verify } from '../workload/view.js';
import { orphanWatchSpec, podWatchSpecs } from '../workload/watches.js';
import { finishPair } from './finish.js';
import { restore } from './restore.js';
import { judgeNew, lower, readyIn, underTest } from './scaling.js';
import { offerPreview, route, routeBack } from './selectors.js';
import { balance, growSecond, replaceIdleFirst, shareTraffic, splitOf, takeAllTraffic, withSecond } from './shift.js';
import { type PairMemory, type PairSpec, pairSavedSchema, pairSpecSchema } from './state.js';
import { hasFirst, Pair, type WholePair } from './view.js';

/** Two Deployments of the user's own in a release. The second is the candidate, and may outlive the first. */
const machine: Machine<PairSpec, PairMemory, Pair> = {
  workloadOf: ({ first }) => first.before,
  viewOf: ({ spec, release, observed, memory, ctx }) => new Pair(spec, release, observed, memory, ctx),

  move(pair, goal): Obstacle | undefined {
    pair.noteOthersChanges();
    for (const view of pair.views) reapDetached(view);
    const obstacle =
      goal.kind === 'restore' ? restore(pair, goal.ending) : hasFirst(pair) ? advance(pair, goal) : fail(DELETED);
    if (obstacle?.state === 'waiting' && pair.ctx.writes.length === 0) for (const view of pair.views) endStalls(view);
    return obstacle;
  },

  report: (_, pair) => ({
    workloads: pair && [summarize(pair)],
    stillBroken: pair?.first ? undefined : DELETED,
    wasDisturbed: pair?.disturbance !== undefined,
  }),
};

export const pairs: ReconcilerType<PairSpec> = {
  stored: { spec: pairSpecSchema, saved: pairSavedSchema },
  reconciler: reconcilerOf(machine),
  watchSpecs: watchSpecsOf,
  movesBy: () => 'shift',
  forecast,
};

function watchSpecsOf(specs: PairSpec[], namespace: string, key: string): WatchSpec[] {
  const deployments = specs.flatMap(({ first, second }) => [first.before, second.before]);
  const values = specs.flatMap(({ services, second }) => [...services, previewName(nameOf(second.before))]);
  return [
    ...podWatchSpecs('Deployment', 'ReplicaSet', deployments, namespace),
    orphanWatchSpec(namespace, key),
    { kind: 'Service', namespace },
    slicesOf(values, namespace),
  ];
}

function forecast(spec: PairSpec, plan: Plan): Split[] {
  const { replicas } = spec.first.before.spec;
  const isSwitch = spec.endsOn === 'second';
  const full = isSwitch ? Math.max(replicas, spec.secondReplicas) : replicas;
  return splitsAlong(plan, replicas, (step, earlier) => {
    if (step.kind === 'commit') return { old: 0, new: full };
    if (step.kind === 'stage') return { old: earlier.old, new: full };
    if (step.kind !== 'shift') return earlier;
    if (step.percent < 100) return splitOf(spec, step.percent, replicas);
    return { old: isSwitch || spec.first.addOnly ? earlier.old : 0, new: full };
  });
}

/** The pair counts as one workload, under the name of the Deployment that is in charge. */
function summarize(pair: Pair): Summary {
  const { spec, first, second, views, switched, observed } = pair;
  const inCharge = pair.saved.formerReplicas ? 'second' : 'first';
  const [view, { before }] = [pair[inCharge], spec[inCharge]];
  const hasEnded = hasPassed(pair, 'complete') || hasPassed(pair, 'restored');
  const pods = views.flatMap((each) => each.pods);
  const fresh = hasPassed(pair, 'restored')
    ? []
    : [...(second?.pods ?? []), ...(first?.holdsTemplate ? first.newPods : [])];
  const summary = summaryOf(before, pods, {
    revision: revisionOf(view?.current ?? view?.deployment),
    previousRevision: revisionOf(before),
    actualWeight: shareAmong(servingAmong(pods, switched[0]), fresh),
    preview: previewOf(spec.second.before, observed.Service),
    replicas: view?.replicas ?? 0,
  });
  return hasEnded ? { ...summary, readyPods: readyIn(view) } : summary;
}

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
function advance(pair: WholePair, step: Step): Obstacle | undefined {
  const interference = findInterference(pair);
  if (interference) return interference;
  if (hasPassed(pair, 'complete')) return finishPair(pair, 'succeeded');
  const isPromoted = hasPassed(pair, 'promoted');
  const verdict = judgeNew(isPromoted ? pair.first : pair.second, mustStayReadyAt(step));
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;

  switch (step.kind) {
    case 'apply':
    case 'replace':
      return undefined;
    case 'stage':
      return route(pair, 'first') ?? growSecond(pair, verdict) ?? (step.preview ? offerPreview(pair) : undefined);
    case 'shift':
      return step.percent === 100 ? takeAllTraffic(pair, verdict) : shareTraffic(pair, step.percent, verdict);
    case 'verify':
      return withSecond(pair, (second) =>
        verify({ ...underTest(second), oldPods: pair.first.pods }, step.holdMs, verdict),
      );
    case 'pause':
      return withSecond(
        pair,
        (second) =>
          verdict.obstacle ??
          awaitDetachedGone(pair.first) ??
          awaitDetachedGone(second) ??
          rememberVerified(underTest(second)),
      );
    case 'commit':
      return (
        once(pair, 'complete', () => (pair.spec.endsOn === 'second' ? retireFirst : promote)(pair, verdict)) ??
        finishPair(pair, 'succeeded')
      );
  }
}

function findInterference({ disturbance, views }: WholePair): Obstacle | undefined {
  if (disturbance) return changedByOthers(disturbance);
  const paused = views.find(({ saved }) => saved.paused.own);
  return paused && awaitResumed(paused, titleOf(paused.deployment));
}

function retireFirst(pair: WholePair, verdict: Verdict): Obstacle | undefined {
  return takeAllTraffic(pair, verdict) ?? lower(pair.first, 0) ?? awaitDetachedGone(pair.first);
}

/** The first gets the new containers while the second has all the traffic, and then takes the traffic back. */
function promote(pair: WholePair, verdict: Verdict): Obstacle | undefined {
  const { first, spec } = pair;
  const giveContainers = (): Obstacle | undefined =>
    first.holdsTemplate ? undefined : (takeAllTraffic(pair, verdict) ?? replaceIdleFirst(pair, spec.first));
  return (
    once(pair, 'promoted', giveContainers) ??
    withSecond(pair, (second) => {
      const ofFirst = judgeNew(first, true);
      const vet = (): Obstacle | undefined => verify(underTest(first), 0, ofFirst);
      if (spec.first.addOnly)
        return first.awaitRetired(first.oldSets) ?? vet() ?? routeBack(pair) ?? lower(second, second.replicas);
      return balance(pair, second, { old: first.replicas, new: second.replicas }) ?? vet();
    })
  );
}
