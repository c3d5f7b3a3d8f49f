import { z } from 'zod';
import { type PodHistories, podHistoriesSchema, updateHistories } from '../../health/pod-history.js';
import { LAST_RELEASE_ANNOTATION } from '../../kube/marks.js';
import {
  isDeleted,
  isObserved,
  nameOf,
  type PodTemplate,
  WORKLOAD_KINDS,
  type Workload,
  type WorkloadKind,
} from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { annotating, returnFields } from '../../kube/writes.js';
import { fail, ReconcileContext, waitFor } from '../../model/reconcile-context.js';
import {
  type Goal,
  type Memory,
  type Observed,
  type Obstacle,
  type Progress,
  type Reconciler,
  type ReconcilerType,
  type ReleaseFacts,
  type Report,
  WAVES,
} from '../../model/reconciler.js';
import type { Step } from '../../model/steps.js';
import { podTemplate, workload } from '../../model/stored.js';
import { objectSavedSchema, ResourceReconciler, resourceSpecSchema } from '../resource/reconciler.js';
import { describeEnding } from './annotations.js';
import type { Driver } from './driver.js';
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

type InstallMemory = Memory<Saved, { histories: PodHistories }>;

export const installsBy = (drivers: Record<WorkloadKind, Driver>): ReconcilerType<InstallSpec> => ({
  stored: { spec: specSchema, saved: savedSchema },
  reconciler: (spec, release) => new InstallReconciler(drivers[spec.wanted.kind].install, spec, release),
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
class InstallReconciler implements Reconciler<InstallMemory> {
  readonly title: string;
  readonly namespace: string;
  private readonly object: ResourceReconciler;

  constructor(
    private readonly kind: Driver['install'],
    private readonly spec: InstallSpec,
    private readonly release: ReleaseFacts,
  ) {
    this.object = new ResourceReconciler(spec.object);
    this.title = this.object.title;
    this.namespace = this.object.namespace;
  }

  wave(goal: Goal): number {
    return goal.kind === 'commit' && this.spec.finalTemplate ? WAVES.originals : WAVES.workloads;
  }

  reconcile(goal: Goal, observed: Observed, memory: InstallMemory, now: number): Progress<InstallMemory> {
    const ctx = new ReconcileContext(now, memory.stopwatches);
    const saved = { ...memory.saved };
    const workload = this.find(observed);
    const { pods = [], claims = [] } = workload ? this.kind.currentPods(workload, observed) : {};
    const seen = { histories: updateHistories(memory.seen?.histories ?? saved.vetted ?? {}, pods) };
    const noted = (known: string[] = [], found: string[]): string[] => [...new Set([...known, ...found])].sort();
    saved.owners = noted(
      saved.owners,
      pods.flatMap(({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? []),
    );
    saved.claims = noted(saved.claims, saved.isSent ? claims : []);
    const obstacle =
      this.object.move(goal, observed, saved, ctx) ??
      (goal.kind === 'restore'
        ? awaitPodsGone(observed, saved, workload)
        : this.advance(goal, { observed, ctx, saved, seen }));
    return ctx.progress(obstacle, saved, seen);
  }

  report(observed: Observed, memory: InstallMemory): Report {
    const workload = this.find(observed);
    const currentPods = workload && this.kind.currentPods(workload, observed);
    const summary = summaryOf(this.spec.wanted, currentPods?.pods ?? [], {
      revision: currentPods?.revision,
      actualWeight: workload ? 100 : 0,
      replicas: currentPods?.wanted ?? 0,
    });
    const left = memory.saved.claims?.map((name) => `persistentvolumeclaim/${name}`);
    return { ...this.object.report(observed, memory), workloads: [summary], left };
  }

  private advance(step: Step, state: Pick<WorkloadView, 'observed' | 'ctx' | 'saved' | 'seen'>): Obstacle | undefined {
    const { observed, ctx } = state;
    const { release } = this;
    const workload = this.find(observed);
    if (!workload) return fail(DELETED);
    const currentPods = this.kind.currentPods(workload, observed);
    const template: PodTemplate = workload.spec.template;
    const view = {
      ...state,
      workload,
      spec: { template },
      release,
      replicas: currentPods.wanted,
      newPods: [...currentPods.pods],
      orphans: [],
    };
    // Nothing served before, so a crash costs no outage, and an app may well crash until its database is up.
    const others = { serving: 1, stopping: 0 };
    const verdict = isObserved(workload)
      ? judgePods(view, { ...currentPods, side: 'new', others, mustStayReady: mustStayReadyAt(step) })
      : noVerdict(controllerBehind('its'));
    if (verdict.obstacle?.state === 'failed') return verdict.obstacle;

    if (step.kind === 'verify') return verify(view, step.holdMs, verdict);
    if (step.kind === 'pause') return verdict.obstacle ?? rememberVerified(view);
    if (step.kind !== 'commit') return undefined;
    const ending = describeEnding(release, 'succeeded', { before: this.spec.wanted, template });
    const { finalTemplate } = this.spec;
    const { writeFinalTemplate } = this.kind;
    return (
      (finalTemplate && writeFinalTemplate?.(workload, finalTemplate, { observed, ctx, release })) ??
      verdict.obstacle ??
      ctx.write('cleaning up', annotating(workload, { [LAST_RELEASE_ANNOTATION]: ending })) ??
      ctx.write('cleaning up', returnFields(workload))
    );
  }

  private find(observed: Observed): Workload | undefined {
    const { kind, metadata } = this.spec.wanted;
    return observed[kind]?.find((each: Workload) => nameOf(each) === metadata.name && !isDeleted(each));
  }
}

/** A workload of that name that the rollback has left is someone else's, and so are its pods. */
function awaitPodsGone({ Pod = [] }: Observed, { owners = [] }: Saved, left?: Workload): Obstacle | undefined {
  if (left) return undefined;
  const isLeft = Pod.some(
    (pod) => isLive(pod) && pod.metadata.ownerReferences?.some(({ uid }) => owners.includes(uid)),
  );
  return isLeft ? waitFor('controller', 'stopping its pods') : undefined;
}
