import { untouched } from '../../apply/borrowed.js';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import { isReady, isStopping } from '../../kube/pods.js';
import type { WatchSpec } from '../../kube/watch.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import type {
  Goal,
  Observed,
  Progress,
  Reconciler,
  ReconcilerType,
  ReleaseFacts,
  Report,
  Split,
  Summary,
} from '../../model/reconciler.js';
import type { Plan, Step } from '../../model/steps.js';
import { shareOf } from '../../model/weights.js';
import { previewName } from '../../services/preview.js';
import { isPreview, SLICE_OWNER_LABEL, selects } from '../../services/services.js';
import { initialMemory } from '../deployment/reconciler.js';
import { revisionOf } from '../deployment/revisions.js';
import { reapDetached } from '../deployment/shrinking.js';
import { endStalls } from '../deployment/stalls.js';
import { podWatchSpecs } from '../deployment/watches.js';
import { DELETED } from '../workload/view.js';
import { advance } from './advance.js';
import { restore } from './restore.js';
import { splitOf } from './shift.js';
import { currentOf } from './side.js';
import { type PairMemory, type PairSaved, type PairSpec, pairSavedSchema, pairSpecSchema } from './state.js';
import { hasFirst, Pair } from './view.js';

export const pairs: ReconcilerType<PairSpec> = {
  stored: { spec: pairSpecSchema, saved: pairSavedSchema },
  reconciler: (spec, release) => new PairReconciler(spec, release),
  watchSpecs: watchSpecsOf,
  movesBy: () => 'shift',
  forecast,
};

export function initialPairMemory({ first, second, draft, switched }: PairSpec): PairSaved {
  return {
    passed: [],
    first: initialMemory(first),
    second: draft ? undefined : initialMemory(second),
    selectors: Object.fromEntries(switched.map(({ name, selector }) => [name, untouched(selector)])),
  };
}

/** Two Deployments of the user's own in a release. The second is the candidate. */
class PairReconciler implements Reconciler<PairMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly spec: PairSpec,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(spec.first.before);
    this.namespace = spec.first.before.metadata.namespace;
  }

  reconcile(goal: Goal, observed: Observed, memory: PairMemory, now: number): Progress<PairMemory> {
    const ctx = new ReconcileContext(now, memory.stopwatches);
    const pair = new Pair(this.spec, this.release, observed, memory, ctx);
    pair.noteOthersChanges();
    for (const side of pair.sides) reapDetached(side);
    const obstacle =
      goal.kind === 'restore' ? restore(pair, goal.ending) : hasFirst(pair) ? advance(pair, goal) : fail(DELETED);
    if (obstacle?.state === 'waiting' && ctx.writes.length === 0) for (const side of pair.sides) endStalls(side);
    const { writes, notices, wakeAt, stopwatches } = ctx;
    const seen = { first: pair.first?.seen, second: pair.second?.seen };
    return { obstacle, writes, notices, wakeAt, memory: { saved: pair.saved, seen, stopwatches } };
  }

  report(observed: Observed, memory: PairMemory): Report {
    const pair = new Pair(this.spec, this.release, observed, memory, new ReconcileContext(0, {}));
    return {
      workloads: [summarize(pair)],
      stillBroken: pair.first ? undefined : DELETED,
      wasDisturbed: pair.disturbance !== undefined,
    };
  }
}

/** The pair counts as one workload, under the name of the Deployment that is in charge. */
function summarize(pair: Pair): Summary {
  const { spec, first, second, sides, switched, observed } = pair;
  const inCharge = pair.saved.formerReplicas ? 'second' : 'first';
  const [side, { before }] = [pair[inCharge], spec[inCharge]];
  const hasEnded = pair.hasPassed('complete') || pair.hasPassed('restored');
  const pods = sides.flatMap((each) => each.pods);
  const [main] = switched;
  const serving = pods.filter((pod) => isReady(pod) && (!main || selects(main, pod.metadata.labels)));
  const fresh = pair.hasPassed('restored')
    ? []
    : serving.filter((pod) => second?.pods.includes(pod) || (first?.holdsTemplate && first.freshPods.includes(pod)));
  const previewed = previewName(nameOf(spec.second.before));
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

function watchSpecsOf(specs: PairSpec[], namespace: string, key: string): WatchSpec[] {
  const deployments = specs.flatMap(({ first, second }) => [first.before, second.before]);
  const values = specs.flatMap(({ services, second }) => [...services, previewName(nameOf(second.before))]);
  return [
    ...podWatchSpecs(deployments, namespace),
    { kind: 'Pod', namespace, labels: { matchLabels: { [RELEASE_LABEL]: key } } },
    { kind: 'Service', namespace },
    {
      kind: 'EndpointSlice',
      namespace,
      labels: { matchExpressions: [{ key: SLICE_OWNER_LABEL, operator: 'In', values }] },
    },
  ];
}

function forecast(spec: PairSpec, plan: Plan): Split[] {
  const { replicas } = spec.first.before.spec;
  const isSwitch = spec.endsOn === 'second';
  const full = isSwitch ? Math.max(replicas, spec.secondReplicas) : replicas;
  const after = (step: Step, earlier: Split): Split => {
    if (step.kind === 'commit') return { old: 0, new: full };
    if (step.kind === 'stage') return { old: earlier.old, new: full };
    if (step.kind !== 'shift') return earlier;
    if (step.percent < 100) return splitOf(spec, step.percent, replicas);
    return { old: isSwitch || spec.first.addOnly ? earlier.old : 0, new: full };
  };
  let split: Split = { old: replicas, new: 0 };
  return plan.map((step) => {
    split = after(step, split);
    return split;
  });
}
