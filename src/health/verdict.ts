import { groupBy } from '../group-by.js';
import type { KubeEvent, Pod, ReplicaSet } from '../kube/kinds.js';
import { isLive, isReady } from '../kube/pods.js';
import { fail, type ReconcileContext, waitFor } from '../model/reconcile-context.js';
import type { Failure, Obstacle } from '../model/reconciler.js';
import type { PodHistories } from './pod-history.js';
import { type Problem, problemsOf, type Thresholds } from './pod-problems.js';

export interface Tally {
  spec: Pick<ReplicaSet['spec'], 'replicas'>;
  status?: Partial<
    Pick<NonNullable<ReplicaSet['status']>, 'replicas' | 'readyReplicas' | 'availableReplicas' | 'conditions'>
  >;
}

/** What is known about the pods of one revision. */
export interface Evidence {
  /** What to call them: the `new` or the `old` pods. */
  side: string;
  wanted: number;
  /** Its controller's counts. */
  tally?: Tally;
  /** The workload's controller could not create the revision. */
  refusal?: string;
  pods: readonly Pod[];
  events: readonly KubeEvent[];
  histories: PodHistories;
  thresholds: Thresholds;
  /** Pods of the other revisions. */
  others: { serving: number; stopping: number };
  /** Pods that have been ready must stay so. */
  mustStayReady: boolean;
}

export interface Verdict {
  /** Absent when all wanted pods are available. */
  obstacle?: Obstacle;
  available: number;
  problems: Problem[];
}

/** Decides whether a revision is ready, may still become so, or has failed. */
export function judge(evidence: Evidence, ctx: ReconcileContext): Verdict {
  const { side, wanted, tally, pods } = evidence;
  const ready = pods.filter(isReady).length;
  // The controller's count honours minReadySeconds, and the pods' own state is the fresher.
  const available = Math.min(ready, tally?.status?.availableReplicas ?? 0);
  const problems = findProblems(evidence);
  const fatal = problems.filter((problem) => isFatal(problem, evidence, ctx));
  const [worst] = fatal;
  if (worst) {
    const byTheClock = worst.fatal === 'if-lasting' && !(worst.reason === 'ReadinessLost' && evidence.mustStayReady);
    return { obstacle: { ...fail(withoutSeverity(worst)), ...(byTheClock && { byTheClock }) }, available, problems };
  }
  report(problems, ctx);
  if (available >= wanted) return { available, problems };

  const why = `${available} of ${wanted} ${side} pods are ready`;
  const countsDiffer =
    ready !== (tally?.status?.readyReplicas ?? 0) || pods.filter(isLive).length !== (tally?.status?.replicas ?? 0);
  const likeliest = problems.find(({ reason }) => reason !== 'NotReady' && reason !== 'Evicted') ?? problems[0];
  return {
    obstacle: waitFor(countsDiffer ? 'controller' : 'pods', why, likeliest && withoutSeverity(likeliest)),
    available,
    problems,
  };
}

export function eventsByPod(events: readonly KubeEvent[]): Map<string | undefined, KubeEvent[]> {
  const inOrder = events.toSorted((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion));
  const groups = groupBy(inOrder, ({ involvedObject }) => involvedObject.uid);
  return new Map(groups.map((group) => [group[0].involvedObject.uid, group]));
}

function findProblems(evidence: Evidence): Problem[] {
  const { pods, histories, others } = evidence;
  const events = eventsByPod(evidence.events);
  // While nothing serves, the back-off before one more crash is all outage.
  const crashLimit = Math.max(1, evidence.thresholds.crashLimit - (others.serving === 0 ? 1 : 0));
  const thresholds = { ...evidence.thresholds, crashLimit };
  const ofPods = pods.flatMap((pod) =>
    problemsOf({
      pod,
      events: events.get(pod.metadata.uid) ?? [],
      history: histories[pod.metadata.name] ?? {},
      thresholds,
    }),
  );
  return [...creationRefused(evidence), ...ofPods];
}

function creationRefused({ tally, refusal, pods }: Evidence): Problem[] {
  const failure = tally?.status?.conditions?.find(
    ({ type, reason }) => type === 'ReplicaFailure' && reason === 'FailedCreate',
  );
  const isShort = pods.filter(isLive).length < (tally?.spec.replicas ?? 0);
  const words = tally ? isShort && failure?.message : refusal;
  if (!words) return [];
  // Each attempt names another pod, and is still the same problem.
  const detail = words.replace(/^pods "[^"]*" is forbidden: /, '');
  const [reason, hint] = /quota/.test(detail)
    ? ['QuotaExceeded', 'Raise the quota, or release with `rollout rolling --max-surge 0 --max-unavailable 1`.']
    : ['AdmissionRefused', "Make the pod meet the namespace's admission rules."];
  return [{ fatal: 'if-lasting', message: 'a pod cannot be created', detail, reason, hint }];
}

function isFatal(
  problem: Problem,
  { side, pods, others, thresholds, mustStayReady }: Evidence,
  ctx: ReconcileContext,
): boolean {
  if (problem.reason === 'ReadinessLost' && mustStayReady) return true;
  if (problem.fatal !== 'if-lasting') return problem.fatal === 'now';
  // Stopping pods are about to give their quota back, and each pod that gets in shows that there is a way.
  // A rollback has nothing better to do than to wait for room.
  if (problem.reason === 'QuotaExceeded' && (others.stopping > 0 || side === 'old')) return false;
  const subject = problem.pod ?? `${side} ${pods.filter(isLive).length}`;
  return ctx.lasted(`${problem.reason} ${subject}`, thresholds.blockedTimeout);
}

/** Every pod is briefly not ready, which is news only once its probe says why. */
function report(problems: Problem[], ctx: ReconcileContext): void {
  for (const { reason, message, detail, container } of problems) {
    const isStillStarting =
      reason === 'NotReady' && container !== undefined && (!detail || /connection refused/.test(detail));
    const cause = detail?.replace(/\b\d+(\.\d+){3}\b/g, 'POD').trim();
    if (!isStillStarting) ctx.warn(cause ? `${message}: ${cause}` : message);
  }
}

export function withoutSeverity({ fatal: _, ...failure }: Problem): Failure {
  return failure;
}
