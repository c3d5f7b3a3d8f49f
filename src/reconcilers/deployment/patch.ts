import { intend, observe, observeReplicas } from '../../apply/borrowed.js';
import type { Deployment, DeploymentStrategy, Pod, PodTemplate } from '../../kube/kinds.js';
import { HELD_ANNOTATION } from '../../kube/marks.js';
import { annotate, nameOf, titleOf } from '../../kube/objects.js';
import { CHANGE_CAUSE, fingerprint, type Version } from '../../kube/pod-template.js';
import { isStopping } from '../../kube/pods.js';
import { edit } from '../../kube/writes.js';
import { pods, waitFor } from '../../model/reconcile-context.js';
import type { Ending, Waiting } from '../../model/reconciler.js';
import { routeNamesOf } from '../../routers/router.js';
import { awaitEndpoints, pin, pinOf, publishesUnready, selects, servicesFor, unpin } from '../../services/services.js';
import { describeEnding, describeHold, holdOn, releasing } from '../workload/annotations.js';
import { hasPassed } from '../workload/view.js';
import type { View } from './view.js';

/** Paused and with this strategy, the controller scales neither of two live ReplicaSets. */
export const HANDS_OFF = { paused: true, strategy: { type: 'Recreate' } } as const;

export interface DesiredFields {
  paused?: boolean;
  replicas?: number;
  strategy?: DeploymentStrategy;
  version?: Version;
}

/** Sets fields of the Deployment in one write, and remembers that they are ours to give back. */
export function patchDeployment(view: View, why: string, desired: DesiredFields): Waiting | undefined {
  const { deployment, saved } = view;
  const version = desired.version && !runs(view, desired.version.template) ? desired.version : undefined;
  const change = (draft: Deployment): void => applyFields(draft, { ...desired, version });
  if (edit(deployment, change).length === 0) return undefined;

  recordIntent(view, { ...desired, version });
  const isLowered = (desired.replicas ?? deployment.spec.replicas) < view.replicas;
  const hold = describeHold(view.release.id, deployment, {
    replicas: isLowered ? view.replicas : undefined,
    writesObjects: view.release.writesObjects,
    strategy: saved.strategy.own,
    ...routeNamesOf(saved.routing),
    template: version ? fingerprint(version.template) : holdOn(deployment)?.template,
  });
  return view.ctx.write(why, edit(deployment, change, { [HELD_ANNOTATION]: hold }));
}

/** Gives back all that was borrowed, and leaves the one annotation that stays. */
export function releaseDeployment(view: View, outcome: Ending): Waiting | undefined {
  const desired = { paused: view.saved.paused.own, strategy: view.saved.strategy.own, replicas: view.replicas };
  const { before, template, finalTemplate = template } = view.spec;
  const last = describeEnding(view.release, outcome, {
    before,
    template: hasPassed(view, 'final') ? finalTemplate : template,
  });
  recordIntent(view, desired);
  const writes = releasing(view.deployment, last, (draft) => applyFields(draft, desired));
  return view.ctx.write('cleaning up', writes);
}

/** Whether the Deployment has this template, or what a webhook made of it when we wrote it. */
function runs(view: View, template: PodTemplate): boolean {
  const wanted = fingerprint(template);
  return (
    fingerprint(view.deployment.spec.template) === wanted ||
    (view.holdsTemplate && holdOn(view.deployment)?.template === wanted)
  );
}

function applyFields(draft: Deployment, { paused, replicas, strategy, version }: DesiredFields): void {
  if (paused !== undefined) draft.spec.paused = paused || undefined;
  if (replicas !== undefined) draft.spec.replicas = replicas;
  if (strategy) draft.spec.strategy = strategy;
  if (version) {
    draft.spec.template = version.template;
    annotate(draft, { [CHANGE_CAUSE]: version.cause });
  }
}

function recordIntent({ deployment: { spec, metadata }, saved }: View, desired: DesiredFields): void {
  const paused = spec.paused ?? false;
  intend(saved.paused, paused, desired.paused ?? paused);
  intend(saved.replicas, spec.replicas, desired.replicas ?? spec.replicas);
  intend(saved.strategy, spec.strategy, desired.strategy ?? spec.strategy);
  if (!desired.version) return;
  intend(saved.template, fingerprint(spec.template), fingerprint(desired.version.template));
  saved.templateGeneration = (metadata.generation ?? 0) + 1;
}

