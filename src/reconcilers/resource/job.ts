import type { Address, Job, Pod } from '../../kube/kinds.js';
import { controllerOf, nameOf } from '../../kube/objects.js';
import { needsOf } from '../../kube/permissions.js';
import { statusesOf } from '../../kube/pods.js';
import type { WatchSpec } from '../../kube/watch.js';
import { fail } from '../../model/reconcile-context.js';
import { type Failure, type Memory, type Progress, type Reconciler, WAVES } from '../../model/reconciler.js';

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
  const crashed =
    pod && statusesOf(pod).find(({ state, lastState }) => (state?.terminated ?? lastState?.terminated)?.exitCode);
  const code = (crashed?.state?.terminated ?? crashed?.lastState?.terminated)?.exitCode;
  return {
    reason: 'JobFailed',
    message: `it has failed${crashed ? `: container "${crashed.name}" exited with code ${code}` : ''}`,
    detail: ending.message,
    hint: 'Fix what its log shows, and release again.',
    pod: pod && nameOf(pod),
    container: (crashed ?? pod?.spec.containers[0])?.name,
    logsFrom: 'current',
  };
}
