import type { Verdict } from '../../health/verdict.js';
import { titleOf } from '../../kube/objects.js';
import type { Version } from '../../kube/pod-template.js';
import { changedByOthers } from '../../model/reconcile-context.js';
import type { Obstacle } from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { awaitResumed } from '../deployment/patch.js';
import { awaitDetachedGone } from '../deployment/shrinking.js';
import { hasPassed, mustStayReadyAt, once, rememberVetted, verify } from '../workload/view.js';
import { finishPair } from './finish.js';
import { offerPreview, route, routeBack } from './routing.js';
import { balance, growSecond, shareTraffic, takeAllTraffic, withSecond } from './shift.js';
import { awaitLeaversDrained, judgeNew, lower, refit, underTest, writeVersion } from './side.js';
import type { WholePair } from './view.js';

/** Works towards one step of the plan. Whatever the step, the new pods are judged first. */
export function advance(pair: WholePair, step: Step): Obstacle | undefined {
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
          rememberVetted(underTest(second)),
      );
    case 'commit':
      return (
        once(pair, 'complete', () => (pair.spec.endsOn === 'second' ? retireFirst : promote)(pair, verdict)) ??
        finishPair(pair, 'succeeded')
      );
  }
}

function findInterference({ disturbance, sides }: WholePair): Obstacle | undefined {
  if (disturbance) return changedByOthers(disturbance);
  const paused = sides.find(({ saved }) => saved.paused.own);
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
        return first.awaitRetired(first.old) ?? vet() ?? routeBack(pair) ?? lower(second, second.replicas);
      return balance(pair, second, { old: first.replicas, new: second.replicas }) ?? vet();
    })
  );
}

/** For a first that has no traffic. One that is not ours to lower is rolled by its controller. */
export function replaceIdleFirst({ first, spec }: WholePair, version: Version): Obstacle | undefined {
  return spec.first.addOnly ? (awaitLeaversDrained(first) ?? writeVersion(first, version)) : refit(first, version);
}
