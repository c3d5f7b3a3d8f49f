import type { Verdict } from '../../health/verdict.js';
import type { DeploymentStrategy } from '../../kube/kinds.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isLive, isStopping } from '../../kube/pods.js';
import { pods, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle } from '../../model/reconciler.js';
import type { Limits, Method, Plan, StepOf } from '../../model/steps.js';
import { limitsOf, roomFor } from '../../model/weights.js';
import { awaitImages, checkPull } from '../workload/pull-check.js';
import { once, stuckStopping } from '../workload/view.js';
import { forgetDesiredReplicas } from './commit.js';
import { startFirstWave, stopsAtFirstWave } from './first-wave.js';
import { patchDeployment } from './patch.js';
import { isScaledUp } from './revisions.js';
import type { Spec } from './state.js';
import { CONTROLLER_BEHIND, type View } from './view.js';

const WRITING = 'writing the new template';

/** Writes the new template and lets the Deployment's controller work. No old pod stops for a typo. */
export function replace(view: View, step: StepOf<'replace'>, verdict: Verdict): Obstacle | undefined {
  const { spec } = view;
  const isNew = fingerprint(spec.template) !== fingerprint(spec.before.spec.template);
  const limits = limitsOf(view.saved.strategy.own, step.limits);
  view.saved.limits = step.limits;
  view.saved.method = step.method;
  if (isNew && stopsAtFirstWave(view, step, verdict)) return startFirstWave(view, step, verdict);
  view.saved.isAtFirstWave = undefined;
  const strategy = strategyFor(step.method, limits);
  const write = (): Obstacle | undefined =>
    once(view, 'pulled', () => proveImages(view, step.method, limits, verdict)) ??
    patchDeployment(view, WRITING, { version: spec, strategy, replicas: view.replicas, paused: view.saved.paused.own });
  return (
    (isNew ? write() : patchDeployment(view, `scaling it to ${pods(view.replicas)}`, { replicas: view.replicas })) ??
    view.awaitController() ??
    awaitRecreate(view) ??
    verdict.obstacle ??
    (view.newSet ? view.awaitRetired(view.oldSets) : CONTROLLER_BEHIND)
  );
}

export function strategyFor(method: Method, limits: Required<Limits>): DeploymentStrategy {
  return method === 'recreate' ? { type: 'Recreate' } : { type: 'RollingUpdate', rollingUpdate: limits };
}

/** Whether the wait for the images costs a rolling update time: without it, some old pods would stop at once. */
export function holdsOldPodsForPull({ before, candidate }: Spec, plan: Plan): boolean {
  const step = plan.find((each) => each.kind === 'replace');
  if (candidate || step?.method !== 'rolling' || step.isFirstWave) return false;
  const { surge, unavailable } = roomFor(limitsOf(before.spec.strategy, step.limits), before.spec.replicas);
  return surge > 0 && unavailable > 0;
}

function proveImages(view: View, method: Method, limits: Required<Limits>, verdict: Verdict): Obstacle | undefined {
  if (view.replicas === 0 || view.newPods.some((pod) => pod.status?.phase === 'Running' && isLive(pod)))
    return undefined;
  const { surge, unavailable } = roomFor(limits, view.replicas);
  if (method === 'recreate' || surge === 0) return checkPull(view);
  if (unavailable === 0 && view.replicas >= view.deployment.spec.replicas) return undefined;
  const strategy = strategyFor(method, { ...limits, maxUnavailable: 0 });
  return (
    patchDeployment(view, WRITING, { version: view.spec, strategy, paused: view.saved.paused.own }) ??
    view.awaitController() ??
    awaitImages(view, verdict)
  );
}

/** Under Recreate no new pod starts until the last old one has ended, however long it takes. */
function awaitRecreate(view: View): Obstacle | undefined {
  if (view.deployment.spec.strategy.type !== 'Recreate' || view.newPods.some(isLive)) return undefined;
  const running = view.oldPods.filter((pod) => isLive(pod) || isStopping(pod));
  const [pod] = running;
  if (!pod || view.replicas === 0) return undefined;
  // With two live revisions, the controller takes a change of the replicas for a scaling that it cannot do.
  const isTorn = view.holdsTemplate && view.oldSets.filter(isScaledUp).length > 1;
  const unblocking = isTorn ? forgetDesiredReplicas(view, WRITING) : undefined;
  return unblocking ?? waitFor('pods', `waiting for ${pods(running.length, 'old')} to stop`, stuckStopping(pod));
}
