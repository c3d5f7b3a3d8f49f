import { RELEASE_LABEL } from '../../kube/marks.js';
import { needsOf } from '../../kube/permissions.js';
import { formatSelector, widen } from '../../kube/selectors.js';
import type { WatchSpec } from '../../kube/watch.js';
import type { Split } from '../../model/reconciler.js';
import type { Plan } from '../../model/steps.js';
import { holdOn } from '../workload/annotations.js';
import type { Census, Driver, Revision } from '../workload/driver.js';
import type { WorkloadStatus } from '../workload/status.js';
import { podEvents } from '../workload/view.js';
import { canarySize } from './canary.js';
import { freeingWrites } from './free.js';
import { claimsOf, type PodSet, partitionOf, type SetKind } from './kind.js';
import { prepare, readPods } from './prepare.js';
import { PodSetReconciler } from './reconciler.js';
import { describeRevision, revisionsOf } from './revisions.js';
import { Roster } from './roster.js';
import { type Spec, savedSchema, specSchema } from './state.js';
import { statusOf } from './status.js';

const FOLLOW = ['get', 'list', 'watch'];

/** StatefulSets and DaemonSets are released alike. */
export function setDriver(kind: SetKind): Driver<PodSet, Spec> {
  return {
    stored: { spec: specSchema, saved: savedSchema },
    reconciler: (spec, release) => new PodSetReconciler(kind, spec, release),
    watchSpecs: (specs, namespace, key) => [
      ...podWatchSpecs(
        kind,
        specs.map(({ before }) => before),
        namespace,
      ),
      { kind: 'Pod', namespace, labels: { matchLabels: { [RELEASE_LABEL]: key } } },
    ],
    movesBy: ({ movesBy }) => movesBy,
    forecast: (spec, plan) => forecast(kind, spec, plan),
    needs: () =>
      needsOf({
        [kind.name]: [...FOLLOW, 'patch'],
        ControllerRevision: ['list', 'watch'],
        Pod: [...FOLLOW, 'create', 'delete'],
        Event: ['list', 'watch'],
        Service: ['list'],
      }),
    prepare: (around, before, intent) => prepare(kind, around, before, intent),
    describe: (workload, snapshot, entry) =>
      statusOf(new Roster(kind, workload, snapshot), [...(snapshot.Service ?? [])], entry),

    rescue: {
      hold: holdOn,
      watchSpecs: (workload) => podWatchSpecs(kind, [workload], workload.metadata.namespace),
      free: (workload, snapshot, id) => freeingWrites(new Roster(kind, workload, snapshot), id),
    },

    install: {
      watchSpecs: (workloads, namespace) => podWatchSpecs(kind, workloads, namespace),
      census(workload, observed): Census {
        const roster = new Roster(kind, workload, observed);
        const { pods, slots, current } = roster;
        return {
          wanted: slots.length,
          tally: roster.tally(pods, slots.length),
          pods,
          revision: current?.revision ?? null,
          claims: pods.flatMap((pod) => claimsOf(workload, pod)),
        };
      },
    },

    async status(around, workloads, entryOf): Promise<WorkloadStatus[]> {
      const namespace = workloads[0]?.metadata.namespace ?? '';
      const [snapshot, services] = await Promise.all([readPods(around.client, workloads), around.services(namespace)]);
      return workloads.map((each) => statusOf(new Roster(kind, each, snapshot), services, entryOf(each)));
    },

    async revisions(client, workload): Promise<Revision[]> {
      const labelSelector = formatSelector(workload.spec.selector);
      const all = await client.list('ControllerRevision', workload.metadata.namespace, { labelSelector });
      return revisionsOf(workload, all).map(describeRevision);
    },
  };
}

/** The number of watches does not grow with that of the workloads. */
function podWatchSpecs(kind: SetKind, workloads: PodSet[], namespace: string): WatchSpec[] {
  const labels = widen(workloads.map(({ spec }) => spec.selector));
  return [
    { kind: kind.name, namespace, name: workloads.length === 1 ? workloads[0]?.metadata.name : undefined },
    { kind: 'ControllerRevision', namespace, labels },
    { kind: 'Pod', namespace, labels },
    podEvents(namespace),
    { kind: 'Event', namespace, fields: `involvedObject.kind=${kind.name},reason=FailedCreate`, fromNow: true },
  ];
}

function forecast(kind: SetKind, spec: Spec, plan: Plan): Split[] {
  const { before, size, replicas = size, movesBy, strategy = kind.strategyOf(before) } = spec;
  let split: Split = { old: size, new: 0 };
  return plan.map((step) => {
    const percent = step.kind === 'shift' ? step.percent : 100;
    if (step.kind !== movesBy && step.kind !== 'commit') return split;
    const total = percent === 100 ? replicas : size;
    const fresh = canarySize(percent, total, partitionOf(strategy));
    split = { old: total - fresh, new: fresh };
    return split;
  });
}
