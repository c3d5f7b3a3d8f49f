import { untouched } from '../../apply/borrowed.js';
import { type Deployment, isDeleted, nameOf, titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isReady, isStopping } from '../../kube/pods.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import {
  type Goal,
  type Observed,
  type Progress,
  type Reconciler,
  type ReleaseFacts,
  type Report,
  type Summary,
  WAVES,
} from '../../model/reconciler.js';
import { shareOf } from '../../model/weights.js';
import { combinedShare } from '../../routers/route-set.js';
import { previewName } from '../../services/preview.js';
import { isPreview, selects, unpin } from '../../services/services.js';
import { removePullCheck } from '../workload/pull-check.js';
import { DELETED } from '../workload/view.js';
import { advance } from './advance.js';
import { finish, returnServiceFields } from './finish.js';
import { noteOthersChanges } from './patch.js';
import { restore } from './restore.js';
import { revisionOf, revisionWith } from './revisions.js';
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
    const { writes, notices, stopwatches } = ctx;
    const deployment = this.find(observed);
    if (!deployment) {
      const services = switchedServices(this.spec, observed);
      const saved = structuredClone(memory.saved);
      const obstacle =
        goal.kind === 'restore'
          ? (ctx.write('unpinning', services.flatMap(unpin)) ??
            routesOf(this.spec, saved, { release: this.release, observed, ctx })?.withdraw() ??
            ctx.write('unpinning', returnServiceFields(this.spec, services)))
          : fail(DELETED);
      return { obstacle, writes, notices, wakeAt: ctx.wakeAt, memory: { ...memory, saved, stopwatches } };
    }
    const view = new View(this.spec, this.release, deployment, observed, memory, ctx);
    noteOthersChanges(view);
    reapDetached(view);
    const obstacle = goal.kind === 'restore' ? (restore(view) ?? finish(view, goal.ending)) : advance(view, goal);
    if (goal.kind === 'restore' || view.hasPassed('pulled')) removePullCheck(view);
    if (obstacle?.state === 'waiting' && writes.length === 0) endStalls(view);
    return {
      obstacle,
      writes,
      notices,
      wakeAt: ctx.wakeAt,
      memory: { saved: view.saved, seen: view.seen, stopwatches },
    };
  }

  report(observed: Observed, memory: DeploymentMemory): Report {
    return {
      workloads: [this.summarize(observed, memory)],
      stillBroken: this.find(observed) ? memory.saved.stillBroken : DELETED,
      wasDisturbed: memory.saved.disturbance !== undefined,
    };
  }

  private summarize(observed: Observed, memory: DeploymentMemory): Summary {
    const { before, serving } = this.spec;
    const { name, namespace } = before.metadata;
    const deployment = this.find(observed);
    const view =
      deployment && new View(this.spec, this.release, deployment, observed, memory, new ReconcileContext(0, {}));
    const ready = view?.pods.filter(isReady) ?? [];
    const service = view?.switched[0];
    const inService = new Set(ready.filter((pod) => !service || selects(service, pod.metadata.labels)));
    const fresh = view?.freshPods.filter((pod) => inService.has(pod)).length ?? 0;
    const ofPods = shareOf({ old: inService.size - fresh, new: fresh });
    const preview = observed.Service?.find((each) => isPreview(each) && nameOf(each) === previewName(name));
    return {
      kind: 'Deployment',
      name,
      namespace,
      revision:
        (view && revisionOf(revisionWith(view.deployment.spec.template, view.revisions))) ??
        revisionOf(deployment) ??
        null,
      previousRevision: revisionOf(memory.saved.backToServing ? serving?.replicaSet : before) ?? null,
      actualWeight: view?.routes ? combinedShare(view.routes.diverted, ofPods) : ofPods,
      previewService: preview ? nameOf(preview) : null,
      replicas: memory.saved.replicas.own,
      readyPods: ready.length,
      stoppingPods: view?.pods.filter(isStopping).map(nameOf) ?? [],
    };
  }

  private find(observed: Observed): Deployment | undefined {
    return observed.Deployment?.find((each) => each.metadata.uid === this.spec.before.metadata.uid && !isDeleted(each));
  }
}
