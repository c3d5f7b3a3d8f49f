import { isDeepStrictEqual } from 'node:util';
import { intend } from '../../apply/borrowed.js';
import type { UpdateStrategy } from '../../kube/kinds.js';
import { HELD_ANNOTATION } from '../../kube/marks.js';
import { annotate, nameOf } from '../../kube/objects.js';
import { CHANGE_CAUSE, fingerprint, type Version } from '../../kube/pod-template.js';
import { isReady } from '../../kube/pods.js';
import { edit, returnFields } from '../../kube/writes.js';
import { waitFor } from '../../model/reconcile-context.js';
import type { Ending, Waiting } from '../../model/reconciler.js';
import { describeEnding, describeHold, releasing } from '../workload/annotations.js';
import { type PodSet, partitionAt, type SetKind } from './kind.js';
import type { View } from './view.js';

export interface DesiredFields {
  strategy?: UpdateStrategy;
  replicas?: number;
  version?: Version;
  /** What becomes of the volume claims of pods that are scaled away. */
  whenScaled?: 'Retain' | 'Delete';
}

/** Sets fields of the workload in one write, and remembers that they are ours to give back. */
export function patchWorkload(view: View, why: string, asked: DesiredFields): Waiting | undefined {
  const { workload, saved, kind } = view;
  const desired = { ...asked, version: asked.version && !view.has(asked.version.template) ? asked.version : undefined };
  const change = (draft: PodSet): void => applyFields(kind, draft, desired);
  saved.hasSteered ||= edit(workload, change).length > 0;
  if (!saved.hasSteered) return undefined;
  recordIntent(view, desired);
  // The controller copies annotations to a revision as it makes it, and the `edit` role could not clean that copy.
  const hasRevision = desired.version ? view.revisionWith(fingerprint(desired.version.template)) : view.current;
  return view.ctx.write(why, edit(workload, change, { [HELD_ANNOTATION]: hasRevision && holdFor(view, desired) }));
}

/** Gives back all that was borrowed, and leaves no trace but the last release's annotation. */
export function finish(view: View, ending: Ending): Waiting | undefined {
  const { workload, saved, spec, ctx } = view;
  const desired: DesiredFields = {
    strategy: saved.strategy.own,
    replicas: saved.replicas?.own,
    whenScaled: saved.retainsClaims ? 'Delete' : undefined,
  };
  recordIntent(view, desired);
  const last = describeEnding(view.release, ending, spec);
  const writes = releasing(workload, last, (draft) => applyFields(view.kind, draft, desired));
  return (
    ctx.write('cleaning up', writes) ??
    view.awaitController() ??
    ctx.write('cleaning up', returnFields(workload, spec.before.metadata.managedFields))
  );
}

/** Under OnDelete the controller leaves the "current" revision behind for good. Under a partition it catches up. */
export function alignRevisions(view: View): Waiting | undefined {
  const { workload, current, slots } = view;
  if (!view.kind.hasOrdinals || view.has(view.spec.template)) return undefined;
  const isRolledOut = slots.every(({ pods: [pod] }) => pod && isReady(pod) && view.revisionOf(pod) === current);
  if (view.spec.avoids?.partition) return undefined;
  const { currentRevision, updateRevision } = workload.status ?? {};
  if (currentRevision === updateRevision || !isRolledOut || view.surplus.length > 0) return undefined;
  const why = 'setting a partition';
  return patchWorkload(view, why, { strategy: partitionAt(slots.length) }) ?? waitFor('controller', why);
}

export function applyFields(
  kind: SetKind,
  draft: PodSet,
  { strategy, replicas, version, whenScaled }: DesiredFields,
): void {
  if (strategy && !isDeepStrictEqual(strategy, kind.strategyOf(draft))) draft.spec.updateStrategy = strategy;
  if (version) {
    draft.spec.template = version.template;
    annotate(draft, { [CHANGE_CAUSE]: version.cause });
  }
  if (replicas !== undefined) draft.spec.replicas = replicas;
  if (whenScaled)
    draft.spec.persistentVolumeClaimRetentionPolicy = {
      ...draft.spec.persistentVolumeClaimRetentionPolicy,
      whenScaled,
    };
}

function holdFor(view: View, desired: DesiredFields): string {
  const { workload, saved, newVersion } = view;
  const served = view.revisionWith(fingerprint(view.served.template));
  // With no history, the earlier revision goes with its last pod.
  const isLasting = served && (workload.spec.revisionHistoryLimit !== 0 || saved.course?.percent !== 100);
  const size = desired.replicas ?? workload.spec.replicas;
  const isStopped = size !== undefined && size <= view.partition;
  return describeHold(view.release.id, workload, {
    replicas: isStopped ? saved.replicas?.own : undefined,
    writesObjects: view.release.writesObjects,
    updateStrategy: view.earlierStrategy,
    retainsClaims: saved.retainsClaims,
    ...(isLasting ? { undo: { from: newVersion, to: nameOf(served) } } : { template: newVersion }),
  });
}

function recordIntent({ workload, saved, kind }: View, desired: DesiredFields): void {
  const replicas = workload.spec.replicas;
  if (saved.replicas && replicas !== undefined) intend(saved.replicas, replicas, desired.replicas ?? replicas);
  if (desired.strategy) intend(saved.strategy, kind.strategyOf(workload), desired.strategy);
  if (desired.whenScaled === 'Retain') saved.retainsClaims = true;
  if (!desired.version) return;
  intend(saved.template, fingerprint(workload.spec.template), fingerprint(desired.version.template));
  if (!saved.stored) saved.templateGeneration = (workload.metadata.generation ?? 0) + 1;
}
