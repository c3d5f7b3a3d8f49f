import { RELEASE_LABEL } from '../../kube/marks.js';
import { formatSelector, widen } from '../../kube/selectors.js';
import type { Interest } from '../../kube/watch.js';
import type { Split } from '../../member/member.js';
import type { Plan } from '../../plan/steps.js';
import { holdOn } from '../annotations.js';
import type { Census, Driver, Revision } from '../driver.js';
import { podEvents } from '../scene.js';
import type { WorkloadStatus } from '../status.js';
import { canarySize } from './canary.js';
import { freeingWrites } from './free.js';
import { type PodSet, partitionOf, type SetKind } from './kind.js';
import { SetMember } from './member.js';
import { prepare, readPods } from './prepare.js';
import { describeRevision, revisionsOf } from './revisions.js';
import { Roster } from './roster.js';
import type { Subject } from './state.js';
import { statusOf } from './status.js';

const FOLLOW = ['get', 'list', 'watch'];

/** StatefulSets and DaemonSets are released alike. */
export function setDriver(kind: SetKind): Driver<PodSet, Subject> {
  return {
    member: (subject, release) => new SetMember(kind, subject, release),
    interests: (subjects, namespace, key) => [
      ...podInterests(
        kind,
        subjects.map(({ before }) => before),
        namespace,
      ),
      { kind: 'Pod', namespace, labels: { matchLabels: { [RELEASE_LABEL]: key } } },
    ],
    movesBy: ({ movesBy }) => movesBy,
    forecast: (subject, plan) => forecast(kind, subject, plan),
    rights: () => ({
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
      interests: (workload) => podInterests(kind, [workload], workload.metadata.namespace),
      free: (workload, snapshot, id) => freeingWrites(new Roster(kind, workload, snapshot), id),
    },

    install: {
      interests: (workloads, namespace) => podInterests(kind, workloads, namespace),
      census(workload, observed): Census {
        const roster = new Roster(kind, workload, observed);
        const { pods, slots, current } = roster;
        return {
          wanted: slots.length,
          tally: roster.tally(pods, slots.length),
          pods,
          revision: current?.revision ?? null,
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
function podInterests(kind: SetKind, workloads: PodSet[], namespace: string): Interest[] {
  const labels = widen(workloads.map(({ spec }) => spec.selector));
  return [
    { kind: kind.name, namespace, name: workloads.length === 1 ? workloads[0]?.metadata.name : undefined },
    { kind: 'ControllerRevision', namespace, labels },
    { kind: 'Pod', namespace, labels },
    podEvents(namespace),
    { kind: 'Event', namespace, fields: `involvedObject.kind=${kind.name},reason=FailedCreate`, fromNow: true },
  ];
}

function forecast(kind: SetKind, subject: Subject, plan: Plan): Split[] {
  const { before, size, replicas = size, movesBy, strategy = kind.strategyOf(before) } = subject;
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
