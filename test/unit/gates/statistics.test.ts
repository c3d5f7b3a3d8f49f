import { describe, expect, test } from 'vitest';
import { intervalOf } from '../../../src/gates/comparison/counts.js';
import { histogramOf, merged, percentileOf, slowerThan } from '../../../src/gates/comparison/histogram.js';
import { SequentialTest } from '../../../src/gates/comparison/sequential.js';
import { allowedErrors, percentile95, requestsNeeded } from '../../../src/gates/requests/sample-size.js';
import { simulate } from './simulation.js';

const RUNS = Number(process.env.RUNS ?? 200);
const [ERRORS, LATENCY] = [{ judges: ['errors'] }, { judges: ['latency'] }];
const BUCKETS = { hasBuckets: true };

describe('the judge, with bursts, noisy pods and a warm-up', { timeout: 1_800_000 }, () => {
  test.for([{}, BUCKETS, { ...BUCKETS, readsOn: true }, { ...ERRORS, burstWindows: 10, readsOn: true }])(
    'fails at most 1%% of equal versions, and leaves at most 5%% undecided: %j',
    (world) => {
      const { worse, undecided } = simulate(world, RUNS);
      expect(worse).toBeLessThanOrEqual(0.01);
      expect(undecided).toBeLessThanOrEqual(0.05);
    },
  );

  test('catches 30% of errors within two windows', () => {
    expect(simulate({ ...ERRORS, errors: [0.3, 0.005] }, RUNS)).toMatchObject({ worse: 1, p99: 2 });
  });

  test.for([
    { ...ERRORS, errors: [0.05, 0.01] },
    { ...LATENCY, slowness: 2 },
    { ...LATENCY, ...BUCKETS, slowness: 2 },
  ])('catches 99 in 100 of %j', (world) => {
    expect(simulate(world, RUNS).worse).toBeGreaterThanOrEqual(0.99);
  });

  // These are outside what it assumes, and the manual gives their figures.
  test.runIf(process.env.RUNS).for([
    { ...BUCKETS, pods: [1, 1] },
    { ...BUCKETS, pods: [1, 9], burstWindows: 10 },
    { ...LATENCY, ...BUCKETS, spread: 0.1 },
    { ...ERRORS, errors: [0.05, 0.05] },
  ])('passes most equal versions of %j', (world) => {
    expect(simulate(world, RUNS).notWorse).toBeGreaterThan(0.5);
  });
});

describe('the sequential test', () => {
  const failing = (errors: number) => ({ requests: 100, errors });
  const windowOf = (...errors: number[]) => ({
    fresh: new Map(errors.map((each, pod) => [`${pod}`, failing(each)])),
    old: [failing(0), failing(0)],
  });
  const windowsUntilWorse = (window, test = new SequentialTest(0.02)) => {
    let windows = 0;
    for (; test.answer !== 'worse' && windows < 100; windows++) test.add(window);
    return windows;
  };

  test('outlasts a burst in one of two pods, and not a pod that stays broken', () => {
    expect(windowsUntilWorse(windowOf(30, 0))).toBe(11);
  });

  test('catches a version that turns bad after hours, and asks more of a watcher', () => {
    const test = new SequentialTest(0.02);
    for (let window = 0; window < 1000; window++) test.add(windowOf(0, 0));
    expect(windowsUntilWorse(windowOf(30, 30), test)).toBe(4);
    expect(windowsUntilWorse(windowOf(30, 30), new SequentialTest(0.02, true))).toBe(4);
  });

  test('does not blame the new version for what hits both, nor decide without the old', () => {
    expect(windowsUntilWorse({ ...windowOf(30, 30), old: [failing(30)] })).toBe(100);
    expect(windowsUntilWorse({ ...windowOf(100), old: [] })).toBe(100);
  });

  test('gives a wider interval to errors that come in a burst', () => {
    const widthOf = (errors: number[]) => intervalOf(errors.map(failing)).reduce((low, high) => high - low);
    expect(widthOf([50, 0, 0, 0, 0])).toBeGreaterThan(3 * widthOf([10, 10, 10, 10, 10]));
  });
});

test('a histogram gives back the percentiles of its times, within its 5%', () => {
  const seconds = Array.from({ length: 1000 }, (_, index) => (index + 1) / 1000);
  const whole = merged([histogramOf(seconds.slice(0, 300)), histogramOf(seconds.slice(300))]);
  expect(percentileOf(whole, 0.5)).toBeCloseTo(0.5, 2);
  expect(percentileOf(whole, 0.9)).toBeCloseTo(0.9, 2);
  expect(slowerThan(whole, 0.75).errors).toBeCloseTo(250, -1);
});

test.for([
  [0, 1],
  [0, 7],
  [0.01, 3],
  [0.05, 2],
])('with %s allowed and %s pods, the default sample catches 10%% of errors 99 times in 100', ([highest, pods]) => {
  const requests = requestsNeeded(highest, pods);
  expect(requests % pods).toBe(0);
  // The chance of each count of errors, request by request.
  let chances = [1];
  for (let sent = 0; sent < requests; sent++)
    chances = [...chances, 0].map((chance, errors) => 0.9 * chance + 0.1 * (chances[errors - 1] ?? 0));
  const missed = chances.slice(0, allowedErrors(requests, highest) + 1).reduce((sum, chance) => sum + chance);
  expect(missed).toBeLessThanOrEqual(0.01);
});

test('the 95th percentile leaves out the slowest twentieth', () => {
  expect(percentile95(Array.from({ length: 100 }, (_, index) => 100 - index))).toBe(95);
});
