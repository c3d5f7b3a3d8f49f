import { isNodeSilent } from '../../health/pod-problems.js';
import type { Pod } from '../../kube/kinds.js';
import { fingerprint, type Version } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import { remove } from '../../kube/writes.js';
import type { Obstacle } from '../../model/reconciler.js';
import { awaitRecovery, inOldVersion, warnOfGoingBack, warnOfKeptChange } from '../workload/restore.js';
import { once } from '../workload/view.js';
import { deletesClaims, type Slot } from './kind.js';
import { awaitSlots, pacingOf, podsToStop, stopAll } from './pacing.js';
import { type DesiredFields, patchWorkload } from './patch.js';
import { isUp, livePodsOf } from './snapshot.js';
import type { View } from './view.js';

const STOPPING = 'stopping the new pods';

/** Goes to "as before" from wherever the cluster is. What someone else has changed meanwhile stays. */
export function restore(view: View): Obstacle | undefined {
  const { saved, spec, ctx } = view;
  if (saved.replicas && saved.replicas.own === spec.replicas) saved.replicas.own = spec.before.spec.replicas ?? 0;
  saved.strategy.own = view.earlierStrategy;
  warnOfKeptChange(ctx, saved.disturbance);
  if (!saved.hasSteered) return undefined;
  const isSuperseded = saved.template.own !== fingerprint(spec.earlier.template);
  return once(view, 'recovered', () => (isSuperseded ? makeWay(view) : goBack(view)));
}

function goBack(view: View): Obstacle | undefined {
  const version = earlierVersion(view);
  const unwanted = unwantedPods(view, version);
  const { strategy, most } = pacingOf(view);
  const isOld = view.has(version.template);
  const desired = {
    version,
    ...((!isOld || unwanted.some(isLive) || view.partition > 0) && { strategy }),
    ...earlierSize(view),
  };
  return awaitRecovery(
    view,
    stopAll(view, unwanted, 'new') ??
      patchWorkload(view, isOld ? 'putting it back' : 'writing the old template back', desired) ??
      view.awaitController() ??
      bringBackOldPods(view, new Set(unwanted), most),
  );
}

/** The pods that the release has put on another version than they had. */
function unwantedPods(view: View, version: Version): Pod[] {
  const { saved, spec, held } = view;
  const earlier = fingerprint(version.template);
  const podsIn = (slots: Slot[]): Pod[] => slots.flatMap(({ pods }) => pods);
  const heldPods = new Set(podsIn(held));
  const replaceable = new Set(view.replaceable(saved.strategy.own));
  const spared = new Set(podsIn(view.slots.filter(({ name }) => spec.wereFresh.includes(name))));
  const isNewVersion = earlier !== fingerprint(spec.template);
  return view.pods.filter((pod) => {
    if (heldPods.has(pod)) return view.isUpdated(pod) && replaceable.has(pod) && !spared.has(pod);
    if (view.isUpdated(pod)) return isNewVersion && (saved.backToServing || !spared.has(pod));
    // A pod that started behind a canary's partition runs the version of the held pods.
    return held.length > 0 && !spec.serving && !view.runs(pod, earlier);
  });
}

/** The pods that the release added may have data already, so their claims stay whatever the policy says. */
function earlierSize({ saved, workload }: View): DesiredFields {
  const replicas = saved.replicas?.own;
  const isShrinking = (replicas ?? 0) < (workload.spec.replicas ?? 0);
  return { replicas, whenScaled: isShrinking && deletesClaims(workload) ? 'Retain' : undefined };
}

/**
 * The workload's earlier template, unless that had not rolled out and the release has displaced pods of the
 * revision that really served: they would come back on a version that they never ran.
 */
function earlierVersion(view: View): Version {
  const { serving, earlier } = view.spec;
  if (!serving) return earlier;
  const served = new Set(serving.slots);
  const pods = livePodsOf(view.slots.filter(({ name }) => served.has(name)));
  view.saved.backToServing ||= pods.filter((pod) => view.runs(pod, fingerprint(serving.template))).length < served.size;
  if (!view.saved.backToServing) return earlier;
  warnOfGoingBack(view.ctx, serving.revision);
  return serving;
}

/** Slots that were down before the release go last and are not waited for, nor is a DaemonSet's silent node. */
function bringBackOldPods(view: View, unwanted: Set<Pod>, most: number): Obstacle | undefined {
  const { slots, spec, saved, surplus } = view;
  const isLost = (pod: Pod): boolean => view.kind.unit === 'nodes' && isNodeSilent(pod);
  const counted = slots.filter(({ name, pods }) => !spec.wereDown.includes(name) && !pods.some(isLost));
  const due = livePodsOf([...new Set([...counted, ...slots])]).filter((pod) => unwanted.has(pod));
  // A pod that is still there when the policy is given back would lose its claims after all.
  const isShrinking = surplus.some((pod) => isLive(pod) || saved.retainsClaims);
  if (due.length === 0 && counted.every(isUp) && view.notYetAvailable === 0 && !isShrinking) return undefined;

  const old = livePodsOf(counted).filter((pod) => !unwanted.has(pod));
  const why = `${Math.max(0, old.filter(isReady).length - view.notYetAvailable)} of ${counted.length} old pods are ready`;
  const stopping = view.ctx.write(why, podsToStop(view, due, most, counted).map(remove));
  if (stopping) return stopping;
  const starting = old.filter((pod) => !isReady(pod));
  const { obstacle } = view.judge('old', starting, counted.length);
  return obstacle?.state === 'failed' ? inOldVersion(obstacle) : awaitSlots(view, why, counted, obstacle?.ifStuck);
}

/** Someone else's template rolls out by the workload's own strategy, which our broken pods would hold up. */
function makeWay(view: View): Obstacle | undefined {
  const broken = view.has(view.spec.template) ? [] : view.newPods.filter((pod) => isLive(pod) && !isReady(pod));
  const isShrinking = view.saved.retainsClaims && view.surplus.length > 0;
  return awaitRecovery(
    view,
    patchWorkload(view, 'putting it back', earlierSize(view)) ??
      view.awaitController() ??
      view.ctx.write(STOPPING, broken.map(remove)) ??
      (isShrinking ? awaitSlots(view, STOPPING, []) : undefined),
  );
}
