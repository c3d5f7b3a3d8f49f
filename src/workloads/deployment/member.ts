import { type Deployment, isDeleted, nameOf, titleOf } from '../../kube/objects.js';
import { isReady, isStopping } from '../../kube/pods.js';
import type { Goal, Member, Observed, Progress, Summary } from '../../member/member.js';
import { fail, Turn } from '../../member/turn.js';
import { previewName } from '../../traffic/preview.js';
import { isPreview, selects, unpin } from '../../traffic/services.js';
import { advance } from './advance.js';
import { untouched } from './borrowed.js';
import { finish } from './finish.js';
import { removePullCheck } from './pull-check.js';
import { restore } from './restore.js';
import { fingerprint, revisionOf, revisionWith } from './revisions.js';
import { Scene, switchedServices } from './scene.js';
import { reapDetached } from './shrinking.js';
import type { DeploymentMemory, ReleaseFacts, Saved, Subject } from './state.js';
import { noteOthersChanges } from './steering.js';
import { shareOf } from './weights.js';

export function initialMemory({ before: { spec } }: Subject): Saved {
  return {
    passed: [],
    replicas: untouched(spec.replicas),
    strategy: untouched(spec.strategy),
    paused: untouched(false),
    template: untouched(fingerprint(spec.template)),
    pins: [''],
  };
}

/** A Deployment in a release. */
export class DeploymentMember implements Member<DeploymentMemory> {
  readonly title: string;

  constructor(
    private readonly subject: Subject,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(subject.before);
  }

  next(goal: Goal, observed: Observed, memory: DeploymentMemory, now: number): Progress<DeploymentMemory> {
    const turn = new Turn(now, memory.stopwatches);
    const { writes, notices, stopwatches } = turn;
    const deployment = this.find(observed);
    if (!deployment) {
      const freeing =
        goal.kind === 'restore'
          ? turn.write('unpinning', switchedServices(this.subject, observed).flatMap(unpin))
          : undefined;
      const obstacle = freeing ?? (goal.kind === 'restore' ? undefined : fail(DELETED));
      return { obstacle, writes, notices, memory };
    }
    const scene = new Scene(this.subject, this.release, deployment, observed, memory, turn);
    noteOthersChanges(scene);
    reapDetached(scene);
    const obstacle = goal.kind === 'restore' ? (restore(scene) ?? finish(scene, goal.ending)) : advance(scene, goal);
    if (goal.kind === 'restore' || scene.hasPassed('pulled')) removePullCheck(scene);
    return {
      obstacle,
      writes,
      notices,
      wakeAt: turn.wakeAt,
      memory: { saved: scene.saved, seen: scene.seen, stopwatches },
    };
  }

  summarize(observed: Observed, memory: DeploymentMemory): Summary {
    const { before, serving } = this.subject;
    const { name, namespace } = before.metadata;
    const deployment = this.find(observed);
    const scene = deployment && new Scene(this.subject, this.release, deployment, observed, memory, new Turn(0, {}));
    const ready = scene?.pods.filter(isReady) ?? [];
    const service = scene?.switched[0];
    const inService = ready.filter((pod) => !service || selects(service, pod.metadata.labels));
    const fresh = scene?.podsOf(scene.fresh).filter((pod) => inService.includes(pod)).length ?? 0;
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
      actualWeight: shareOf({ old: inService.length - fresh, new: fresh }),
      previewService: preview ? nameOf(preview) : null,
      replicas: memory.saved.replicas.own,
      readyPods: ready.length,
      stoppingPods: scene?.pods.filter(isStopping).map(nameOf) ?? [],
      stillBroken: deployment ? memory.saved.stillBroken : DELETED,
    };
  }

  private find(observed: Observed): Deployment | undefined {
    return observed.Deployment?.find(
      (each) => each.metadata.uid === this.subject.before.metadata.uid && !isDeleted(each),
    );
  }
}

const DELETED = { reason: 'WorkloadDeleted', message: 'it was deleted during the release' };
