import { isDeepStrictEqual } from 'node:util';
import { observe } from '../../apply/borrowed.js';
import { type PodHistories, updateHistories } from '../../health/pod-history.js';
import type { Verdict } from '../../health/verdict.js';
import type { Pod, PodTemplate, UpdateStrategy } from '../../kube/kinds.js';
import { FIELD_MANAGER, WORKLOAD_LABEL } from '../../kube/marks.js';
import { isDeleted } from '../../kube/objects.js';
import { fingerprint, type Version } from '../../kube/pod-template.js';
import { isReady, isStopping } from '../../kube/pods.js';
import type { ReconcileContext } from '../../model/reconcile-context.js';
import type { Observed, ReleaseFacts, Waiting } from '../../model/reconciler.js';
import { controllerBehind, judgePods, type WorkloadView } from '../workload/view.js';
import { type Pace, type PodSet, partitionOf, type SetKind, type Slot } from './kind.js';
import { SetSnapshot } from './snapshot.js';
import type { Saved, SetMemory, Spec } from './state.js';

/** One StatefulSet or DaemonSet in a release at one moment, as the moves want to read it. */
export class View extends SetSnapshot implements WorkloadView {
  readonly saved: Saved;
  readonly seen: { histories: PodHistories };
  readonly newPods: Pod[];
  readonly orphans: Pod[];

  constructor(
    kind: SetKind,
    workload: PodSet,
    readonly spec: Spec,
    readonly release: ReleaseFacts,
    readonly observed: Observed,
    memory: SetMemory,
    readonly ctx: ReconcileContext,
  ) {
    super(kind, workload, observed);
    this.saved = memory.saved;
    noteOthersChanges(this);
    this.newPods = this.pods.filter(this.isUpdated);
    this.orphans = (observed.Pod ?? []).filter(
      (pod) => pod.metadata.labels?.[WORKLOAD_LABEL] === workload.metadata.uid && !isDeleted(pod),
    );
    const known = memory.seen?.histories ?? this.saved.vetted ?? {};
    this.seen = { histories: updateHistories(known, [...this.pods, ...this.orphans]) };
  }

  readonly isUpdated = (pod: Pod): boolean => this.runs(pod, this.newVersion);

  get newVersion(): string {
    return this.saved.stored ?? fingerprint(this.spec.template);
  }

  /** The version that most pods ran when the release began. */
  get served(): Version {
    return this.spec.serving ?? this.spec.earlier;
  }

  get replicas(): number {
    return this.slots.length;
  }

  /** The user's own. It is a hold: the pods below it keep their version. */
  get partition(): number {
    return partitionOf(this.saved.strategy.own);
  }

  /** The slots whose pods the release may replace. */
  get open(): Slot[] {
    return this.slotsUnder(this.saved.strategy.own).open;
  }

  get held(): Slot[] {
    return this.slotsUnder(this.saved.strategy.own).held;
  }

  /** The update strategy as the release found it. */
  get earlierStrategy(): UpdateStrategy {
    const { own } = this.saved.strategy;
    return isDeepStrictEqual(own, this.spec.strategy) ? this.kind.strategyOf(this.spec.before) : own;
  }

  get pace(): Pace {
    const { strategy, course } = this.saved;
    const templates = [this.spec.before.spec.template, this.spec.template];
    return this.kind.pace({ own: strategy.own, limits: course?.limits ?? {}, slots: this.replicas, templates });
  }

  /** Whether the workload has this template, or what a webhook made of it when we wrote it. */
  has(template: PodTemplate): boolean {
    const version = template === this.spec.template ? this.newVersion : fingerprint(template);
    return fingerprint(this.workload.spec.template) === version;
  }

  awaitController(): Waiting | undefined {
    return this.isCaughtUp ? undefined : controllerBehind(`the ${this.kind.name}`);
  }

  judge(side: 'new' | 'old', pods: Pod[], wanted: number, mustStayReady = false): Verdict {
    const own = new Set(pods);
    const rest = this.pods.filter((pod) => !own.has(pod));
    const others = { serving: rest.filter(isReady).length, stopping: rest.filter(isStopping).length };
    return judgePods(this, { side, wanted, pods, mustStayReady, others, tally: this.tally(pods, wanted) });
  }
}

/** Tells our own writes from everyone else's. Theirs are kept; those that a release cannot live with are noted. */
function noteOthersChanges({ workload, saved, spec, kind, ctx, observed }: View): void {
  const template = fingerprint(workload.spec.template);
  const isFirstWrite =
    !saved.stored &&
    workload.metadata.generation === saved.templateGeneration &&
    saved.template.expected[1] === fingerprint(spec.template) &&
    ownsTemplate(workload);
  if (isFirstWrite) {
    saved.stored = template;
    saved.template.expected = [template];
  }
  if (observed.isOverruled && template !== saved.template.own) saved.template.expected = [];
  if (observe(saved.template, template)) saved.disturbance ??= 'changed its pod template';
  observe(saved.strategy, kind.strategyOf(workload));
  const replicas = workload.spec.replicas;
  if (saved.replicas && replicas !== undefined && observe(saved.replicas, replicas))
    ctx.tell(`it was scaled to ${replicas} meanwhile, and keeps that size`);
}

function ownsTemplate({ metadata: { managedFields = [] } }: PodSet): boolean {
  return managedFields.some(
    ({ manager, fieldsV1 }) => manager === FIELD_MANAGER && JSON.stringify(fieldsV1).includes('"f:template"'),
  );
}
