import { amount, commit, defineStrategy, duration, flag, replace, shift, verify, z } from '../src/plugin.js';

/** Replaces the pods a few at a time. */
export const rolling = defineStrategy({
  name: 'rolling',
  summary: 'Replace the pods a few at a time',
  examples: {
    'rolling web --image shop/web:2': "within the Deployment's own limits",
    'rolling web --image shop/web:2 --max-surge 3 --max-unavailable 0': 'other limits, this time only',
    'rolling web --image shop/web:2 --drain 5s': 'drops no request, even without a preStop hook',
  },
  options: z.object({
    maxSurge: flag(amount.optional(), {
      value: 'n|%',
      help: "pods allowed above the replicas (default: the Deployment's own)",
    }),
    maxUnavailable: flag(amount.optional(), {
      value: 'n|%',
      help: "pods allowed to be missing (default: the Deployment's own)",
    }),
    drain: flag(duration.optional(), {
      value: 'duration',
      help: 'take each pod out of its Services this long before it stops (default: off)',
    }),
  }),
  // The Deployment's controller cannot drain, so a drained update moves the pods as a canary does.
  plan: ({ drain, ...limits }) => [drain ? shift(100, limits) : replace('rolling', limits), verify(), commit()],
});
