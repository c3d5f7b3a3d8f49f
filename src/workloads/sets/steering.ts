import { isDeepStrictEqual } from 'node:util';
import { FIELD_MANAGER, HELD_ANNOTATION, LAST_RELEASE_ANNOTATION } from '../../kube/marks.js';
import { annotate, nameOf } from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { edit, returnFields } from '../../kube/writes.js';
import type { Ending, Waiting } from '../../member/member.js';
import { waitFor } from '../../member/turn.js';
import { describeEnding, describeHold } from '../annotations.js';
import { intend, observe } from '../borrowed.js';
import { CHANGE_CAUSE, fingerprint } from '../template.js';
import { type PodSet, replicasOf, type SetKind, type UpdateStrategy } from './kind.js';
import type { Scene } from './scene.js';
import type { Version } from './state.js';
import { partitionAt } from './stateful-set.js';

export interface Wish {
  strategy?: UpdateStrategy;
  replicas?: number;
  version?: Version;
  /** What becomes of the volume claims of pods that are scaled away. */
  whenScaled?: 'Retain' | 'Delete';
}

/** Sets fields of the workload in one write, and remembers that they are ours to give back. */
export function steer(scene: Scene, why: string, asked: Wish): Waiting | undefined {
  const { workload, saved, kind } = scene;
  const wish = { ...asked, version: asked.version && !scene.has(asked.version.template) ? asked.version : undefined };
  saved.hasSteered ||= edit(workload, (draft) => grant(kind, draft, wish)).length > 0;
  if (!saved.hasSteered) return undefined;
  recordIntent(scene, wish);
  // The controller copies annotations to a revision as it makes it, and the `edit` role could not clean that copy.
  const hasRevision = wish.version ? scene.revisionWith(fingerprint(wish.version.template)) : scene.current;
  const writes = edit(workload, (draft) => {
    grant(kind, draft, wish);
    annotate(draft, { [HELD_ANNOTATION]: hasRevision && holdFor(scene, wish) });
  });
  return scene.turn.write(why, writes);
}

/** Gives back all that was borrowed, and leaves no trace but the last release's annotation. */
export function finish(scene: Scene, ending: Ending): Waiting | undefined {
  const { workload, saved, subject, turn } = scene;
  const wish: Wish = {
    strategy: saved.strategy.own,
    replicas: saved.replicas?.own,
    whenScaled: saved.retainsClaims ? 'Delete' : undefined,
  };
  recordIntent(scene, wish);
  const last = describeEnding(scene.release, ending, subject);
  const letGo = edit(workload, (draft) => {
    grant(scene.kind, draft, wish);
    annotate(draft, { [HELD_ANNOTATION]: undefined, [LAST_RELEASE_ANNOTATION]: last });
  });
  return (
    turn.write('cleaning up', letGo) ??
    scene.awaitController() ??
    turn.write('cleaning up', returnFields(workload, subject.before.metadata.managedFields))
  );
}

/** Under OnDelete the controller leaves the "current" revision behind for good. Under a partition it catches up. */
export function alignRevisions(scene: Scene): Waiting | undefined {
  const { workload, current, slots } = scene;
  if (workload.kind !== 'StatefulSet' || scene.has(scene.subject.template)) return undefined;
  const isRolledOut = slots.every(({ pods: [pod] }) => pod && isReady(pod) && scene.revisionOf(pod) === current);
  if (scene.subject.avoids?.partition) return undefined;
  const { currentRevision, updateRevision } = workload.status ?? {};
  if (currentRevision === updateRevision || !isRolledOut || scene.surplus.length > 0) return undefined;
  const why = 'setting a partition';
  return steer(scene, why, { strategy: partitionAt(slots.length) }) ?? waitFor('controller', why);
}

export function grant(kind: SetKind, draft: PodSet, { strategy, replicas, version, whenScaled }: Wish): void {
  if (strategy && !isDeepStrictEqual(strategy, kind.strategyOf(draft))) draft.spec.updateStrategy = strategy;
  if (version) {
    draft.spec.template = version.template;
    annotate(draft, { [CHANGE_CAUSE]: version.cause });
  }
  if (draft.kind !== 'StatefulSet') return;
  draft.spec.replicas = replicas ?? draft.spec.replicas;
  if (whenScaled)
    draft.spec.persistentVolumeClaimRetentionPolicy = {
      ...draft.spec.persistentVolumeClaimRetentionPolicy,
      whenScaled,
    };
}

function holdFor(scene: Scene, wish: Wish): string {
  const { workload, saved, freshVersion } = scene;
  const served = scene.revisionWith(fingerprint(scene.served.template));
  // With no history, the earlier revision goes with its last pod.
  const isLasting = served && (workload.spec.revisionHistoryLimit !== 0 || saved.course?.percent !== 100);
  const size = wish.replicas ?? replicasOf(workload);
  const isStopped = size !== undefined && size <= scene.partition;
  return describeHold(scene.release.id, workload, {
    replicas: isStopped ? saved.replicas?.own : undefined,
    writesObjects: scene.release.writesObjects,
    updateStrategy: scene.earlierStrategy,
    retainsClaims: saved.retainsClaims,
    ...(isLasting ? { undo: { from: freshVersion, to: nameOf(served) } } : { template: freshVersion }),
  });
}

function recordIntent({ workload, saved, kind }: Scene, wish: Wish): void {
  const replicas = replicasOf(workload);
  if (saved.replicas && replicas !== undefined) intend(saved.replicas, replicas, wish.replicas ?? replicas);
  if (wish.strategy) intend(saved.strategy, kind.strategyOf(workload), wish.strategy);
  if (wish.whenScaled === 'Retain') saved.retainsClaims = true;
  if (!wish.version) return;
  intend(saved.template, fingerprint(workload.spec.template), fingerprint(wish.version.template));
  if (!saved.stored) saved.templateGeneration = (workload.metadata.generation ?? 0) + 1;
}

/** Tells our own writes from everyone else's. Theirs are kept; those that a release cannot live with are noted. */
export function noteOthersChanges({ workload, saved, subject, kind, turn }: Scene): void {
  const template = fingerprint(workload.spec.template);
  const isFirstWrite =
    !saved.stored &&
    workload.metadata.generation === saved.templateGeneration &&
    saved.template.expected[1] === fingerprint(subject.template) &&
    ownsTemplate(workload);
  if (isFirstWrite) {
    saved.stored = template;
    saved.template.expected = [template];
  }
  if (observe(saved.template, template)) saved.disturbance ??= 'changed its pod template';
  observe(saved.strategy, kind.strategyOf(workload));
  const replicas = replicasOf(workload);
  if (saved.replicas && replicas !== undefined && observe(saved.replicas, replicas))
    turn.tell(`it was scaled to ${replicas} meanwhile, and keeps that size`);
}

function ownsTemplate({ metadata: { managedFields = [] } }: PodSet): boolean {
  return managedFields.some(
    ({ manager, fieldsV1 }) => manager === FIELD_MANAGER && JSON.stringify(fieldsV1).includes('"f:template"'),
  );
}
