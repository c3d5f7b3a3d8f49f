import type { Verdict } from '../../gates/verdict.js';
import { type Deployment, isDeleted, isObserved, nameOf, titleOf } from '../../kube/objects.js';
import { isReady, isStopping } from '../../kube/pods.js';
import type { Goal, Member, Observed, Obstacle, Progress, Summary } from '../../member/member.js';
import { fail, Turn, waitFor } from '../../member/turn.js';
import { formatDuration } from '../../plan/duration.js';
import type { Step } from '../../plan/steps.js';
import { previewName } from '../../traffic/preview.js';
import { isPreview, selects, unpin } from '../../traffic/services.js';
import { untouched } from './borrowed.js';
import { hasCandidate, shift, stage } from './candidate.js';
import { finish } from './finish.js';
import { handOver } from './hand-over.js';
import { removePullCheck } from './pull-check.js';
import { replace } from './replace.js';
import { restore } from './restore.js';
import { fingerprint, revisionOf, revisionWith } from './revisions.js';
import { CONTROLLER_BEHIND, Scene, switchedServices } from './scene.js';
import { awaitDetachedGone, reapDetached } from './shrinking.js';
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

function advance(scene: Scene, step: Step): Obstacle | undefined {
  if (scene.hasPassed('complete')) return finish(scene, 'succeeded');
  // A member without a candidate sits out the steps that move traffic, and is replaced just before the commit.
  const hasBegun = hasCandidate(scene) || step.kind === 'replace' || scene.saved.method !== undefined;
  const interference = findInterference(scene);
  if (interference || !hasBegun) return interference;
  const verdict = judgeNewPods(scene, step);
  if (verdict.obstacle?.state === 'failed') return verdict.obstacle;

  switch (step.kind) {
    case 'stage':
      return hasCandidate(scene) ? stage(scene, step, verdict) : undefined;
    case 'shift':
      return hasCandidate(scene) ? shift(scene, step, verdict) : undefined;
    case 'replace':
      return hasCandidate(scene) ? undefined : replace(scene, step, verdict);
    case 'verify':
      return verify(scene, step.holdMs, verdict);
    case 'pause':
      return verdict.obstacle ?? awaitDetachedGone(scene) ?? rememberVetted(scene);
    case 'commit':
      return (
        scene.once('complete', () => (hasCandidate(scene) ? handOver(scene, verdict) : verdict.obstacle)) ??
        finish(scene, 'succeeded')
      );
  }
}

function findInterference(scene: Scene): Obstacle | undefined {
  const { saved, deployment, turn } = scene;
  saved.candidateSeen ||= scene.candidate && true;
  if (saved.candidateSeen && !scene.candidate) saved.disturbance ??= 'deleted the ReplicaSet of the new pods';
  if (hasCandidate(scene) && scene.replicas === 0) saved.disturbance ??= 'scaled it to zero';
  if (saved.disturbance) {
    const hint = 'See what else deploys it, such as another pipeline or a GitOps controller, and release again.';
    return fail({ reason: 'ChangedByOthers', message: `someone else ${saved.disturbance} during the release`, hint });
  }
  if (!saved.paused.own) return undefined;
  const { name, namespace } = deployment.metadata;
  const hint = `Run: kubectl rollout resume deployment/${name} -n ${namespace}`;
  turn.warn(`someone else paused it. ${hint}`);
  return waitFor('pods', 'waiting for it to be resumed', { reason: 'Paused', message: 'someone else paused it', hint });
}

function judgeNewPods(scene: Scene, step: Step): Verdict {
  const mustStayReady = step.kind === 'verify' || step.kind === 'commit';
  if (hasCandidate(scene))
    return scene.judge('new', scene.candidate, scene.candidate?.spec.replicas ?? 1, mustStayReady);
  // What the controller made of an earlier template says nothing about ours.
  const isCurrent =
    isObserved(scene.deployment) &&
    (scene.holdsTemplate || scene.saved.template.own === fingerprint(scene.subject.template));
  if (!isCurrent) return { obstacle: CONTROLLER_BEHIND, available: 0, problems: [] };
  return scene.judge('new', scene.fresh, scene.replicas, mustStayReady);
}

function verify(scene: Scene, holdMs: number, verdict: Verdict): Obstacle | undefined {
  const { turn, release } = scene;
  if (scene.replicas === 0) {
    turn.warn('it has no replicas, so nothing was verified');
    return undefined;
  }
  // A pod that is evicted and replaced has to settle too, but does not start the hold over.
  const hasHeld = turn.lasted('hold', holdMs);
  if (verdict.obstacle) return verdict.obstacle;
  const hasSettled = turn.lasted('settle', release.settings.settle);
  const length = formatDuration(Math.max(holdMs, release.settings.settle));
  return hasHeld && hasSettled ? undefined : waitFor('timer', `watching the new pods for ${length}`);
}

function rememberVetted({ saved, seen, candidatePods }: Scene): undefined {
  const vetted = candidatePods.filter(isReady).map(nameOf);
  saved.vetted = Object.fromEntries(vetted.map((name) => [name, seen.histories[name] ?? {}]));
  return undefined;
}
