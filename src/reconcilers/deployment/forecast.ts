import type { Split } from '../../model/reconciler.js';
import type { Plan, Step } from '../../model/steps.js';
import { limitsOf, roomFor, roomForShift, splitBeside, splitFor, splitsAlong } from '../../model/weights.js';
import { splitByRouter } from './shift.js';
import type { Spec } from './state.js';

/** The most pods that the plan runs above the replicas. */
export function extraPods({ before, candidate, addOnly, routing }: Spec, plan: Plan): number {
  const { replicas, strategy } = before.spec;
  const extra = (step: Step): number => {
    if (step.kind === 'replace' && !candidate)
      return step.method === 'recreate' ? 0 : roomFor(limitsOf(strategy, step.limits), replicas).surge;
    if (step.kind === 'shift' && candidate)
      return addOnly || routing ? replicas : roomForShift(strategy, step.limits, replicas).surge;
    return step.kind === 'stage' && candidate ? replicas : 0;
  };
  return Math.min(replicas, Math.max(...plan.map(extra)));
}

/** The pods on each side at the end of each step. */
export function forecast(spec: Spec, plan: Plan): Split[] {
  return splitsAlong(plan, spec.before.spec.replicas, (step, earlier) => splitAfter(spec, step, earlier));
}

function splitAfter(spec: Spec, step: Step, earlier: Split): Split {
  const { before, candidate, addOnly, replicas = before.spec.replicas } = spec;
  const { strategy } = before.spec;
  if (step.kind === 'commit' || (step.kind === 'replace' && !candidate)) return { old: 0, new: replicas };
  if (!candidate) return earlier;
  if (step.kind === 'stage') return { old: earlier.old, new: replicas };
  if (step.kind !== 'shift') return earlier;
  if (spec.routing) return { ...splitByRouter(step.percent, replicas), old: earlier.old };
  const { surge } = roomForShift(strategy, step.limits, replicas);
  if (step.percent < 100)
    return addOnly ? splitBeside(step.percent, replicas, replicas) : splitFor(step.percent, replicas, surge);
  if (addOnly || earlier.new >= replicas) return { old: earlier.old, new: replicas };
  return { old: Math.min(earlier.old, Math.max(1, surge)), new: surge > 0 ? replicas : replicas - 1 };
}
