import { RELEASE_LABEL } from '../../kube/marks.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import { isReady, isStopping } from '../../kube/pods.js';
import type { Interest } from '../../kube/watch.js';
import type {
  Account,
  Goal,
  Member,
  MemberType,
  Observed,
  Progress,
  ReleaseFacts,
  Split,
  Summary,
} from '../../member/member.js';
import { fail, Turn } from '../../member/turn.js';
import type { Plan, Step } from '../../plan/steps.js';
import { previewName } from '../../traffic/preview.js';
import { isPreview, SLICE_OWNER_LABEL, selects } from '../../traffic/services.js';
import { untouched } from '../borrowed.js';
import { podInterests } from '../deployment/interests.js';
import { initialMemory } from '../deployment/member.js';
import { revisionOf } from '../deployment/revisions.js';
import { reapDetached } from '../deployment/shrinking.js';
import { endStalls } from '../deployment/stalls.js';
import { DELETED } from '../scene.js';
import { shareOf } from '../weights.js';
import { advance } from './advance.js';
import { hasFirst, Pair } from './pair.js';
import { restore } from './restore.js';
import { splitOf } from './shift.js';
import { currentOf } from './side.js';
import type { PairMemory, PairSaved, PairSubject } from './state.js';

export const pairs: MemberType<PairSubject> = {
  member: (subject, release) => new PairMember(subject, release),
  interests: interestsOf,
  movesBy: () => 'shift',
  forecast,
};

export function initialPairMemory({ first, second, draft, switched }: PairSubject): PairSaved {
  return {
    passed: [],
    first: initialMemory(first),
    second: draft ? undefined : initialMemory(second),
    selectors: Object.fromEntries(switched.map(({ name, selector }) => [name, untouched(selector)])),
  };
}

/** Two Deployments of the user's own in a release. The second is the candidate. */
class PairMember implements Member<PairMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly subject: PairSubject,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(subject.first.before);
    this.namespace = subject.first.before.metadata.namespace;
  }

  next(goal: Goal, observed: Observed, memory: PairMemory, now: number): Progress<PairMemory> {
    const turn = new Turn(now, memory.stopwatches);
    const pair = new Pair(this.subject, this.release, observed, memory, turn);
    pair.noteOthersChanges();
    for (const side of pair.sides) reapDetached(side);
    const obstacle =
      goal.kind === 'restore' ? restore(pair, goal.ending) : hasFirst(pair) ? advance(pair, goal) : fail(DELETED);
    if (obstacle?.state === 'waiting' && turn.writes.length === 0) for (const side of pair.sides) endStalls(side);
    const { writes, notices, wakeAt, stopwatches } = turn;
    const seen = { first: pair.first?.seen, second: pair.second?.seen };
    return { obstacle, writes, notices, wakeAt, memory: { saved: pair.saved, seen, stopwatches } };
  }

  account(observed: Observed, memory: PairMemory): Account {
    const pair = new Pair(this.subject, this.release, observed, memory, new Turn(0, {}));
    return {
      workloads: [summarize(pair)],
      stillBroken: pair.first ? undefined : DELETED,
      wasDisturbed: pair.disturbance !== undefined,
    };
  }
}

/** The pair counts as one workload, under the name of the Deployment that is in charge. */
function summarize(pair: Pair): Summary {
  const { subject, first, second, sides, switched, observed } = pair;
  const inCharge = pair.saved.formerReplicas ? 'second' : 'first';
  const [side, { before }] = [pair[inCharge], subject[inCharge]];
  const hasEnded = pair.hasPassed('complete') || pair.hasPassed('restored');
  const pods = sides.flatMap((each) => each.pods);
  const [main] = switched;
  const serving = pods.filter((pod) => isReady(pod) && (!main || selects(main, pod.metadata.labels)));
  const fresh = pair.hasPassed('restored')
    ? []
    : serving.filter((pod) => second?.pods.includes(pod) || (first?.holdsTemplate && first.freshPods.includes(pod)));
  const previewed = previewName(nameOf(subject.second.before));
  return {
    kind: 'Deployment',
    name: nameOf(before),
    namespace: before.metadata.namespace,
    revision: revisionOf(side && (currentOf(side) ?? side.deployment)) ?? null,
    previousRevision: revisionOf(before) ?? null,
    actualWeight: shareOf({ old: serving.length - fresh.length, new: fresh.length }),
    previewService: observed.Service?.some((each) => isPreview(each) && nameOf(each) === previewed) ? previewed : null,
    replicas: side?.replicas ?? 0,
    readyPods: (hasEnded ? (side?.pods ?? []) : pods).filter(isReady).length,
    stoppingPods: pods.filter(isStopping).map(nameOf),
  };
}

function interestsOf(subjects: PairSubject[], namespace: string, key: string): Interest[] {
  const deployments = subjects.flatMap(({ first, second }) => [first.before, second.before]);
  const values = subjects.flatMap(({ services, second }) => [...services, previewName(nameOf(second.before))]);
  return [
    ...podInterests(deployments, namespace),
    { kind: 'Pod', namespace, labels: { matchLabels: { [RELEASE_LABEL]: key } } },
    { kind: 'Service', namespace },
    {
      kind: 'EndpointSlice',
      namespace,
      labels: { matchExpressions: [{ key: SLICE_OWNER_LABEL, operator: 'In', values }] },
    },
  ];
}

function forecast(subject: PairSubject, plan: Plan): Split[] {
  const { replicas } = subject.first.before.spec;
  const isSwitch = subject.endsOn === 'second';
  const full = isSwitch ? Math.max(replicas, subject.secondReplicas) : replicas;
  const after = (step: Step, earlier: Split): Split => {
    if (step.kind === 'commit') return { old: 0, new: full };
    if (step.kind === 'stage') return { old: earlier.old, new: full };
    if (step.kind !== 'shift') return earlier;
    if (step.percent < 100) return splitOf(subject, step.percent, replicas);
    return { old: isSwitch || subject.first.addOnly ? earlier.old : 0, new: full };
  };
  let split: Split = { old: replicas, new: 0 };
  return plan.map((step) => {
    split = after(step, split);
    return split;
  });
}
