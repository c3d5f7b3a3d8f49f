import { needsOf } from '../../kube/permissions.js';
import type { WatchSpec } from '../../kube/watch.js';
import type { Split } from '../../model/reconciler.js';
import type { Plan } from '../../model/steps.js';
import { splitsAlong } from '../../model/weights.js';
import { holdOn } from '../workload/annotations.js';
import type { CurrentPods, Driver, Revision } from '../workload/driver.js';
import { reconcilerOf } from '../workload/reconciler.js';
import type { WorkloadStatus } from '../workload/status.js';
import { FOLLOW, listSelected, orphanWatchSpec, podWatchSpecs } from '../workload/watches.js';
import { canarySize, percentAt } from './canary.js';
import { freeingWrites } from './free.js';
import { claimsOf, type PodSet, partitionOf, type SetKind } from './kind.js';
import { prepare } from './prepare.js';
import { setMachine } from './reconciler.js';
import { describeRevision, revisionsOf, SetSnapshot } from './snapshot.js';
import { type Spec, savedSchema, specSchema } from './state.js';
import { statusOf } from './status.js';

/** StatefulSets and DaemonSets are released alike. */
export function setDriver(kind: SetKind): Driver<PodSet, Spec> {
  const watchSpecs = (workloads: PodSet[], namespace: string): WatchSpec[] => [
    ...podWatchSpecs(kind.name, 'ControllerRevision', workloads, namespace),
    { kind: 'Event', namespace, fields: `involvedObject.kind=${kind.name},reason=FailedCreate`, fromNow: true },
  ];
  return {
    stored: { spec: specSchema, saved: savedSchema },
    reconciler: reconcilerOf(setMachine(kind)),
    watchSpecs(specs, namespace, key): WatchSpec[] {
      const workloads = specs.map(({ before }) => before);
      return [...watchSpecs(workloads, namespace), orphanWatchSpec(namespace, key)];
    },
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
    prepare: (reader, before, intent) => prepare(kind, reader, before, intent),
    describe: (workload, snapshot, entry) =>
      statusOf(new SetSnapshot(kind, workload, snapshot), [...(snapshot.Service ?? [])], entry),

    rescue: {
      hold: holdOn,
      watchSpecs: (workload) => watchSpecs([workload], workload.metadata.namespace),
      free: (workload, snapshot, id) => freeingWrites(new SetSnapshot(kind, workload, snapshot), id),
    },

    install: {
      watchSpecs,
      currentPods(workload, observed): CurrentPods {
        const set = new SetSnapshot(kind, workload, observed);
        const { pods, slots, current } = set;
        return {
          wanted: slots.length,
          tally: set.tally(pods, slots.length),
          pods,
          revision: current?.revision,
          claims: pods.flatMap((pod) => claimsOf(workload, pod)),
        };
      },
    },

    async status(reader, workloads, entryOf): Promise<WorkloadStatus[]> {
      const namespace = workloads[0]?.metadata.namespace ?? '';
      const [ControllerRevision, Pod, services] = await Promise.all([
        listSelected(reader.client, 'ControllerRevision', workloads),
        listSelected(reader.client, 'Pod', workloads),
        reader.services(namespace),
      ]);
      const snapshot = { ControllerRevision, Pod };
      return workloads.map((each) => statusOf(new SetSnapshot(kind, each, snapshot), services, entryOf(each)));
    },

    async revisions(client, workload): Promise<Revision[]> {
      return revisionsOf(workload, await listSelected(client, 'ControllerRevision', [workload])).map(describeRevision);
    },
  };
}

function forecast(kind: SetKind, spec: Spec, plan: Plan): Split[] {
  const { before, size, replicas = size, movesBy, strategy = kind.strategyOf(before) } = spec;
  return splitsAlong(plan, size, (step, earlier) => {
    if (step.kind !== movesBy && step.kind !== 'commit') return earlier;
    const percent = percentAt(step, spec);
    const total = percent === 100 ? replicas : size;
    const fresh = canarySize(percent, total, partitionOf(strategy));
    return { old: total - fresh, new: fresh };
  });
}
