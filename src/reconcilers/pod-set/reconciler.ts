import { untouched } from '../../apply/borrowed.js';
import { isDeleted, nameOf, titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isReady, isStopping } from '../../kube/pods.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import type { Goal, Observed, Progress, Reconciler, ReleaseFacts, Report } from '../../model/reconciler.js';
import { shareOf } from '../../model/weights.js';
import { removePullCheck } from '../workload/pull-check.js';
import { DELETED } from '../workload/view.js';
import { advance } from './advance.js';
import { claimsOf, type PodSet, type SetKind } from './kind.js';
import { finish } from './patch.js';
import { restore } from './restore.js';
import type { Saved, SetMemory, Spec } from './state.js';
import { View } from './view.js';

export function initialMemory(kind: SetKind, { before, replicas, strategy }: Spec): Saved {
  const had = before.spec.replicas;
  return {
    passed: [],
    replicas: had === undefined ? undefined : { own: replicas ?? had, expected: [had] },
    strategy: { own: strategy ?? kind.strategyOf(before), expected: [kind.strategyOf(before)] },
    template: untouched(fingerprint(before.spec.template)),
  };
}

/** A StatefulSet or DaemonSet in a release. */
export class PodSetReconciler implements Reconciler<SetMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly kind: SetKind,
    private readonly spec: Spec,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(spec.before);
    this.namespace = spec.before.metadata.namespace;
  }

  reconcile(goal: Goal, observed: Observed, memory: SetMemory, now: number): Progress<SetMemory> {
    const ctx = new ReconcileContext(now, memory.stopwatches);
    const { writes, notices, stopwatches } = ctx;
    const view = this.viewOf(observed, memory, ctx);
    if (!view) return { obstacle: goal.kind === 'restore' ? undefined : fail(DELETED), writes, notices, memory };
    noteAddedClaims(view);
    const obstacle = goal.kind === 'restore' ? (restore(view) ?? finish(view, goal.ending)) : advance(view, goal);
    if (goal.kind === 'restore' || view.hasPassed('pulled')) removePullCheck(view);
    const { saved, seen } = view;
    return { obstacle, writes, notices, wakeAt: ctx.wakeAt, memory: { saved, seen, stopwatches } };
  }

  report(observed: Observed, memory: SetMemory): Report {
    const { before, revision, serving } = this.spec;
    const { saved } = memory;
    const view = this.viewOf(observed, memory, new ReconcileContext(0, {}));
    const ready = view?.pods.filter(isReady).length ?? 0;
    const fresh = view?.freshPods.filter(isReady).length ?? 0;
    const summary = {
      ...{ kind: before.kind, name: nameOf(before), namespace: this.namespace },
      revision: view?.current?.revision ?? null,
      previousRevision: (saved.backToServing ? serving?.revision : revision) ?? null,
      actualWeight: shareOf({ old: ready - fresh, new: fresh }),
      previewService: null,
      replicas: view?.replicas ?? 0,
      readyPods: ready,
      heldPods: view?.heldBack(view.held),
      stoppingPods: view?.pods.filter(isStopping).map(nameOf) ?? [],
    };
    return {
      workloads: [summary],
      stillBroken: view ? saved.stillBroken : DELETED,
      wasDisturbed: saved.disturbance !== undefined,
      left: saved.claims?.map((name) => `persistentvolumeclaim/${name}`),
    };
  }

  private viewOf(observed: Observed, memory: SetMemory, ctx: ReconcileContext): View | undefined {
    const { kind, metadata } = this.spec.before;
    const all: readonly PodSet[] = observed[kind] ?? [];
    const workload = all.find((each) => each.metadata.uid === metadata.uid && !isDeleted(each));
    return workload && new View(this.kind, workload, this.spec, this.release, observed, memory, ctx);
  }
}

function noteAddedClaims({ kind, workload, spec, saved, slots }: View): void {
  if (!kind.hasOrdinals || workload.spec.replicas !== spec.replicas) return;
  const added = slots.slice(0, Math.max(0, slots.length - spec.size)).flatMap(({ pods }) => pods);
  saved.claims = [...new Set([...(saved.claims ?? []), ...added.flatMap((pod) => claimsOf(workload, pod))])].sort();
}
