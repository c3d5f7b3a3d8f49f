import { isDeepStrictEqual } from 'node:util';
import { HASH_LABEL } from '../../kube/marks.js';
import { type Deployment, type ReplicaSet, type Service, titleOf } from '../../kube/objects.js';
import type { Limits, Plan } from '../../model/steps.js';
import { limitsOf, roomFor, roomForShift } from '../../model/weights.js';
import { Refusal } from '../../refusal.js';
import { checkPreviewName } from '../../services/preview.js';
import { servicesFor } from '../../services/services.js';
import { checkNotHeld, holdOn } from '../workload/annotations.js';
import type { Intent } from '../workload/driver.js';
import { lostHold } from './free.js';
import { candidateOf } from './revisions.js';
import type { Spec } from './state.js';

/** A hold on a Deployment that is not paused may be an old copy, and counts only if it has something to give back. */
export function checkFree(deployment: Deployment, services: Service[], replicaSets: ReplicaSet[] = []): void {
  const { name, namespace } = deployment.metadata;
  const title = titleOf(deployment);

  const { paused, replicas, strategy } = deployment.spec;
  const own = lostHold(deployment, []);
  const isOwed = own && ((own.replicas ?? 0) > replicas || !isDeepStrictEqual(own.strategy, strategy));
  const candidate = candidateOf(deployment, replicaSets);
  const hold = [...(paused || isOwed ? [deployment] : []), ...services, ...(candidate ? [candidate] : [])]
    .map(holdOn)
    .find((each) => each?.workload === title);
  checkNotHeld(deployment, hold);
  if (paused) {
    const resume = `kubectl rollout resume deployment/${name} -n ${namespace}`;
    throw new Refusal('Paused', `Someone paused ${title}. To resume it, run: ${resume}`);
  }
}

export function checkLimits(deployment: Deployment, plan: Plan): void {
  const given = plan.flatMap((step): Limits[] => ('limits' in step && step.limits ? [step.limits] : []));
  for (const limits of given) {
    const { maxSurge, maxUnavailable } = limitsOf(deployment.spec.strategy, limits);
    const [surge, unavailable] = [maxSurge, maxUnavailable].map((amount) => Number.parseInt(String(amount), 10));
    if (surge === 0 && unavailable === 0) {
      throw new Refusal(
        'InvalidOption',
        `--max-surge and --max-unavailable would both be 0 for ${titleOf(deployment)}, so no pod could be replaced.`,
      );
    }
    if (typeof maxUnavailable === 'string' && Number(unavailable) > 100) {
      throw new Refusal('InvalidOption', `--max-unavailable "${maxUnavailable}" is more than 100%.`);
    }
  }
}

/** Without a Service every pod that runs does work, so the new pods cannot be kept from it. */
export function needsService(plan: Plan): boolean {
  return plan.some((step) => step.kind === 'stage' || (step.kind === 'shift' && step.percent === 0));
}

/** What running two versions side by side needs. */
export function checkCandidate(
  deployment: Deployment,
  { plan, template: wanted }: Pick<Intent, 'plan' | 'template'>,
  found: { all: Service[]; selecting: Service[]; hasHash: boolean },
): void {
  const title = titleOf(deployment);
  const { replicas, strategy, template } = deployment.spec;
  if (found.selecting.length === 0 && needsService(plan)) {
    const labels = Object.entries(template.metadata.labels).map((pair) => pair.join('='));
    const remedy = 'Create one, or use `rollout canary` or `rollout rolling`.';
    throw new Refusal(
      'NoService',
      `No Service selects the pods of ${title} (${labels.join(',')}), so there is no traffic to switch. ${remedy}`,
    );
  }
  const blind = found.selecting.find((service) => servicesFor([service], wanted.metadata.labels).length === 0);
  if (blind) {
    throw new Refusal(
      'ServiceChanged',
      `${titleOf(blind)} would not select the new pods of ${title}, since their labels differ. Select on labels that both versions have.`,
    );
  }
  if (!found.hasHash) {
    throw new Refusal(
      'NoRevisionLabel',
      `The pods of ${title} lack the label ${HASH_LABEL}, so a Service cannot tell them from new ones. Use \`rollout rolling\` once.`,
    );
  }
  checkPreviewName(deployment, found.all, plan);
  if (
    replicas === 1 &&
    plan.some((step) => step.kind === 'shift' && roomForShift(strategy, step.limits, replicas).surge === 0)
  ) {
    throw new Refusal(
      'InvalidOption',
      `${title} has one replica, which cannot be drained without a surge. Pass --max-surge 1.`,
    );
  }
}

/** A pin keeps one revision, which in the middle of a rollout may be too few pods to serve alone. */
export function checkOneSideServes({ before, serving }: Spec, readyPods: number): void {
  const { replicas, strategy } = before.spec;
  const enough = Math.min(readyPods, replicas - roomFor(limitsOf(strategy), replicas).unavailable);
  if ((serving?.ready ?? 0) >= enough) return;
  const problem = `${titleOf(before)} is in the middle of a rollout, and only ${serving?.ready} of its ${readyPods} ready pods could keep serving`;
  throw new Refusal(
    'RolloutUnderWay',
    `${problem}. Let that rollout end, or use \`rollout canary\` without --route, or \`rollout rolling\`.`,
  );
}
