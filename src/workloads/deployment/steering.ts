import { HELD_ANNOTATION, LAST_RELEASE_ANNOTATION } from '../../kube/marks.js';
import {
  annotate,
  type Deployment,
  type DeploymentStrategy,
  nameOf,
  type Pod,
  type PodTemplate,
  titleOf,
} from '../../kube/objects.js';
import { isStopping } from '../../kube/pods.js';
import { edit } from '../../kube/writes.js';
import type { Ending, Waiting } from '../../member/member.js';
import { pods, waitFor } from '../../member/turn.js';
import { endpointsAgree, pin, pinOf, publishesUnready, selects, servicesFor, unpin } from '../../traffic/services.js';
import { describeEnding, describeHold, holdOn } from '../annotations.js';
import { intend, observe, observeReplicas } from '../borrowed.js';
import { CHANGE_CAUSE, fingerprint } from '../template.js';
import type { Scene } from './scene.js';

/** Paused and with this strategy, the controller scales neither of two live ReplicaSets. */
export const HANDS_OFF = { paused: true, strategy: { type: 'Recreate' } } as const;

export interface Wish {
  paused?: boolean;
  replicas?: number;
  strategy?: DeploymentStrategy;
  version?: { template: PodTemplate; cause: string | undefined };
}

/** Sets fields of the Deployment in one write, and remembers that they are ours to give back. */
export function steer(scene: Scene, why: string, wish: Wish): Waiting | undefined {
  const { deployment, saved } = scene;
  const version = wish.version && !runs(scene, wish.version.template) ? wish.version : undefined;
  const change = (draft: Deployment): void => grant(draft, { ...wish, version });
  if (edit(deployment, change).length === 0) return undefined;

  recordIntent(scene, { ...wish, version });
  const isLowered = (wish.replicas ?? deployment.spec.replicas) < scene.replicas;
  const hold = describeHold(scene.release.id, deployment, {
    replicas: isLowered ? scene.replicas : undefined,
    writesObjects: scene.release.writesObjects,
    strategy: saved.strategy.own,
    routes: saved.routing?.routes,
    template: version ? fingerprint(version.template) : holdOn(deployment)?.template,
  });
  const writes = edit(deployment, (draft) => {
    change(draft);
    annotate(draft, { [HELD_ANNOTATION]: hold });
  });
  return scene.turn.write(why, writes);
}

/** Gives back all that was borrowed, and leaves the one annotation that stays. */
export function letGo(scene: Scene, outcome: Ending): Waiting | undefined {
  const wish = { paused: scene.saved.paused.own, strategy: scene.saved.strategy.own, replicas: scene.replicas };
  const { before, template, finalTemplate = template } = scene.subject;
  const last = describeEnding(scene.release, outcome, {
    before,
    template: scene.hasPassed('final') ? finalTemplate : template,
  });
  recordIntent(scene, wish);
  const writes = edit(scene.deployment, (draft) => {
    grant(draft, wish);
    annotate(draft, { [HELD_ANNOTATION]: undefined, [LAST_RELEASE_ANNOTATION]: last });
  });
  return scene.turn.write('cleaning up', writes);
}

/** Whether the Deployment has this template, or what a webhook made of it when we wrote it. */
function runs(scene: Scene, template: PodTemplate): boolean {
  const wanted = fingerprint(template);
  return (
    fingerprint(scene.deployment.spec.template) === wanted ||
    (scene.holdsTemplate && holdOn(scene.deployment)?.template === wanted)
  );
}

function grant(draft: Deployment, { paused, replicas, strategy, version }: Wish): void {
  if (paused !== undefined) draft.spec.paused = paused || undefined;
  if (replicas !== undefined) draft.spec.replicas = replicas;
  if (strategy) draft.spec.strategy = strategy;
  if (version) {
    draft.spec.template = version.template;
    annotate(draft, { [CHANGE_CAUSE]: version.cause });
  }
}

function recordIntent({ deployment: { spec, metadata }, saved }: Scene, wish: Wish): void {
  const paused = spec.paused ?? false;
  intend(saved.paused, paused, wish.paused ?? paused);
  intend(saved.replicas, spec.replicas, wish.replicas ?? spec.replicas);
  intend(saved.strategy, spec.strategy, wish.strategy ?? spec.strategy);
  if (!wish.version) return;
  intend(saved.template, fingerprint(spec.template), fingerprint(wish.version.template));
  saved.templateGeneration = (metadata.generation ?? 0) + 1;
}

