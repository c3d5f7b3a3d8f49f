import { placeOf, titleOf } from '../../kube/objects.js';
import { remove } from '../../kube/writes.js';
import type { Ending, Obstacle } from '../../member/member.js';
import { finish } from '../deployment/finish.js';
import type { Scene } from '../deployment/scene.js';
import { awaitDetachedGone } from '../deployment/shrinking.js';
import type { Pair } from './pair.js';
import { releaseServices, settleServices } from './routing.js';
import { earlierVersion, sizeOf, writeVersion } from './side.js';

/** Leaves no trace but the last release's annotation. The losing side's pods are all stopping by now. */
export function finishPair(pair: Pair, ending: Ending): Obstacle | undefined {
  const { first, second, subject } = pair;
  const servedBy = ending === 'succeeded' ? subject.endsOn : 'first';
  if (servedBy === 'second') keepSizes(pair);
  return (
    (second && awaitDetachedGone(second)) ??
    (first ? (settleServices(pair, servedBy) ?? finish(first, ending)) : releaseServices(pair)) ??
    (second && finishSecond(pair, second, ending))
  );
}

/** The sizes that the switch has left become the Deployments' own. */
function keepSizes({ saved, second, subject, turn }: Pair): void {
  if (saved.formerReplicas || !second) return;
  saved.formerReplicas = { first: saved.first.replicas.own, second: second.replicas };
  saved.first.replicas.own = 0;
  second.saved.replicas.own = sizeOf(second);
  turn.tell(`${titleOf(subject.first.before)} is scaled to zero, and ${titleOf(second.deployment)} has the traffic`);
}

/** A second that keeps pods after a promotion keeps the new template, or they would go on serving the old version. */
function finishSecond({ subject, saved, turn, observed }: Pair, second: Scene, ending: Ending): Obstacle | undefined {
  const isSpent = second.replicas === 0 && !second.saved.disturbance;
  const writingBack = isSpent && second.holdsTemplate ? writeVersion(second, earlierVersion(second)) : undefined;
  const finishing = writingBack ?? finish(second, ending);
  if (finishing || !isSpent || !subject.draft) return finishing;
  const title = titleOf(second.deployment);
  const rejection = observed.rejections?.[placeOf(second.deployment)];
  if (rejection !== undefined) {
    turn.warn(`${title} is left with no pods, since it cannot be deleted: ${rejection}`);
    return undefined;
  }
  saved.sent = 'delete';
  return turn.write(`removing ${title}`, [{ ...remove(second.deployment), optional: true }]);
}
