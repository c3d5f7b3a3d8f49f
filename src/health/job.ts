import type { AnyObject, KubeEvent, Pod } from '../kube/kinds.js';
import { nameOf } from '../kube/objects.js';
import type { ReconcileContext } from '../model/reconcile-context.js';
import type { PodHistories } from './pod-history.js';
import { type Problem, problemsOf, type Thresholds } from './pod-problems.js';
import { eventsByPod } from './verdict.js';

/** A Job's containers are meant to end, and its controller decides when that is a failure. */
const UP_TO_THE_JOB = ['ContainerCrashed', 'OutOfMemory', 'NotReady', 'ReadinessLost'];

interface JobEvidence {
  job: AnyObject;
  pods: readonly Pod[];
  /** Those of the Job and of its pods, among others. */
  events: readonly KubeEvent[];
  histories: PodHistories;
  thresholds: Thresholds;
}

/** What keeps a Job's pods from running, and the one problem that fails it by now, if any does. */
export function judgeJob(evidence: JobEvidence, ctx: ReconcileContext): { problems: Problem[]; fatal?: Problem } {
  const { job, pods, histories, thresholds } = evidence;
  const byOwner = eventsByPod(evidence.events);
  const eventsOf = ({ metadata }: AnyObject): KubeEvent[] => byOwner.get(metadata.uid) ?? [];
  const refusals = pods.length > 0 ? [] : eventsOf(job).filter(({ reason }) => reason === 'FailedCreate');
  const problems = [
    ...refusals.slice(-1).map(refusedPod),
    ...pods.flatMap((pod) =>
      problemsOf({ pod, events: eventsOf(pod), history: histories[nameOf(pod)] ?? {}, thresholds }),
    ),
  ].filter(({ reason }) => !UP_TO_THE_JOB.includes(reason));
  const hasLasted = ({ reason, pod }: Problem): boolean => ctx.lasted(`${reason} ${pod}`, thresholds.blockedTimeout);
  const fatal = problems.find((each) => each.fatal === 'now' || (each.fatal === 'if-lasting' && hasLasted(each)));
  return { problems, fatal };
}

function refusedPod({ message = '' }: { message?: string }): Problem {
  return {
    fatal: 'if-lasting',
    reason: /quota/.test(message) ? 'QuotaExceeded' : 'AdmissionRefused',
    message: 'a pod cannot be created',
    detail: message.replace(/^Error creating: (pods "[^"]*" is forbidden: )?/, ''),
    hint: "Make the Job's pod meet the namespace's quota and admission rules.",
  };
}
