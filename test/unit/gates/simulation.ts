// Two versions under traffic, as the judges see them: a window at a time, by pod.
import { histogramOf } from '../../../src/gates/comparison/histogram.js';
import { errorJudge, latencyJudge } from '../../../src/gates/comparison/judges.js';
import { seeded } from '../../faults/seeded.js';

const PROMETHEUS_BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

export const USUAL = {
  pods: [2, 8],
  /** Five minutes of ten requests a second a pod. */
  windows: 30,
  requests: 100,
  errors: [0.005, 0.005],
  slowness: 1,
  /** The share of a pod's windows in which 30% of its requests fail, and that in which it is five times as slow. */
  bursts: 0.01,
  burstWindows: 1,
  /** The standard deviations of logarithms: of a request's time, of a pod's speed, and of its error rate. */
  spread: 0.5,
  podSpeeds: 0.1,
  podErrors: 0.3,
  /** New pods begin three times as slow, and the first three windows are not counted. */
  isColdFor: 3,
  hasBuckets: false,
  judges: ['errors', 'latency'],
  /** It reads on after a pass, as it does through a hold. */
  readsOn: false,
  isRepeated: false,
};

/** Lehmer's generator, since a hash for each of millions of draws is slow. */
function randomOf(name: string) {
  const modulus = 2 ** 31 - 1;
  let state = 1 + seeded(name).below(modulus - 1);
  return () => {
    state = (state * 48271) % modulus;
    return state / modulus;
  };
}

function release(world: typeof USUAL, random: () => number) {
  const noise = (deviation: number) =>
    Math.exp(deviation * Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random()));
  const burstsOfPod = () => {
    let left = random() < world.bursts ? Math.ceil(random() * world.burstWindows) + 1 : 0;
    return () => {
      left = left > 1 ? left - 1 : random() < world.bursts / world.burstWindows ? world.burstWindows : 0;
      return left > 0;
    };
  };
  // The buckets fall differently for each app.
  const median = 0.02 * 10 ** random();
  const [fresh, old] = [0, 1].map((side) =>
    Array.from({ length: world.pods[side] }, () => {
      const rate = world.errors[side] * (world.errors[side] < 0.1 ? noise(world.podErrors) : 1);
      const speed = median * noise(world.podSpeeds) * (side === 0 ? world.slowness : 1);
      const [isFailing, isStalling] = [burstsOfPod(), burstsOfPod()];
      return (window: number) => {
        const chance = isFailing() ? Math.max(rate, 0.3) : rate;
        const time = speed * (isStalling() ? 5 : 1) * (side === 0 ? 1 + 2 * Math.exp(-window) : 1);
        const draws = Array.from({ length: world.requests });
        const counts = { requests: world.requests, errors: draws.filter(() => random() < chance).length };
        if (!world.judges.includes('latency') || window < world.isColdFor) return { counts };
        const seconds = draws.map(() => time * noise(world.spread));
        const buckets = PROMETHEUS_BOUNDS.map((bound) => [bound, seconds.filter((each) => each <= bound).length]);
        return { counts, latency: world.hasBuckets ? { buckets, requests: world.requests } : histogramOf(seconds) };
      };
    }),
  );
  const judges = [errorJudge(0.02, world.isRepeated), latencyJudge(1.25, world.isRepeated)].filter(({ subject }) =>
    world.judges.includes(subject),
  );
  const passed = new Set();
  for (let window = 0; window < world.windows; window++) {
    const sides = {
      fresh: new Map(fresh.map((pod, at) => [`${at}`, pod(window)])),
      old: old.map((pod) => pod(window)),
    };
    for (const judge of judges) {
      judge.add(sides);
      if (judge.test.answer === 'worse') return { answer: 'worse', windows: window + 1 };
      if (judge.test.answer === 'not worse') passed.add(judge);
    }
    if (passed.size === judges.length && !world.readsOn) return { answer: 'not worse', windows: window + 1 };
  }
  return { answer: passed.size === judges.length ? 'not worse' : 'undecided', windows: world.windows };
}

/** The share of each answer among seeded releases, and the windows that they took. */
export function simulate(differences: Partial<typeof USUAL>, runs: number) {
  const random = randomOf(JSON.stringify(differences));
  const all = Array.from({ length: runs }, () => release({ ...USUAL, ...differences }, random));
  const share = (answer: string) => all.filter((run) => run.answer === answer).length / runs;
  const windows = all.map((run) => run.windows).sort((a, b) => a - b);
  const figures = {
    ...{ worse: share('worse'), notWorse: share('not worse'), undecided: share('undecided') },
    ...{ median: windows[Math.floor(runs / 2)], p99: windows[Math.floor(runs * 0.99)] },
  };
  if (process.env.RUNS) process.stdout.write(`${JSON.stringify(differences)} ${JSON.stringify(figures)}\n`);
  return figures;
}
