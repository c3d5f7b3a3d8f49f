import { type Deployment, isDeleted, nameOf, titleOf } from '../../kube/objects.js';
import { isReady, isStopping } from '../../kube/pods.js';
import {
  type Account,
  type Goal,
  LAST_WAVE,
  type Member,
  type Observed,
  type Progress,
  type ReleaseFacts,
  type Summary,
} from '../../member/member.js';
import { fail, Turn } from '../../member/turn.js';
import { previewName } from '../../traffic/preview.js';
import { isPreview, selects, unpin } from '../../traffic/services.js';
import { untouched } from '../borrowed.js';
import { removePullCheck } from '../pull-check.js';
import { DELETED } from '../scene.js';
import { fingerprint } from '../template.js';
import { shareOf } from '../weights.js';
import { advance } from './advance.js';
import { finish, returnServiceFields } from './finish.js';
import { restore } from './restore.js';
import { revisionOf, revisionWith } from './revisions.js';
import { routerFor } from './routing.js';
import { Scene, switchedServices } from './scene.js';
import { reapDetached } from './shrinking.js';
import { endStalls } from './stalls.js';
import type { DeploymentMemory, Saved, Subject } from './state.js';
import { noteOthersChanges } from './steering.js';

export function initialMemory({ before: { spec }, replicas = spec.replicas, candidate, routing }: Subject): Saved {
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
export class DeploymentMember implements Member<DeploymentMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly subject: Subject,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(subject.before);
    this.namespace = subject.before.metadata.namespace;
  }

  wave(goal: Goal, { saved }: DeploymentMemory): number {
    const awaitsOriginals = goal.kind === 'commit' && this.subject.finalTemplate && saved.passed.includes('complete');
    return awaitsOriginals ? LAST_WAVE : 0;
  }

  next(goal: Goal, observed: Observed, memory: DeploymentMemory, now: number): Progress<DeploymentMemory> {
    const turn = new Turn(now, memory.stopwatches);
    const { writes, notices, stopwatches } = turn;
    const deployment = this.find(observed);
    if (!deployment) {
      const services = switchedServices(this.subject, observed);
      const saved = structuredClone(memory.saved);
      const obstacle =
        goal.kind === 'restore'
          ? (turn.write('unpinning', services.flatMap(unpin)) ??
            routerFor(this.subject, saved, this.release, observed, turn).withdraw() ??
            turn.write('unpinning', returnServiceFields(this.subject, services)))
          : fail(DELETED);
      return { obstacle, writes, notices, wakeAt: turn.wakeAt, memory: { ...memory, saved, stopwatches } };
    }
    const scene = new Scene(this.subject, this.release, deployment, observed, memory, turn);
    noteOthersChanges(scene);
    reapDetached(scene);
    const obstacle = goal.kind === 'restore' ? (restore(scene) ?? finish(scene, goal.ending)) : advance(scene, goal);
    if (goal.kind === 'restore' || scene.hasPassed('pulled')) removePullCheck(scene);
    if (obstacle?.state === 'waiting' && writes.length === 0) endStalls(scene);
    return {
      obstacle,
      writes,
      notices,
      wakeAt: turn.wakeAt,
      memory: { saved: scene.saved, seen: scene.seen, stopwatches },
    };
  }

  account(observed: Observed, memory: DeploymentMemory): Account {
    return {
      workloads: [this.summarize(observed, memory)],
      stillBroken: this.find(observed) ? memory.saved.stillBroken : DELETED,
      wasDisturbed: memory.saved.disturbance !== undefined,
    };
  }

  private summarize(observed: Observed, memory: DeploymentMemory): Summary {
    const { before, serving } = this.subject;
    const { name, namespace } = before.metadata;
    const deployment = this.find(observed);
    const scene = deployment && new Scene(this.subject, this.release, deployment, observed, memory, new Turn(0, {}));
    const ready = scene?.pods.filter(isReady) ?? [];
    const service = scene?.switched[0];
    const inService = new Set(ready.filter((pod) => !service || selects(service, pod.metadata.labels)));
    const fresh = scene?.freshPods.filter((pod) => inService.has(pod)).length ?? 0;
    const ofPods = shareOf({ old: inService.size - fresh, new: fresh });
    const preview = observed.Service?.find((each) => isPreview(each) && nameOf(each) === previewName(name));
    return {
      kind: 'Deployment',
      name,
      namespace,
      revision:
        (scene && revisionOf(revisionWith(scene.deployment.spec.template, scene.revisions))) ??
        revisionOf(deployment) ??
        null,
      previousRevision: revisionOf(memory.saved.backToServing ? serving?.replicaSet : before) ?? null,
      actualWeight: scene?.router.share(ofPods) ?? ofPods,
      previewService: preview ? nameOf(preview) : null,
      replicas: memory.saved.replicas.own,
      readyPods: ready.length,
      stoppingPods: scene?.pods.filter(isStopping).map(nameOf) ?? [],
    };
  }

  private find(observed: Observed): Deployment | undefined {
    return observed.Deployment?.find(
      (each) => each.metadata.uid === this.subject.before.metadata.uid && !isDeleted(each),
    );
  }
}
