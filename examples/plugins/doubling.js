import { commit, defineStrategy, drain, duration, flag, percent, shift, verify, z } from 'kube-rollout';

/** A canary whose share doubles at each step. */
export default defineStrategy({
  name: 'doubling',
  summary: "Double the new version's share until it has all of the traffic",
  examples: { 'doubling web --image shop/web:2 --from 5': '5%, 10%, 20%, 40%, 80%, and then all' },
  options: z.object({
    from: flag(percent.refine((share) => share > 0, 'never doubles').prefault(10), {
      value: 'percent',
      help: 'the first share (default: 10)',
    }),
    every: flag(duration.prefault('1m'), { value: 'duration', help: 'how long each share lasts (default: 1m)' }),
    drain,
  }),
  plan({ from, every }) {
    const steps = [];
    for (let share = from; share < 100; share *= 2) steps.push(shift(share), verify(every));
    return [...steps, shift(100), verify(), commit()];
  },
});
