import type { DeploymentStrategy } from '../kube/kinds.js';
import type { ReconcileContext } from './reconcile-context.js';
import type { Split } from './reconciler.js';
import type { Amount, Limits, Plan, Step } from './steps.js';

/** How far the real share may be from the weight, in points, before a warning. */
const SHARE_TOLERANCE = 5;

/** Limits as numbers of pods. */
export interface Room {
  surge: number;
  unavailable: number;
}

export function shareOf(split: Split): number {
  return split.new === 0 ? 0 : Math.round((1000 * split.new) / (split.old + split.new)) / 10;
}

export function announceShare(ctx: ReconcileContext, percent: number, split: Split, remedy: string): void {
  const share = `${split.old} old + ${split.new} new pods send ${shareOf(split)}% to the new version`;
  if (Math.abs(shareOf(split) - percent) > SHARE_TOLERANCE) ctx.warn(`${share}, not ${percent}%: ${remedy}`);
  else ctx.tell(share);
}

/**
 * The counts nearest to the weight that keep all replicas, stay within the surge, and leave each side a pod. For 10%
 * of 4 replicas with a surge of 1, the choices are 3 old + 1 new, which is 25%, and 4 + 1, which is 20% and wins.
 */
export function splitFor(percent: number, replicas: number, surge: number): Split {
  const choices: Split[] = [];
  for (let total = Math.max(2, replicas); total <= replicas + Math.min(replicas, Math.max(1, surge)); total++) {
    for (const count of reader((total * percent) / 100, Math.max(1, total - replicas), Math.min(replicas, total - 1))) {
      choices.push({ old: total - count, new: count });
    }
  }
  return nearest(percent, choices);
}

/** The same when the old side must be left alone, as under an autoscaler. 25% beside 6 old pods is 6 × 25 / 75 = 2. */
export function splitBeside(percent: number, old: number, replicas: number): Split {
  const choices = reader((old * percent) / (100 - percent), 1, replicas).map((count) => ({ old, new: count }));
  return nearest(percent, choices);
}

/** The pods on each side at the end of each step, beginning with this many old ones. */
export function splitsAlong(plan: Plan, old: number, after: (step: Step, earlier: Split) => Split): Split[] {
  const splits: Split[] = [];
  for (const step of plan) splits.push(after(step, splits.at(-1) ?? { old, new: 0 }));
  return splits;
}

function reader(ideal: number, least: number, most: number): number[] {
  return [Math.floor(ideal), Math.ceil(ideal)].map((count) => Math.max(least, Math.min(most, count)));
}

/**
 * Choices come with the fewest pods first, and a tie goes to the first. A choice is off by `miss / total` points, as
 * 4 + 1 is off from 10% by |100 − 50| / 5 = 10. Multiplying across, and not dividing, keeps ties exact.
 */
function nearest(percent: number, choices: Split[]): Split {
  const total = (split: Split): number => split.old + split.new;
  const miss = (split: Split): number => Math.abs(100 * split.new - percent * total(split));
  return choices.reduce((best, choice) => (miss(choice) * total(best) < miss(best) * total(choice) ? choice : best));
}

/** The given limits, else the Deployment's own, else Kubernetes' defaults. */
export function limitsOf(own: DeploymentStrategy, limits: Limits = {}): Required<Limits> {
  return {
    maxSurge: limits.maxSurge ?? own.rollingUpdate?.maxSurge ?? '25%',
    maxUnavailable: limits.maxUnavailable ?? own.rollingUpdate?.maxUnavailable ?? '25%',
  };
}

/** An amount as a number of pods, not yet rounded. */
export function scaled(amount: Amount, replicas: number): number {
  return typeof amount === 'number' ? amount : (Number.parseInt(amount, 10) * replicas) / 100;
}

/** Rounds as the Deployment controller does, which also allows one missing pod where nothing else could move. */
export function roomFor({ maxSurge, maxUnavailable }: Required<Limits>, replicas: number): Room {
  const surge = Math.ceil(scaled(maxSurge, replicas));
  const unavailable = Math.floor(scaled(maxUnavailable, replicas));
  return { surge, unavailable: Math.min(replicas, surge === 0 ? Math.max(1, unavailable) : unavailable) };
}

/** A shift with no limits of its own never lacks a pod, and so needs a surge of one at least. */
export function roomForShift(own: DeploymentStrategy, limits: Limits | undefined, replicas: number): Room {
  const room = roomFor(limitsOf(own, limits), replicas);
  return limits ? room : { surge: Math.max(1, room.surge), unavailable: 0 };
}
