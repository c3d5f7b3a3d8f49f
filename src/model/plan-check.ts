import { z } from 'zod';
import { Refusal } from '../refusal.js';
import { LONGEST_DURATION_MS } from './duration.js';
import type { Plan } from './steps.js';

const MOST_STEPS = 500;

const amount = z.union([z.int().min(0), z.string().regex(/^\d+%$/)]).optional();
const limits = z.object({ maxSurge: amount, maxUnavailable: amount });
const steps = z
  .array(
    z.discriminatedUnion('kind', [
      z.object({ kind: z.literal('stage'), preview: z.boolean() }),
      z.object({ kind: z.literal('shift'), percent: z.int().min(0).max(100), limits: limits.optional() }),
      z.object({ kind: z.literal('replace'), method: z.enum(['rolling', 'recreate']), limits }),
      z.object({ kind: z.literal('verify'), holdMs: z.number().min(0).max(LONGEST_DURATION_MS) }),
      z.object({ kind: z.enum(['pause', 'commit']) }),
    ]),
  )
  .max(MOST_STEPS);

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
