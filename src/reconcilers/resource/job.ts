import { judgeJob } from '../../health/job.js';
import { type PodHistories, updateHistories } from '../../health/pod-history.js';
import type { Address, AnyObject, Job, Pod } from '../../kube/kinds.js';
import { controllerOf, nameOf } from '../../kube/objects.js';
import { needsOf } from '../../kube/permissions.js';
import { statusesOf } from '../../kube/pods.js';
import type { WatchSpec } from '../../kube/watch.js';
import { fail, type ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import {
  type Failure,
  type Memory,
  type Observed,
  type Obstacle,
  type Progress,
  type Reconciler,
  WAVES,
} from '../../model/reconciler.js';
import type { Settings } from '../../model/settings.js';

export const JOB_NEEDS = needsOf({ Job: ['list', 'watch'], Pod: ['list', 'watch'] });

export function jobWatchSpecs(names: string[], namespace: string): WatchSpec[] {
  if (names.length === 0) return [];
  return [
    { kind: 'Job', namespace, name: names.length === 1 ? names[0] : undefined },
    { kind: 'Pod', namespace, labels: { matchExpressions: [{ key: 'job-name', operator: 'In', values: names }] } },
  ];
}

/** A Job that the release creates is not waited for, but if it fails while the release runs, so does the release. */
export function followingJob<M extends Memory>(object: Reconciler<M>, address: Address): Reconciler<M> {
  return {
    title: object.title,
    namespace: object.namespace,
    wave: (goal, memory) => object.wave?.(goal, memory) ?? WAVES.workloads,
    report: (observed, memory) => object.report(observed, memory),
    reconcile(goal, observed, memory, now): Progress<M> {
      const progress = object.reconcile(goal, observed, memory, now);
      const job = observed.Job?.find((each) => nameOf(each) === nameOf(address));
      if (goal.kind === 'restore' || progress.obstacle || !job) return progress;
      const failure = failureOfJob(job, observed.Pod ?? []);
      if (failure) return { ...progress, obstacle: fail(failure) };
      if (goal.kind === 'commit' && !job.status?.completionTime)
        progress.notices.push({ level: 'info', text: 'it has not ended, and is not waited for' });
      return progress;
    },
  };
}

/** `FailureTarget` comes first, while the pods and their logs are still there. */
export function failureOfJob({ metadata, status }: Job, pods: readonly Pod[]): Failure | undefined {
  const ending = status?.conditions?.find(
    (each) => /^(Failed|FailureTarget)$/.test(each.type) && each.status === 'True',
  );
  if (!ending) return undefined;
  const pod = pods
    .filter((each) => controllerOf(each)?.uid === metadata.uid && each.status?.phase !== 'Succeeded')
    .sort((a, b) => String(a.metadata.creationTimestamp).localeCompare(String(b.metadata.creationTimestamp)))
    .at(-1);
  return failureOfRun(pod, ending.message);
}

/** Of a pod that is meant to run once. */
export function failureOfPod(pod: Pod): Failure | undefined {
  return pod.status?.phase === 'Failed' ? failureOfRun(pod, pod.status.message) : undefined;
}

function failureOfRun(pod: Pod | undefined, detail: string | undefined): Failure {
  const crashed =
    pod && statusesOf(pod).find(({ state, lastState }) => (state?.terminated ?? lastState?.terminated)?.exitCode);
  const code = (crashed?.state?.terminated ?? crashed?.lastState?.terminated)?.exitCode;
  return {
    reason: 'JobFailed',
    message: `it has failed${crashed ? `: container "${crashed.name}" exited with code ${code}` : ''}`,
    detail,
    hint: 'Fix what its log shows, and release again.',
    pod: pod && nameOf(pod),
    container: (crashed ?? pod?.spec.containers[0])?.name,
    logsFrom: 'current',
  };
}

/** For a Job, or a pod that runs once, that has not ended: its pods get the verdicts of any other. */
export function awaitRun(
  job: AnyObject,
  pods: Pod[],
  observed: Observed,
  memory: Memory<unknown, PodHistories>,
  thresholds: Settings,
  ctx: ReconcileContext,
): Obstacle {
  memory.seen = updateHistories(memory.seen ?? {}, pods);
  const { problems, fatal } = judgeJob(
    { job, pods, events: observed.Event ?? [], histories: memory.seen, thresholds },
    ctx,
  );
  if (fatal) {
    const { fatal: when, ...cause } = fatal;
    return { ...fail(cause), byTheClock: when === 'if-lasting' };
  }
  for (const { message, detail } of problems) ctx.warn([message, detail].filter(Boolean).join(': '));
  const { message, detail, hint = 'If it is only slow, raise --timeout.' } = problems[0] ?? {};
  const evidence = {
    pod: pods[0] && nameOf(pods[0]),
    container: pods[0]?.spec.containers[0]?.name,
    logsFrom: 'current',
  } as const;
  const ifStuck = {
    reason: 'JobTimeout',
    message: 'it has not ended',
    detail: [message, detail].filter(Boolean).join(': ') || undefined,
    hint,
    ...evidence,
  };
  return waitFor('pods', 'waiting for it to complete', ifStuck);
}
