import { keyOf, titleOf } from '../../kube/objects.js';
import { versionIn } from '../../kube/pod-template.js';
import { remove } from '../../kube/writes.js';
import type { Ending, Obstacle } from '../../model/reconciler.js';
import { finish } from '../deployment/finish.js';
import { awaitDetachedGone } from '../deployment/shrinking.js';
import type { View } from '../deployment/view.js';
import { sizeOf, writeVersion } from './scaling.js';
import { releaseServices, settleServices } from './selectors.js';
import type { Pair } from './view.js';

/** Leaves no trace but the last release's annotation. The losing side's pods are all stopping by now. */
export function finishPair(pair: Pair, ending: Ending): Obstacle | undefined {
  const { first, second, spec } = pair;
  const servedBy = ending === 'succeeded' ? spec.endsOn : 'first';
  if (servedBy === 'second') keepSizes(pair);
  return (
    (second && awaitDetachedGone(second)) ??
    (first ? (settleServices(pair, servedBy) ?? finish(first, ending)) : releaseServices(pair)) ??
    (second && finishSecond(pair, second, ending))
  );
}

/** The sizes that the switch has left become the Deployments' own. */
function keepSizes({ saved, second, ctx }: Pair): void {
  if (saved.formerReplicas || !second) return;
  saved.formerReplicas = { first: saved.first.replicas.own, second: second.replicas };
  saved.first.replicas.own = 0;
  second.saved.replicas.own = sizeOf(second);
  ctx.tell(`it is scaled to zero, and ${titleOf(second.deployment)} has the traffic`);
}

/** A second that keeps pods after a promotion keeps the new template, or they would go on serving the old version. */
function finishSecond({ spec, saved, ctx, observed }: Pair, second: View, ending: Ending): Obstacle | undefined {
  const isSpent = second.replicas === 0 && !second.saved.disturbance;
  const writingBack = isSpent && second.holdsTemplate ? writeVersion(second, versionIn(second.spec.before)) : undefined;
  const finishing = writingBack ?? finish(second, ending);
  if (finishing || !isSpent || !spec.draft) return finishing;
  const title = titleOf(second.deployment);
  const rejection = observed.rejections?.[keyOf(second.deployment)];
  if (rejection !== undefined)
    return ctx.warn(`${title} is left with no pods, since it cannot be deleted: ${rejection}`);
  saved.sent = 'delete';
  return ctx.write(`removing ${title}`, [{ ...remove(second.deployment), optional: true }]);
}