/**
 * Narrows our Services to one revision. The Deployment is paused first, or someone's `kubectl set image`
 * would replace the only pods that they select.
 */
export function pinTo(view: View, hash: string, why: string): Waiting | undefined {
  if (view.switched.length === 0) return undefined;
  const note = describeHold(view.release.id, view.deployment, routeNamesOf(view.saved.routing));
  const setPins = (): Waiting | undefined => {
    const writes = view.switched.flatMap((service) => pin(service, hash, note));
    if (writes.length > 0) expectPin(view, hash);
    return view.ctx.write(why, writes);
  };
  return (
    patchDeployment(view, why, { paused: true }) ??
    setPins() ??
    awaitEndpoints(view.switched, view.observed, view.pods, why)
  );
}

export function unpinAll(view: View, why: string): Waiting | undefined {
  const writes = view.switched.flatMap(unpin);
  if (writes.length > 0) expectPin(view, '');
  return view.ctx.write(why, writes);
}

/**
 * A Service that publishes unready pods would, once unpinned, send requests to those of the losing side that are
 * stopping. So would some controllers of routes.
 */
export function awaitUnpublished({ spec, switched, observed, ctx, release }: View): Waiting | undefined {
  const pinned = switched.filter((service) => (spec.usesStoppingPods || publishesUnready(service)) && pinOf(service));
  const isHidden = (pod: Pod): boolean =>
    servicesFor(pinned, pod.metadata.labels ?? {}).some((service) => !selects(service, pod.metadata.labels));
  const stopping = (observed.Pod ?? []).filter((pod) => isStopping(pod) && isHidden(pod));
  if (stopping.length === 0) return undefined;
  const why = 'waiting for the stopping pods to end, since their Service would publish them';
  if (!ctx.lasted(why, release.settings.timeout)) return { ...waitFor('pods', why), ownDeadline: true };
  return ctx.warn(`${pods(stopping.length)} did not stop in time, and will get requests until then`);
}

function expectPin({ saved }: View, hash: string): void {
  saved.pins = [...saved.pins.filter((each) => each !== hash), hash];
}

/** Tells our own writes from everyone else's. Theirs are kept; those that a release cannot live with are noted. */
export function noteOthersChanges(view: View): void {
  const { deployment, saved, spec, ctx } = view;
  const { spec: live, metadata } = deployment;
  const template = fingerprint(live.template);
  const isOurWrite =
    metadata.generation === saved.templateGeneration && holdOn(deployment)?.template === saved.template.expected.at(-1);
  if (isOurWrite) saved.template.expected = [template];

  observe(saved.strategy, live.strategy);
  if (observeReplicas(saved.replicas, deployment, spec.before))
    ctx.tell(`it was scaled to ${live.replicas} meanwhile, and keeps that size`);
  if (view.observed.isOverruled && template !== saved.template.own) saved.template.expected = [];
  if (observe(saved.template, template)) saved.disturbance ??= 'changed its pod template';
  if (observe(saved.paused, live.paused ?? false) && !live.paused && (saved.pins.some(Boolean) || saved.isAtFirstWave))
    saved.disturbance ??= 'unpaused it';

  const pins = view.switched.map((service) => pinOf(service) ?? '');
  const moved = view.switched.find((_, index) => !saved.pins.includes(pins[index] ?? ''));
  if (moved) saved.disturbance ??= `changed the selector of ${titleOf(moved)}`;
  else if (pins.every((each) => each === saved.pins.at(-1))) saved.pins = saved.pins.slice(-1);
  const lost = spec.services.find(
    ({ name, switched, isNew }) => switched && !isNew && !view.switched.map(nameOf).includes(name),
  );
  if (lost) saved.disturbance ??= `deleted service/${lost.name}`;
  saved.disturbance ??= view.routes?.interference();
}

/** For a Deployment that someone else has paused. `subject` is what the message calls it. */
export function awaitResumed({ deployment, ctx }: View, subject: string): Waiting {
  const message = `someone else paused ${subject}`;
  const hint = `Run: kubectl rollout resume ${titleOf(deployment)} -n ${deployment.metadata.namespace}`;
  ctx.warn(`${message}. ${hint}`);
  return waitFor('pods', 'waiting for it to be resumed', { reason: 'Paused', message, hint });
}
