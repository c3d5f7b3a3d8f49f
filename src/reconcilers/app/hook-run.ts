/** The hooks that are waited for: Jobs and pods. */
import type { PodHistories } from '../../health/pod-history.js';
import type { AnyObject, Draft, Job, Pod } from '../../kube/kinds.js';
import { controllerOf, isKind, nameOf } from '../../kube/objects.js';
import { statusesOf } from '../../kube/pods.js';
import type { WatchSpec } from '../../kube/watch.js';
import { fail, type ReconcileContext } from '../../model/reconcile-context.js';
import type { Memory, Observed, Obstacle } from '../../model/reconciler.js';
import type { Settings } from '../../model/settings.js';
import { awaitRun, failureOfJob, failureOfPod, jobWatchSpecs } from '../resource/job.js';
import { podEvents } from '../workload/watches.js';

export function isRun(object: Draft): object is (Job | Pod) & Draft {
  return isKind(object, 'Job') || isKind(object, 'Pod');
}

export function hookWatchSpecs(runs: Draft[], namespace: string): WatchSpec[] {
  const namesOf = (kind: string): string[] => [...new Set(runs.filter((each) => each.kind === kind).map(nameOf))];
  const [jobs, pods] = [namesOf('Job'), namesOf('Pod')];
  const jobEvents: WatchSpec = { kind: 'Event', namespace, fields: 'involvedObject.kind=Job' };
  const ownPods: WatchSpec = { kind: 'Pod', namespace, name: pods.length === 1 ? pods[0] : undefined };
  return [
    ...jobWatchSpecs(jobs, namespace),
    ...(jobs.length > 0 ? [jobEvents] : []),
    ...(pods.length > 0 ? [ownPods] : []),
    ...(runs.length > 0 ? [podEvents(namespace)] : []),
  ];
}

export function podsOfHook(hook: AnyObject, { Pod = [] }: Observed): Pod[] {
  return Pod.filter((pod) => [pod.metadata.uid, controllerOf(pod)?.uid].includes(hook.metadata.uid));
}

/** A Job's failed pods may be gone, and its counts stay. */
export function hasStarted(hook: Job | Pod, observed: Observed): boolean {
  const statuses = podsOfHook(hook, observed).flatMap(({ status }) => status?.containerStatuses ?? []);
  const runs = podsOfHook(hook, observed)
    .flatMap(statusesOf)
    .some(({ state }) => state?.running);
  const hasRun = statuses.some(({ state, lastState }) => state?.terminated ?? lastState?.terminated);
  return runs || hasRun || (isKind(hook, 'Job') && (hook.status?.conditions?.length ?? 0) > 0);
}

/** Nothing once it has succeeded. Any other object than a Job or a pod has, by being there. */
export function judgeHook(
  hook: AnyObject | undefined,
  event: string,
  observed: Observed,
  memory: Memory<unknown, PodHistories>,
  settings: Settings,
  ctx: ReconcileContext,
): Obstacle | undefined {
  const hint = 'It may have done its work. Check that, and release again.';
  if (!hook) return fail({ reason: 'JobLost', message: 'it was deleted before its result was known', hint });
  if (!isRun(hook)) return undefined;
  const pods = podsOfHook(hook, observed);
  const failure = isKind(hook, 'Job') ? failureOfJob(hook, pods) : failureOfPod(hook);
  if (failure) return fail({ ...failure, reason: event === 'test' ? 'HelmTestFailed' : 'HookFailed' });
  const isComplete = isKind(hook, 'Job') ? hook.status?.completionTime : hook.status?.phase === 'Succeeded';
  if (isComplete) return undefined;
  const obstacle = awaitRun(hook, pods, observed, memory, settings, ctx);
  return obstacle.state === 'waiting' && obstacle.ifStuck
    ? { ...obstacle, routine: true, ifStuck: { ...obstacle.ifStuck, hook: event } }
    : obstacle;
}
