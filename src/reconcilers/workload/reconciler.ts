import { klona } from 'klona/json';
import { z } from 'zod';
import { borrowed } from '../../apply/borrowed.js';
import { podHistoriesSchema } from '../../health/pod-history.js';
import type { Address } from '../../kube/kinds.js';
import { titleOf } from '../../kube/objects.js';
import { fail, ReconcileContext } from '../../model/reconcile-context.js';
import {
  type Failure,
  type Goal,
  type Memory,
  type Observed,
  type Obstacle,
  type Progress,
  type Reconciler,
  type ReconcilerType,
  type ReleaseFacts,
  type Report,
  WAVES,
} from '../../model/reconciler.js';
import { opaque } from '../../model/stored.js';
import { DELETED } from './view.js';

/** What the reconciler of any workload that exists keeps in the record. */
export const workloadSavedSchema = z.object({
  /** By fingerprint. */
  template: borrowed(z.string()),
  /** What someone else changed under the release. */
  disturbance: z.string().optional(),
  /** The rollback goes to the revision that served, because the workload's own had not rolled out. */
  backToServing: z.boolean().optional(),
  vetted: podHistoriesSchema.optional(),
  stillBroken: opaque<Failure>().optional(),
});
export type Outcome = Pick<z.infer<typeof workloadSavedSchema>, 'disturbance' | 'stillBroken'>;

/** All that one call of a reconciler goes by. */
export interface Inputs<Spec, M> {
  spec: Spec;
  release: ReleaseFacts;
  observed: Observed;
  memory: M;
  ctx: ReconcileContext;
}

/** The moves of one sort of workload. They read a view of the cluster, which also holds the next call's memory. */
export interface Machine<Spec, M extends Memory<Outcome>, View extends Omit<M, 'stopwatches'>> {
  workloadOf(spec: Spec): Address;
  wave?(goal: Goal, spec: Spec, saved: M['saved']): number;
  /** Nothing once the workload is deleted. */
  viewOf(inputs: Inputs<Spec, M>): View | undefined;
  move(view: View, goal: Goal): Obstacle | undefined;
  /** Undoes what the release did to other objects. It may change `memory.saved`. */
  restoreDeleted?(inputs: Inputs<Spec, M>): Obstacle | undefined;
  report(inputs: Inputs<Spec, M>, view: View | undefined): Report;
}

export function reconcilerOf<Spec, M extends Memory<Outcome>, View extends Omit<M, 'stopwatches'>>(
  machine: Machine<Spec, M, View>,
): ReconcilerType<Spec>['reconciler'] {
  return (spec, release): Reconciler => ({
    title: titleOf(machine.workloadOf(spec)),
    namespace: machine.workloadOf(spec).metadata.namespace,
    wave: (goal, { saved }: M) => machine.wave?.(goal, spec, saved) ?? WAVES.workloads,

    reconcile(goal, observed, earlier: M, now): Progress {
      const ctx = new ReconcileContext(now, earlier.stopwatches);
      const memory = { ...earlier, saved: klona(earlier.saved) };
      const inputs = { spec, release, observed, memory, ctx };
      const view = machine.viewOf(inputs);
      if (view) return ctx.progress(machine.move(view, goal), view.saved, view.seen);
      const obstacle = goal.kind === 'restore' ? machine.restoreDeleted?.(inputs) : fail(DELETED);
      return ctx.progress(obstacle, memory.saved, memory.seen);
    },

    report(observed, memory: M): Report {
      const inputs = { spec, release, observed, memory, ctx: new ReconcileContext(0, {}) };
      const view = machine.viewOf({ ...inputs, memory: { ...memory, saved: klona(memory.saved) } });
      const { stillBroken, disturbance } = memory.saved;
      const outcome = { stillBroken: view ? stillBroken : DELETED, wasDisturbed: disturbance !== undefined };
      return { ...outcome, ...machine.report(inputs, view) };
    },
  });
}
