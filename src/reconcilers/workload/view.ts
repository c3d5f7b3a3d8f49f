import type { PodHistories } from '../../health/pod-history.js';
import { type Evidence, judge, type Verdict } from '../../health/verdict.js';
import type { AnyObject, Labels, Pod, PodTemplate, Workload } from '../../kube/kinds.js';
import { RELEASE_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import { isDeleted, nameOf } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { matches } from '../../kube/selectors.js';
import { formatDuration } from '../../model/duration.js';
import { type ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import type { Failure, Observed, Obstacle, ReleaseFacts, Sides, Waiting } from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';

export const DELETED = { reason: 'WorkloadDeleted', message: 'it was deleted during the release' };

/** One workload at one moment, as the moves that all kinds share read it. */
export interface WorkloadView {
  readonly workload: AnyObject;
  readonly spec: { template: PodTemplate };
  readonly release: ReleaseFacts;
  readonly observed: Observed;
  readonly ctx: ReconcileContext;
  /** The number of pods that it should have. */
  readonly replicas: number;
  readonly newPods: Pod[];
  /** Left out, they are the others that the workload selects. */
  readonly oldPods?: Pod[];
  /** Pods of this release that no controller keeps. */
  readonly orphans: Pod[];
  readonly seen: { histories: PodHistories };
  /** `vetted` has the restarts of the new pods when they were last verified, so that a later run can tell who crashed since. */
  readonly saved: { vetted?: PodHistories; stillBroken?: Failure };
}

/** The labels by which a later run finds a pod that no controller keeps. */
export function orphanLabels({ release, workload }: WorkloadView): Labels {
  return { [RELEASE_LABEL]: release.key, [WORKLOAD_LABEL]: workload.metadata.uid };
}

/** This very workload, and not a later one of the same name. */
export function findLive<W extends Workload>(observed: Observed, { kind, metadata }: W): W | undefined {
  const all: readonly Workload[] = observed[kind] ?? [];
  return all.find((each): each is W => each.metadata.uid === metadata.uid && !isDeleted(each));
}

export function controllerBehind(whose: string): Waiting {
  return { ...waitFor('controller', `waiting for ${whose} controller`), routine: true };
}

/** For pods that cannot be judged yet. */
export function noVerdict(obstacle: Waiting): Verdict {
  return { obstacle, available: 0, problems: [] };
}

/** From a verify step on, a new pod that loses its readiness fails the release. */
export function mustStayReadyAt({ kind }: Step): boolean {
  return kind === 'verify' || kind === 'commit';
}

export function judgePods(
  { observed, seen, release, ctx }: Pick<WorkloadView, 'observed' | 'seen' | 'release' | 'ctx'>,
  evidence: Omit<Evidence, 'events' | 'histories' | 'thresholds'>,
): Verdict {
  const mustStayReady = evidence.mustStayReady || observed.isWatched === true;
  return judge(
    {
      ...evidence,
      mustStayReady,
      events: observed.Event ?? [],
      histories: seen.histories,
      thresholds: release.settings,
    },
    ctx,
  );
}

/** Waits until the new pods have stayed ready for the hold and for `--settle`, and have passed the gates. */
export function verify(view: WorkloadView, holdMs: number, verdict: Verdict): Obstacle | undefined {
  const { ctx, release } = view;
  if (view.replicas === 0) return ctx.warn('it has no replicas, so nothing was verified');
  // A pod that is evicted and replaced has to settle too, but does not start the hold over.
  const hasHeld = ctx.lasted('hold', holdMs);
  const { obstacle } = verdict;
  if (obstacle) return obstacle.state === 'failed' ? obstacle : { ...obstacle, sides: sidesOf(view, false, false) };
  rememberVerified(view);
  const hasSettled = ctx.lasted('settle', release.settings.settle);
  const length = formatDuration(Math.max(holdMs, release.settings.settle));
  const isHeld = (hasHeld && hasSettled) || view.observed.isHurried === true;
  if (isHeld && !view.observed.awaitsGates) return undefined;
  const why = isHeld ? 'waiting for the gates' : `watching the new pods for ${length}`;
  const { hold = 0, settle = 0 } = ctx.stopwatches;
  const endsAt = Math.max(hold + holdMs, settle + release.settings.settle);
  return { ...waitFor('timer', why), endsAt, sides: sidesOf(view, true, isHeld) };
}

function sidesOf(view: WorkloadView, isComplete: boolean, isHeld: boolean): Sides | undefined {
  const { observed, newPods, oldPods, workload } = view;
  if (!observed.awaitsGates) return undefined;
  const { selector } = (workload as Workload).spec;
  const fresh = new Set(newPods.map(nameOf));
  const old =
    oldPods ?? observed.Pod?.filter((pod) => !fresh.has(nameOf(pod)) && matches(selector, pod.metadata.labels));
  return { new: newPods.filter(isReady), old: old?.filter(isReady) ?? [], isComplete, isHeld };
}

export function rememberVerified(view: WorkloadView): undefined {
  const vetted = view.newPods.filter(isReady).map(nameOf).sort();
  view.saved.vetted = Object.fromEntries(vetted.map((name) => [name, view.seen.histories[name] ?? {}]));
}

/** Milestones are points that later moves undo the signs of, so the cluster alone cannot tell that they were passed. */
type WithMilestones<Milestone> = { saved: { passed: Milestone[] } };

export function hasPassed<Milestone>({ saved }: WithMilestones<Milestone>, milestone: NoInfer<Milestone>): boolean {
  return saved.passed.includes(milestone);
}

/** Makes a move until it has succeeded, and never again. */
export function once<Milestone>(
  view: WithMilestones<Milestone>,
  milestone: NoInfer<Milestone>,
  move: () => Obstacle | undefined,
): Obstacle | undefined {
  if (hasPassed(view, milestone)) return undefined;
  const obstacle = move();
  if (!obstacle) view.saved.passed.push(milestone);
  return obstacle;
}

export function stuckStopping(pod: Pod): Failure {
  return {
    reason: 'OldPodStuck',
    message: 'an old pod does not stop',
    detail: `its grace period is ${pod.spec.terminationGracePeriodSeconds}s`,
    hint: 'Make the app exit on SIGTERM, or raise --timeout above its grace period.',
    pod: pod.metadata.name,
    node: pod.spec.nodeName,
  };
}
