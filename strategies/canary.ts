import {
  canarySteps,
  commit,
  defineStrategy,
  drain,
  duration,
  flag,
  HEADER_NEEDS_ROUTE,
  pause,
  percent,
  route,
  routed,
  routeHeader,
  shift,
  trustRoute,
  verify,
  via,
  z,
} from '../src/plugin.js';

/** Gives the new version a share of the traffic before it gets all of it. */
export const canary = defineStrategy({
  name: 'canary',
  summary: 'Give the new version a share of the traffic first',
  examples: {
    'canary web --image shop/web:2 --weight 20': 'stops at 20%, until `promote` or `abort`',
    'canary web --weight 50': 'moves the canary under way',
    'canary web --image shop/web:2 --steps 10,30,60 --interval 2m': 'takes each step, then promotes',
    'canary web --image shop/web:2 --steps 5:10m,25:1h,pause,50': 'waits at 25% for `promote`',
    'canary web --image shop/web:2 --weight 1 --route web': 'exactly 1%, by the weights of an HTTPRoute',
  },
  options: z
    .object({
      weight: flag(percent.optional(), { value: 'percent', help: 'stop at this share of the traffic' }),
      steps: flag(canarySteps.optional(), {
        value: 'steps',
        help: 'go through these shares, then promote; each is PERCENT, PERCENT:DURATION or pause',
      }),
      interval: flag(duration.optional(), {
        value: 'duration',
        help: 'how long each of --steps lasts that does not say (default: 30s)',
      }),
      route,
      routeHeader,
      trustRoute,
      drain,
    })
    .refine(({ route, routeHeader }) => route || !routeHeader, HEADER_NEEDS_ROUTE)
    .refine(({ route, trustRoute }) => route || !trustRoute, '--trust-route goes with --route.')
    .refine(({ weight, steps }) => (weight === undefined) !== !steps, 'A canary takes either --weight or --steps.')
    .refine(
      ({ weight, interval }) => weight === undefined || interval === undefined,
      '--interval goes with --steps, not --weight.',
    ),
  plan: ({ weight, steps = [], interval, ...options }) => {
    const shares = steps.flatMap((step, index) => {
      if (step === 'pause') return pause();
      const usualMs = steps[index + 1] === 'pause' ? 0 : 30_000;
      return [shift(step.percent), verify(step.holdMs ?? interval ?? usualMs)];
    });
    const last = steps.at(-1);
    const plan = [
      ...(weight === undefined ? shares : [shift(weight), verify(), pause()]),
      ...(last !== 'pause' && last?.percent === 100 ? [] : [shift(100), verify()]),
      commit(),
    ];
    return routed(plan, via(options));
  },
});
