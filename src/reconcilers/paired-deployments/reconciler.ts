import { untouched } from '../../apply/borrowed.js';
import { nameOf, titleOf } from '../../kube/objects.js';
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
import type { Plan } from '../../model/steps.js';
import { splitsAlong } from '../../model/weights.js';
import { previewName, previewOf } from '../../services/preview.js';
import { slicesOf } from '../../services/services.js';
import { initialMemory } from '../deployment/reconciler.js';
import { revisionOf } from '../deployment/revisions.js';
import { reapDetached } from '../deployment/shrinking.js';
import { endStalls } from '../deployment/stalls.js';
import { servingAmong, shareAmong, summaryOf } from '../workload/status.js';
import { DELETED, hasPassed } from '../workload/view.js';
import { podWatchSpecs, strayWatchSpec } from '../workload/watches.js';
import { advance } from './advance.js';
import { restore } from './restore.js';
import { splitOf } from './shift.js';
import { readyIn } from './side.js';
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
    return ctx.progress(obstacle, pair.saved, { first: pair.first?.seen, second: pair.second?.seen });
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
  const hasEnded = hasPassed(pair, 'complete') || hasPassed(pair, 'restored');
  const pods = sides.flatMap((each) => each.pods);
  const fresh = hasPassed(pair, 'restored')
    ? []
    : [...(second?.pods ?? []), ...(first?.holdsTemplate ? first.freshPods : [])];
  const summary = summaryOf(before, pods, {
    revision: revisionOf(side?.current ?? side?.deployment),
    previousRevision: revisionOf(before),
    actualWeight: shareAmong(servingAmong(pods, switched[0]), fresh),
    preview: previewOf(spec.second.before, observed.Service),
    replicas: side?.replicas ?? 0,
  });
  return hasEnded ? { ...summary, readyPods: readyIn(side) } : summary;
}

function watchSpecsOf(specs: PairSpec[], namespace: string, key: string): WatchSpec[] {
  const deployments = specs.flatMap(({ first, second }) => [first.before, second.before]);
  const values = specs.flatMap(({ services, second }) => [...services, previewName(nameOf(second.before))]);
  return [
    ...podWatchSpecs('Deployment', 'ReplicaSet', deployments, namespace),
    strayWatchSpec(namespace, key),
    { kind: 'Service', namespace },
    slicesOf(values, namespace),
  ];
}

function forecast(spec: PairSpec, plan: Plan): Split[] {
  const { replicas } = spec.first.before.spec;
  const isSwitch = spec.endsOn === 'second';
  const full = isSwitch ? Math.max(replicas, spec.secondReplicas) : replicas;
  return splitsAlong(plan, replicas, (step, earlier) => {
    if (step.kind === 'commit') return { old: 0, new: full };
    if (step.kind === 'stage') return { old: earlier.old, new: full };
    if (step.kind !== 'shift') return earlier;
    if (step.percent < 100) return splitOf(spec, step.percent, replicas);
    return { old: isSwitch || spec.first.addOnly ? earlier.old : 0, new: full };
  });
}
