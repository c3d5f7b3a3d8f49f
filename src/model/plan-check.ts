import { z } from 'zod';
import { Refusal } from '../refusal.js';
import { type Plan, stepSchema } from './steps.js';

const MOST_STEPS = 500;
const steps = z.array(stepSchema).max(MOST_STEPS);

const SHAPES = /^(replace( verify)+|(stage|shift)( shift| verify| pause)*) commit$/;

/** A plugin may return anything. These are the plans that every reconciler can follow, forwards and backwards. */
export function checkPlan(plan: Plan, strategy: string): Plan {
  const fault = faultIn(plan);
  if (fault) throw new Refusal('InvalidPlugin', `The plan of strategy "${strategy}" ${fault}.`);
  return plan;
}

function faultIn(plan: Plan): string | undefined {
  const [issue] = steps.safeParse(plan).error?.issues ?? [];
  if (issue) return `is not a list of steps: ${[issue.path.join('.'), issue.message].filter(Boolean).join(': ')}`;
  if (!SHAPES.test(plan.map(({ kind }) => kind).join(' ')))
    return 'must be replace, verify, commit; or stage or shift, then any of shift, verify and pause, then commit';
  if (plan[0]?.kind === 'replace') return undefined;
  const last = plan.findLastIndex(({ kind }) => kind === 'shift');
  const [shift, ...rest] = plan.slice(last);
  const endsRight = shift?.kind === 'shift' && shift.percent === 100 && rest.some(({ kind }) => kind === 'verify');
  return endsRight ? undefined : 'must shift to 100 and verify before it commits';
}
