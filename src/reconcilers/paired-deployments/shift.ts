import type { Verdict } from '../../health/verdict.js';
import { KUBECTL_MANAGER } from '../../kube/marks.js';
import type { Version } from '../../kube/pod-template.js';
import type { Obstacle, Split } from '../../model/reconciler.js';
import { roomForShift, splitBeside, splitFor } from '../../model/weights.js';
import { announce, sizedOnce } from '../deployment/shift.js';
import { awaitLeaversDrained } from '../deployment/shrinking.js';
import type { View } from '../deployment/view.js';
import {
  awaitOldPods,
  judgeNew,
  lower,
  oldPodsThere,
  raise,
  rewriteAtZero,
  runsNewVersion,
  sizeOf,
  writeVersion,
} from './scaling.js';
import { isInService, route } from './selectors.js';
import type { PairSpec } from './state.js';
import type { WholePair } from './view.js';

/** The pods on each side for a share below 100%. */
export function splitOf({ first }: PairSpec, percent: number, replicas: number): Split {
  if (first.addOnly) return splitBeside(percent, replicas, replicas);
  return splitFor(percent, replicas, roomForShift(first.before.spec.strategy, undefined, replicas).surge);
}

/** Makes a move with the second, once that exists and has the new template. */
export function withSecond(pair: WholePair, move: (second: View) => Obstacle | undefined): Obstacle | undefined {
  const { second, spec, saved, ctx } = pair;
  if (spec.draft) saved.sent = 'create';
  if (second) return runsNewVersion(second) ? move(second) : rewriteAtZero(second, spec.second);
  const creation = spec.draft ? [{ verb: 'create' as const, object: spec.draft, manager: KUBECTL_MANAGER }] : [];
  return ctx.write(`creating ${pair.secondTitle}`, creation);
}

export function growSecond(pair: WholePair, verdict: Verdict): Obstacle | undefined {
  return withSecond(pair, (second) => raise(second, pair.fullSize) ?? verdict.obstacle);
}

export function shareTraffic(pair: WholePair, percent: number, verdict: Verdict): Obstacle | undefined {
  const { first, spec } = pair;
  const choose = (): Split => splitOf(spec, percent, first.replicas);
  const split = spec.first.addOnly ? sizedOnce(first, percent, choose) : choose();
  announce(first, percent, split);
  return withSecond(pair, (second) => {
    const cutting = isInService(pair, second) ? undefined : lower(second, split.new);
    if (cutting) return cutting;
    if (!spec.first.addOnly) return route(pair, 'both') ?? balance(pair, second, split);
    return route(pair, 'both') ?? raise(second, split.new) ?? lower(second, split.new) ?? verdict.obstacle;
  });
}

/** A first that may be lowered hands over pod by pod. Otherwise it keeps its pods, and the Services leave it. */
export function takeAllTraffic(pair: WholePair, verdict: Verdict): Obstacle | undefined {
  const { spec } = pair;
  if (spec.endsOn === 'second' || spec.first.addOnly) return growSecond(pair, verdict) ?? route(pair, 'second');
  return withSecond(pair, (second) => route(pair, 'both') ?? balance(pair, second, { old: 0, new: pair.fullSize }));
}

/**
 * Moves replicas until the first has `target.old` and the second `target.new`. One side grows into the surge, and
 * the other shrinks only as far as available pods make up for it.
 *
 * With 4 replicas, a surge of 1 and a target of 2 and 2, the sizes go 4 + 0, 4 + 1, 3 + 1, 3 + 2, 2 + 2. The second
 * grows whenever there are fewer than 5 pods, and the first loses a pod for each one of the second's that is available.
 */
export function balance({ first }: WholePair, second: View, target: Split): Obstacle | undefined {
  const { replicas } = first;
  const { surge } = roomForShift(first.saved.strategy.own, undefined, replicas);
  const spare = Math.max(replicas + surge, target.old + target.new) - sizeOf(first) - sizeOf(second);
  const grow = (view: View, count: number): Obstacle | undefined => raise(view, Math.min(count, sizeOf(view) + spare));
  const ofFirst = first.holdsTemplate
    ? judgeNew(first)
    : { available: oldPodsThere(first), obstacle: awaitOldPods(first) };
  const ofSecond = judgeNew(second);
  return (
    grow(second, target.new) ??
    grow(first, target.old) ??
    lower(first, Math.max(target.old, replicas - Math.min(ofSecond.available, target.new))) ??
    lower(second, Math.max(target.new, replicas - Math.min(ofFirst.available, target.old))) ??
    ofSecond.obstacle ??
    ofFirst.obstacle
  );
}

/** For a first that has no traffic. One that is not ours to lower is rolled by its controller. */
export function replaceIdleFirst({ first, spec }: WholePair, version: Version): Obstacle | undefined {
  return spec.first.addOnly
    ? (awaitLeaversDrained(first) ?? writeVersion(first, version))
    : rewriteAtZero(first, version);
}
