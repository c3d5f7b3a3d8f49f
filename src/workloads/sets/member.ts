import { isDeleted, nameOf, titleOf } from '../../kube/objects.js';
import { isReady, isStopping } from '../../kube/pods.js';
import type { Account, Goal, Member, Observed, Progress, ReleaseFacts } from '../../member/member.js';
import { fail, Turn } from '../../member/turn.js';
import { untouched } from '../borrowed.js';
import { removePullCheck } from '../pull-check.js';
import { DELETED } from '../scene.js';
import { fingerprint } from '../template.js';
import { shareOf } from '../weights.js';
import { advance } from './advance.js';
import { type PodSet, replicasOf, type SetKind } from './kind.js';
import { restore } from './restore.js';
import { Scene } from './scene.js';
import type { Saved, SetMemory, Subject } from './state.js';
import { claimsOf } from './stateful-set.js';
import { finish } from './steering.js';

export function initialMemory(kind: SetKind, { before, replicas, strategy }: Subject): Saved {
  const had = replicasOf(before);
  return {
    passed: [],
    replicas: had === undefined ? undefined : { own: replicas ?? had, expected: [had] },
    strategy: { own: strategy ?? kind.strategyOf(before), expected: [kind.strategyOf(before)] },
    template: untouched(fingerprint(before.spec.template)),
  };
}

/** A StatefulSet or DaemonSet in a release. */
export class SetMember implements Member<SetMemory> {
  readonly title: string;
  readonly namespace: string;

  constructor(
    private readonly kind: SetKind,
    private readonly subject: Subject,
    private readonly release: ReleaseFacts,
  ) {
    this.title = titleOf(subject.before);
    this.namespace = subject.before.metadata.namespace;
  }

  next(goal: Goal, observed: Observed, memory: SetMemory, now: number): Progress<SetMemory> {
    const turn = new Turn(now, memory.stopwatches);
    const { writes, notices, stopwatches } = turn;
    const scene = this.sceneOf(observed, memory, turn);
    if (!scene) return { obstacle: goal.kind === 'restore' ? undefined : fail(DELETED), writes, notices, memory };
    noteAddedClaims(scene);
    const obstacle = goal.kind === 'restore' ? (restore(scene) ?? finish(scene, goal.ending)) : advance(scene, goal);
    if (goal.kind === 'restore' || scene.hasPassed('pulled')) removePullCheck(scene);
    const { saved, seen } = scene;
    return { obstacle, writes, notices, wakeAt: turn.wakeAt, memory: { saved, seen, stopwatches } };
  }

  account(observed: Observed, memory: SetMemory): Account {
    const { before, revision, serving } = this.subject;
    const { saved } = memory;
    const scene = this.sceneOf(observed, memory, new Turn(0, {}));
    const ready = scene?.pods.filter(isReady).length ?? 0;
    const fresh = scene?.freshPods.filter(isReady).length ?? 0;
    const summary = {
      ...{ kind: before.kind, name: nameOf(before), namespace: this.namespace },
      revision: scene?.current?.revision ?? null,
      previousRevision: (saved.backToServing ? serving?.revision : revision) ?? null,
      actualWeight: shareOf({ old: ready - fresh, new: fresh }),
      previewService: null,
      replicas: scene?.replicas ?? 0,
      readyPods: ready,
      heldPods: scene?.heldBack(scene.held),
      stoppingPods: scene?.pods.filter(isStopping).map(nameOf) ?? [],
    };
    return {
      workloads: [summary],
      stillBroken: scene ? saved.stillBroken : DELETED,
      wasDisturbed: saved.disturbance !== undefined,
      left: saved.claims?.map((name) => `persistentvolumeclaim/${name}`),
    };
  }

  private sceneOf(observed: Observed, memory: SetMemory, turn: Turn): Scene | undefined {
    const { kind, metadata } = this.subject.before;
    const all: readonly PodSet[] = observed[kind] ?? [];
    const workload = all.find((each) => each.metadata.uid === metadata.uid && !isDeleted(each));
    return workload && new Scene(this.kind, workload, this.subject, this.release, observed, memory, turn);
  }
}

function noteAddedClaims({ workload, subject, saved, slots }: Scene): void {
  if (workload.kind !== 'StatefulSet' || workload.spec.replicas !== subject.replicas) return;
  const added = slots.slice(0, Math.max(0, slots.length - subject.size)).flatMap(({ pods }) => pods);
  saved.claims = [...new Set([...(saved.claims ?? []), ...added.flatMap((pod) => claimsOf(workload, pod))])].sort();
}
