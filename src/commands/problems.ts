import { entryOf } from '../engine/live-status.js';
import type { Session } from '../engine/session.js';
import { groupBy } from '../group-by.js';
import { type PodHistories, updateHistories } from '../health/pod-history.js';
import { problemsOf } from '../health/pod-problems.js';
import { withoutSeverity } from '../health/verdict.js';
import { ignoring } from '../kube/errors.js';
import type { Pod, Workload } from '../kube/kinds.js';
import { byNamespace, nameOf, titleOf } from '../kube/objects.js';
import { isReady } from '../kube/pods.js';
import type { Failure, RecordEntry } from '../model/reconciler.js';
import type { WorkloadStatus } from '../reconcilers/workload/status.js';
import { listSelected } from '../reconcilers/workload/watches.js';
import { SLICE_OWNER_LABEL } from '../services/services.js';
import type { ReleaseRecord } from '../store/record.js';
import type { ReleaseState } from '../store/state.js';

/** A run gives these a few tries. To someone who looks just now, the pod is failing. */
const FAILING = ['ContainerCrashed', 'OutOfMemory', 'ImagePullFailed'];

/** What someone on call should see first. It needs only the `view` role. */
export async function problemsAmong(
  session: Session,
  workloads: Workload[],
  statuses: WorkloadStatus[],
  record?: ReleaseRecord,
): Promise<Failure[]> {
  const found = byNamespace(workloads).map(async ([namespace, group]) => {
    const here = group.flatMap((workload) => {
      const status = statuses.find(
        (each) => each.namespace === namespace && each.kind === workload.kind && each.name === nameOf(workload),
      );
      return status ? { workload, status, entry: entryOf(workload, record) } : [];
    });
    const [outages, pods] = await Promise.all([
      servicesWithoutEndpoints(session, namespace, here, record?.state),
      record && !record.state.failure ? listSelected(session.client, 'Pod', group) : undefined,
    ]);
    return [...outages, ...(record && pods ? here.flatMap((each) => failingPods(each, pods, record.state) ?? []) : [])];
  });
  return [...(await Promise.all(found)).flat(), ...(record?.state.failure ? [record.state.failure] : [])];
}

interface Subject {
  workload: Workload;
  status: WorkloadStatus;
  entry?: RecordEntry;
}

async function servicesWithoutEndpoints(
  { client }: Session,
  namespace: string,
  subjects: Subject[],
  state: ReleaseState | undefined,
): Promise<Failure[]> {
  const step = state?.phase === 'running' ? state.plan[state.place] : undefined;
  const isPlanned = ({ entry }: Subject): boolean =>
    step !== undefined && (entry?.role === 'install' || (step.kind === 'replace' && step.method === 'recreate'));
  const uses = subjects.flatMap((subject) => subject.status.services.map((service) => ({ ...subject, service })));
  const suspects = groupBy(uses, ({ service }) => service.name)
    .filter((group) => group.every(({ service }) => Object.keys(service.selects).length === 0))
    .flatMap((group) => group.find((each) => each.status.replicas > 0 && !isPlanned(each)) ?? [])
    .filter(({ service, status }) => service.name !== status.previewService);
  if (suspects.length === 0) return [];
  // The pods of another workload may serve it.
  const slices = (await client.list('EndpointSlice', namespace).catch(ignoring(403))) ?? [];
  const served = slices
    .filter(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready ?? true))
    .map(({ metadata }) => metadata.labels?.[SLICE_OWNER_LABEL]);
  return suspects
    .filter(({ service }) => !served.includes(service.name))
    .map(({ workload, service }) => ({
      ...{ reason: 'NoEndpoints', workload: titleOf(workload), namespace },
      message: `service/${service.name} has no endpoints`,
      detail: service.pinned ? 'it is pinned to a revision that has no ready pod' : undefined,
    }));
}

/** The first thing that is wrong with the pods of the new version. */
function failingPods({ workload, status, entry }: Subject, all: Pod[], state: ReleaseState): Failure | undefined {
  const revisions = status.revisions.filter(({ isNew }) => isNew);
  const names = new Set(revisions.flatMap(({ pods }) => pods.map(({ name }) => name)));
  const pods = all.filter((pod) => names.has(nameOf(pod)));
  const histories = updateHistories(vettedIn(entry), pods);
  const problems = pods.flatMap((pod) =>
    problemsOf({ pod, events: [], history: histories[nameOf(pod)] ?? {}, thresholds: state.settings }).map(
      (problem) => ({
        problem,
        isFailing: problem.fatal !== 'at-timeout' || (!isReady(pod) && FAILING.includes(problem.reason)),
      }),
    ),
  );
  const where = { workload: titleOf(workload), namespace: status.namespace };
  const worst = problems.find(({ isFailing }) => isFailing)?.problem;
  if (worst) return { ...withoutSeverity(worst), ...where, message: `in the new version, ${worst.message}` };
  const isDown = state.phase === 'paused' && revisions.some(({ replicas }) => replicas > 0) && !pods.some(isReady);
  const detail = problems[0]?.problem.message;
  return isDown ? { reason: 'NotReady', ...where, message: 'no pod of the new version is ready', detail } : undefined;
}

/** The restarts of the new pods when they were last verified. A pair keeps them with its second Deployment. */
function vettedIn(entry: RecordEntry | undefined): PodHistories {
  const memory = entry?.memory as { vetted?: PodHistories; second?: { vetted?: PodHistories } } | undefined;
  return memory?.vetted ?? memory?.second?.vetted ?? {};
}
