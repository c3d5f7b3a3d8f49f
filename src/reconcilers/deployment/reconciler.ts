import { untouched } from '../../apply/borrowed.js';
import { titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import {
  type Goal,
  type Observed,
  type Progress,
  type Reconciler,
  type ReleaseFacts,
  type Report,
  WAVES,
} from '../../model/reconciler.js';
import { combinedShare } from '../../routers/route-set.js';
import { previewOf } from '../../services/preview.js';
import { returnServiceFields, unpin } from '../../services/services.js';
import { removePullCheck } from '../workload/pull-check.js';
import { servingAmong, shareAmong, summaryOf } from '../workload/status.js';
import { DELETED, findLive, hasPassed } from '../workload/view.js';
import { advance } from './advance.js';
import { finish } from './finish.js';
import { noteOthersChanges } from './patch.js';
import { restore } from './restore.js';
import { revisionOf } from './revisions.js';
import { reapDetached } from './shrinking.js';
import { endStalls } from './stalls.js';
import type { DeploymentMemory, Saved, Spec } from './state.js';
import { routesOf, switchedServices, View } from './view.js';

export function initialMemory({ before: { spec }, replicas = spec.replicas, candidate, routing }: Spec): Saved {
  return {
    passed: [],
    replicas: { own: replicas, expected: [spec.replicas] },
    strategy: untouched(spec.strategy),
    paused: untouched(false),
    template: untouched(fingerprint(spec.template)),
    pins: [''],
    ...(candidate && routing && { routing: { routes: routing.routes, twins: routing.twins } }),
  };
}

/** A Deployment in a release. */
export class DeploymentReconciler implements Reconciler<DeploymentMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly spec: Spec,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(spec.before);
    this.namespace = spec.before.metadata.namespace;
  }

  wave(goal: Goal, { saved }: DeploymentMemory): number {
    const awaitsOriginals = goal.kind === 'commit' && this.spec.finalTemplate && saved.passed.includes('complete');
    return awaitsOriginals ? WAVES.originals : WAVES.workloads;
  }

  reconcile(goal: Goal, observed: Observed, memory: DeploymentMemory, now: number): Progress<DeploymentMemory> {
    const ctx = new ReconcileContext(now, memory.stopwatches);

    const deployment = findLive(observed, this.spec.before);
    if (!deployment) {
      const services = switchedServices(this.spec, observed);
      const saved = structuredClone(memory.saved);
      const obstacle =
        goal.kind === 'restore'
          ? (ctx.write('unpinning', services.flatMap(unpin)) ??
            routesOf(this.spec, saved, { release: this.release, observed, ctx })?.withdraw() ??
            ctx.write('unpinning', returnServiceFields(this.spec.services, services)))
          : fail(DELETED);
      return ctx.progress(obstacle, saved, memory.seen);
    }
    const view = new View(this.spec, this.release, deployment, observed, memory, ctx);
    noteOthersChanges(view);
    reapDetached(view);
    const obstacle = goal.kind === 'restore' ? (restore(view) ?? finish(view, goal.ending)) : advance(view, goal);
    if (goal.kind === 'restore' || hasPassed(view, 'pulled')) removePullCheck(view);
    if (obstacle?.state === 'waiting' && ctx.writes.length === 0) endStalls(view);
    return ctx.progress(obstacle, view.saved, view.seen);
  }

  report(observed: Observed, memory: DeploymentMemory): Report {
    const { before, serving } = this.spec;
    const { saved } = memory;
    const deployment = findLive(observed, before);
    const view =
      deployment && new View(this.spec, this.release, deployment, observed, memory, new ReconcileContext(0, {}));
    const ofPods = shareAmong(servingAmong(view?.pods ?? [], view?.switched[0]), view?.freshPods ?? []);
    const summary = summaryOf(before, view?.pods ?? [], {
      revision: revisionOf(view?.current) ?? revisionOf(deployment),
      previousRevision: revisionOf(saved.backToServing ? serving?.replicaSet : before),
      actualWeight: view?.routes ? combinedShare(view.routes.diverted, ofPods) : ofPods,
      preview: previewOf(before, observed.Service),
      replicas: saved.replicas.own,
    });
    return {
      workloads: [summary],
      stillBroken: deployment ? saved.stillBroken : DELETED,
      wasDisturbed: saved.disturbance !== undefined,
    };
  }
}