/**
 * Narrows our Services to one revision. The Deployment is paused first, or someone's `kubectl set image`
 * would replace the only pods that they select.
 */
export function pinTo(scene: Scene, hash: string, why: string): Waiting | undefined {
  if (scene.switched.length === 0) return undefined;
  const note = describeHold(scene.release.id, scene.deployment, { routes: scene.saved.routing?.routes });
  const setPins = (): Waiting | undefined => {
    const writes = scene.switched.flatMap((service) => pin(service, hash, note));
    if (writes.length > 0) expectPin(scene, hash);
    return scene.turn.write(why, writes);
  };
  return steer(scene, why, { paused: true }) ?? setPins() ?? awaitEndpoints(scene, why);
}

export function unpinAll(scene: Scene, why: string): Waiting | undefined {
  const writes = scene.switched.flatMap(unpin);
  if (writes.length > 0) expectPin(scene, '');
  return scene.turn.write(why, writes);
}

/** A Service that publishes unready pods would, once unpinned, send requests to those of the losing side that are stopping. */
export function awaitUnpublished({ switched, observed, turn, release }: Scene): Waiting | undefined {
  const pinned = switched.filter((service) => publishesUnready(service) && pinOf(service));
  const isHidden = (pod: Pod): boolean =>
    servicesFor(pinned, pod.metadata.labels ?? {}).some((service) => !selects(service, pod.metadata.labels));
  const stopping = (observed.Pod ?? []).filter((pod) => isStopping(pod) && isHidden(pod));
  if (stopping.length === 0) return undefined;
  const why = 'waiting for the stopping pods to end, since their Service would publish them';
  if (!turn.lasted(why, release.settings.timeout)) return { ...waitFor('pods', why), ownDeadline: true };
  turn.warn(`${pods(stopping.length)} did not stop in time, and will get requests until then`);
  return undefined;
}

export function awaitEndpoints(scene: Scene, why: string): Waiting | undefined {
  const slices = scene.observed.EndpointSlice ?? [];
  const behind = scene.switched.find((service) => !endpointsAgree(service, slices, scene.pods));
  const stuck = behind && {
    reason: 'EndpointsStale',
    message: `the EndpointSlices of ${titleOf(behind)} do not follow its pods`,
  };
  return stuck && waitFor('controller', why, stuck);
}

function expectPin({ saved }: Scene, hash: string): void {
  saved.pins = [...saved.pins.filter((each) => each !== hash), hash];
}

/** Tells our own writes from everyone else's. Theirs are kept; those that a release cannot live with are noted. */
export function noteOthersChanges(scene: Scene): void {
  const { deployment, saved, subject, turn } = scene;
  const { spec, metadata } = deployment;
  const template = fingerprint(spec.template);
  const isOurWrite =
    metadata.generation === saved.templateGeneration && holdOn(deployment)?.template === saved.template.expected.at(-1);
  if (isOurWrite) saved.template.expected = [template];

  observe(saved.strategy, spec.strategy);
  if (observeReplicas(saved.replicas, deployment, subject.before))
    turn.tell(`it was scaled to ${spec.replicas} meanwhile, and keeps that size`);
  if (observe(saved.template, template)) saved.disturbance ??= 'changed its pod template';
  if (observe(saved.paused, spec.paused ?? false) && !spec.paused && saved.pins.some(Boolean))
    saved.disturbance ??= 'unpaused it';

  const pins = scene.switched.map((service) => pinOf(service) ?? '');
  const moved = scene.switched.find((_, index) => !saved.pins.includes(pins[index] ?? ''));
  if (moved) saved.disturbance ??= `changed the selector of ${titleOf(moved)}`;
  else if (pins.every((each) => each === saved.pins.at(-1))) saved.pins = saved.pins.slice(-1);
  const lost = subject.services.find(
    ({ name, switched, isNew }) => switched && !isNew && !scene.switched.map(nameOf).includes(name),
  );
  if (lost) saved.disturbance ??= `deleted service/${lost.name}`;
  saved.disturbance ??= scene.router.interference();
}
