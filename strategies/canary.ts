import {
  commit,
  defineStrategy,
  drain,
  duration,
  flag,
  pause,
  percent,
  risingPercents,
  shift,
  verify,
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
  },
  options: z
    .object({
      weight: flag(percent.optional(), { value: 'percent', help: 'stop at this share of the traffic' }),
      steps: flag(risingPercents.optional(), { value: 'percents', help: 'go through these shares, then promote' }),
      interval: flag(duration.optional(), { value: 'duration', help: 'how long each of --steps lasts (default: 30s)' }),
      drain,
    })
    .refine(({ weight, steps }) => !weight !== !steps, 'A canary takes either --weight or --steps.')
    .refine(({ weight, interval }) => !weight || interval === undefined, '--interval goes with --steps, not --weight.'),
  plan: ({ weight, steps = [], interval = 30_000 }) => [
    ...(weight ? [shift(weight), verify(), pause()] : steps.flatMap((share) => [shift(share), verify(interval)])),
    ...(steps.includes(100) ? [] : [shift(100), verify()]),
    commit(),
  ],
});
