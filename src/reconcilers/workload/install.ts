import { z } from 'zod';
import { podHistoriesSchema, updateHistories } from '../../health/pod-history.js';
import { type PodTemplate, WORKLOAD_KINDS, type Workload, type WorkloadKind } from '../../kube/kinds.js';
import { LAST_RELEASE_ANNOTATION } from '../../kube/marks.js';
import { isDeleted, isObserved, nameOf } from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { annotating, returnFields } from '../../kube/writes.js';
import { fail, waitFor } from '../../model/reconcile-context.js';
import {
  type Memory,
  type Observed,
  type Obstacle,
  type ReconcilerType,
  type Report,
  WAVES,
} from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { podTemplate, workload } from '../../model/stored.js';
import { objectSavedSchema, ResourceReconciler, resourceSpecSchema } from '../resource/reconciler.js';
import { describeEnding } from './annotations.js';
import type { CurrentPods, Driver } from './driver.js';
import { type Inputs, type Machine, type Outcome, reconcilerOf } from './reconciler.js';
import { summaryOf } from './status.js';
import {
  controllerBehind,
  DELETED,
  judgePods,
  mustStayReadyAt,
  noVerdict,
  rememberVerified,
  verify,
  type WorkloadView,
} from './view.js';

const specSchema = z.object({
  object: resourceSpecSchema,
  /** As the dry run showed it. */
  wanted: workload<Workload>(),
  /** The template after the commit, if until then it names copies of configuration. */
  finalTemplate: podTemplate.optional(),
});
export type InstallSpec = z.infer<typeof specSchema>;

const savedSchema = objectSavedSchema.extend({
  vetted: podHistoriesSchema.optional(),
  /** The uids of its pods' owners, and the claims that were made for those pods. */
  owners: z.array(z.string()).optional(),
  claims: z.array(z.string()).optional(),
});
type Saved = z.infer<typeof savedSchema>;

type InstallMemory = Memory<Saved & Outcome, WorkloadView['seen']>;

/** `live` is absent until the workload has been created. */
type View = Inputs<InstallSpec, InstallMemory> &
  Pick<WorkloadView, 'seen'> & { saved: Saved; kind: Driver['install']; live?: CurrentPods & { workload: Workload } };

export const installsBy = (drivers: Record<WorkloadKind, Driver>): ReconcilerType<InstallSpec> => ({
  stored: { spec: specSchema, saved: savedSchema },
  reconciler: reconcilerOf(installMachine(drivers)),
  watchSpecs: (specs, namespace) => [
    ...specs.map(({ object: { resource, address } }) => ({ resource, address })),
    ...WORKLOAD_KINDS.flatMap((kind) => {
      const workloads = specs.map(({ wanted }) => wanted).filter((wanted) => wanted.kind === kind);
      return workloads.length > 0 ? drivers[kind].install.watchSpecs(workloads, namespace) : [];
    }),
  ],
  movesBy: () => 'apply',
  forecast: ({ wanted }, plan) =>
    plan.map(() => ({ old: 0, new: 'replicas' in wanted.spec ? wanted.spec.replicas : 1 })),
});

/** A workload that the release creates. With no old version to spare, every strategy comes to the same. */
const installMachine = (drivers: Record<WorkloadKind, Driver>): Machine<InstallSpec, InstallMemory, View> => ({
  workloadOf: ({ object }) => object.address,
  wave: (goal, { finalTemplate }) => (goal.kind === 'commit' && finalTemplate ? WAVES.originals : WAVES.workloads),

  viewOf(inputs): View {
    const { spec, observed, memory } = inputs;
    const kind = drivers[spec.wanted.kind].install;
    const all: readonly Workload[] = observed[spec.wanted.kind] ?? [];
    const workload = all.find((each) => nameOf(each) === nameOf(spec.wanted) && !isDeleted(each));
    const live = workload && { ...kind.currentPods(workload, observed), workload };
    const histories = updateHistories(memory.seen?.histories ?? memory.saved.vetted ?? {}, live?.pods ?? []);
    return { ...inputs, kind, live, saved: memory.saved, seen: { histories } };
  },

  move(view, goal): Obstacle | undefined {
    const { spec, observed, saved, ctx, live } = view;
    const { pods = [], claims = [] } = live ?? {};
    const noted = (known: string[] = [], found: string[]): string[] => [...new Set([...known, ...found])].sort();
    const owners = pods.flatMap(({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? []);
    saved.owners = noted(saved.owners, owners);
    saved.claims = noted(saved.claims, saved.isSent ? claims : []);
    return (
      new ResourceReconciler(spec.object).move(goal, observed, saved, ctx) ??
      (goal.kind === 'restore' ? awaitPodsGone(observed, saved, live?.workload) : advance(view, goal))
    );
  },

  report({ spec, observed, memory }, view): Report {
    const { pods = [], revision, wanted = 0 } = view?.live ?? {};
    const summary = summaryOf(spec.wanted, pods, { revision, actualWeight: view?.live ? 100 : 0, replicas: wanted });
    const left = memory.saved.claims?.map((name) => `persistentvolumeclaim/${name}`);
    return { ...new ResourceReconciler(spec.object).report(observed, memory), workloads: [summary], left };
  },
});

function advance({ spec, kind, live, ...state }: View, step: Step): Obstacle | undefined {
  if (!live) return fail(DELETED);
  const { ctx, release } = state;
  const { workload, ...current } = live;
  const template: PodTemplate = workload.spec.template;
  const newPods = [...current.pods];
  const view = { ...state, workload, spec: { template }, replicas: current.wanted, newPods, orphans: [] };
  // Nothing served before, so a crash costs no outage, and an app may well crash until its database is up.
  const others = { serving: 1, stopping: 0 };
  const verdict = isObserved(workload)
    ? judgePods(view, { ...current, side: 'new', others, mustStayReady: mustStayReadyAt(step) })
    : noVerdict(controllerBehind('its'));
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;

  if (step.kind === 'verify') return verify(view, step.holdMs, verdict);
  if (step.kind === 'pause') return verdict.obstacle ?? rememberVerified(view);
  if (step.kind !== 'commit') return undefined;
  const ending = describeEnding(release, 'succeeded', { before: spec.wanted, template });
  return (
    (spec.finalTemplate && kind.writeFinalTemplate?.(workload, spec.finalTemplate, view)) ??
    verdict.obstacle ??
    ctx.write('cleaning up', annotating(workload, { [LAST_RELEASE_ANNOTATION]: ending })) ??
    ctx.write('cleaning up', returnFields(workload))
  );
}

/** A workload of that name that the rollback has left is someone else's, and so are its pods. */
function awaitPodsGone({ Pod = [] }: Observed, { owners = [] }: Saved, left?: Workload): Obstacle | undefined {
  if (left) return undefined;
  const isLeft = Pod.some(
    (pod) => isLive(pod) && pod.metadata.ownerReferences?.some(({ uid }) => owners.includes(uid)),
  );
  return isLeft ? waitFor('controller', 'stopping its pods') : undefined;
}
