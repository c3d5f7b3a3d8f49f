import type { Verdict } from '../../gates/readiness/verdict.js';
import type { DeploymentStrategy } from '../../kube/objects.js';
import { isLive, isStopping } from '../../kube/pods.js';
import type { Obstacle } from '../../member/member.js';
import { pods, waitFor } from '../../member/turn.js';
import type { Limits, StepOf } from '../../plan/steps.js';
import { awaitImages, checkPull } from '../pull-check.js';
import { stuckStopping } from '../scene.js';
import { fingerprint } from '../template.js';
import { limitsOf, roomFor } from '../weights.js';
import { forgetDesiredReplicas } from './hand-over.js';
import { isScaledUp } from './revisions.js';
import { CONTROLLER_BEHIND, type Scene } from './scene.js';
import { steer } from './steering.js';

const WRITING = 'writing the new template';

/** Writes the new template and lets the Deployment's controller work. No old pod stops for a typo. */
export function replace(scene: Scene, step: StepOf<'replace'>, verdict: Verdict): Obstacle | undefined {
  const { subject } = scene;
  const isNew = fingerprint(subject.template) !== fingerprint(subject.before.spec.template);
  const limits = limitsOf(scene.saved.strategy.own, step.limits);
  scene.saved.limits = step.limits;
  scene.saved.method = step.method;
  const strategy = strategyFor(step.method, limits);
  const write = (): Obstacle | undefined =>
    scene.once('pulled', () => proveImages(scene, step.method, limits, verdict)) ??
    steer(scene, WRITING, { version: subject, strategy, replicas: scene.replicas });
  return (
    (isNew ? write() : steer(scene, `scaling it to ${pods(scene.replicas)}`, { replicas: scene.replicas })) ??
    scene.awaitController() ??
    awaitRecreate(scene) ??
    verdict.obstacle ??
    awaitOldGone(scene)
  );
}

export function strategyFor(method: 'rolling' | 'recreate', limits: Required<Limits>): DeploymentStrategy {
  return method === 'recreate' ? { type: 'Recreate' } : { type: 'RollingUpdate', rollingUpdate: limits };
}

function proveImages(
  scene: Scene,
  method: 'rolling' | 'recreate',
  limits: Required<Limits>,
  verdict: Verdict,
): Obstacle | undefined {
  if (scene.replicas === 0 || scene.freshPods.some((pod) => pod.status?.phase === 'Running' && isLive(pod)))
    return undefined;
  const { surge, unavailable } = roomFor(limits, scene.replicas);
  if (method === 'recreate' || surge === 0) return checkPull(scene);
  if (unavailable === 0 && scene.replicas >= scene.deployment.spec.replicas) return undefined;
  const strategy = strategyFor(method, { ...limits, maxUnavailable: 0 });
  return (
    steer(scene, WRITING, { version: scene.subject, strategy }) ??
    scene.awaitController() ??
    awaitImages(scene, verdict)
  );
}

/** Under Recreate no new pod starts until the last old one has ended, however long it takes. */
function awaitRecreate(scene: Scene): Obstacle | undefined {
  if (scene.deployment.spec.strategy.type !== 'Recreate' || scene.freshPods.some(isLive)) return undefined;
  const running = scene.oldPods.filter((pod) => isLive(pod) || isStopping(pod));
  const [pod] = running;
  if (!pod || scene.replicas === 0) return undefined;
  // With two live revisions, the controller takes a change of the replicas for a scaling that it cannot do.
  const isTorn = scene.holdsTemplate && scene.old.filter(isScaledUp).length > 1;
  const unblocking = isTorn ? forgetDesiredReplicas(scene, WRITING) : undefined;
  if (unblocking) return unblocking;
  return waitFor('pods', `waiting for ${pods(running.length, 'old')} to stop`, stuckStopping(pod));
}

function awaitOldGone(scene: Scene): Obstacle | undefined {
  if (!scene.fresh) return CONTROLLER_BEHIND;
  return scene.awaitRetired(scene.old);
}
