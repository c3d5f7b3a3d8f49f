import { untouched } from '../../apply/borrowed.js';
import { titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isReady } from '../../kube/pods.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import type { Goal, Observed, Progress, Reconciler, ReleaseFacts, Report } from '../../model/reconciler.js';
import { removePullCheck } from '../workload/pull-check.js';
import { shareAmong, summaryOf } from '../workload/status.js';
import { DELETED, findLive, hasPassed } from '../workload/view.js';
import { advance } from './advance.js';
import { claimsOf, type SetKind } from './kind.js';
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

    const view = this.viewOf(observed, memory, ctx);
    if (!view) return ctx.progress(goal.kind === 'restore' ? undefined : fail(DELETED), memory.saved, memory.seen);
    noteAddedClaims(view);
    const obstacle = goal.kind === 'restore' ? (restore(view) ?? finish(view, goal.ending)) : advance(view, goal);
    if (goal.kind === 'restore' || hasPassed(view, 'pulled')) removePullCheck(view);
    return ctx.progress(obstacle, view.saved, view.seen);
  }

  report(observed: Observed, memory: SetMemory): Report {
    const { before, revision, serving } = this.spec;
    const { saved } = memory;
    const view = this.viewOf(observed, memory, new ReconcileContext(0, {}));
    const summary = summaryOf(before, view?.pods ?? [], {
      revision: view?.current?.revision,
      previousRevision: saved.backToServing ? serving?.revision : revision,
      actualWeight: shareAmong(view?.pods.filter(isReady) ?? [], view?.freshPods ?? []),
      replicas: view?.replicas ?? 0,
    });
    return {
      workloads: [{ ...summary, heldPods: view?.heldBack(view.held) }],
      stillBroken: view ? saved.stillBroken : DELETED,
      wasDisturbed: saved.disturbance !== undefined,
      left: saved.claims?.map((name) => `persistentvolumeclaim/${name}`),
    };
  }

  private viewOf(observed: Observed, memory: SetMemory, ctx: ReconcileContext): View | undefined {
    const workload = findLive(observed, this.spec.before);
    return workload && new View(this.kind, workload, this.spec, this.release, observed, memory, ctx);
  }
}

function noteAddedClaims({ kind, workload, spec, saved, slots }: View): void {
  if (!kind.hasOrdinals || workload.spec.replicas !== spec.replicas) return;
  const added = slots.slice(0, Math.max(0, slots.length - spec.size)).flatMap(({ pods }) => pods);
  saved.claims = [...new Set([...(saved.claims ?? []), ...added.flatMap((pod) => claimsOf(workload, pod))])].sort();
}
