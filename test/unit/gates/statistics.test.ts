import { describe, expect, test } from 'vitest';
import { type Comparison, compareRates } from '../../../src/gates/comparison/sequential.js';
import { allowedErrors, percentile95, requestsNeeded } from '../../../src/gates/requests/sample-size.js';
import { seeded } from '../../faults/seeded.js';

const MARGIN = 0.02;
const RUNS = Number(process.env.RUNS ?? 400);

/** Lehmer's generator, since a hash for each of millions of draws is slow. */
function randomOf(name: string) {
  const modulus = 2 ** 31 - 1;
  let state = 1 + seeded(name).below(modulus - 1);
  return () => {
    state = (state * 48271) % modulus;
    return state / modulus;
  };
}

/** Reads the test after every 20 requests a side, as the gate does, until it gives one of these answers. */
function simulate(rates: { fresh: number; old: number }, endsAt: Comparison[], { most = 5000, ratio = 1 } = {}) {
  const random = randomOf(JSON.stringify(rates));
  const runs = Array.from({ length: RUNS }, () => {
    const counts = { fresh: { requests: 0, errors: 0 }, old: { requests: 0, errors: 0 } };
    while (counts.fresh.requests < most) {
      for (const [side, batch] of [
        ['fresh', 20],
        ['old', 20 * ratio],
      ] as const) {
        counts[side].requests += batch;
        for (let sent = 0; sent < batch; sent++) if (random() < rates[side]) counts[side].errors++;
      }
      const answer = compareRates(counts.fresh, counts.old, MARGIN);
      if (endsAt.includes(answer)) return { answer, requests: counts.fresh.requests };
    }
    return { answer: 'undecided', requests: most };
  });
  const share = (answer: Comparison) => runs.filter((run) => run.answer === answer).length / RUNS;
  const median = runs.map(({ requests }) => requests).sort((a, b) => a - b)[Math.floor(RUNS / 2)];
  const figures = { worse: share('worse'), notWorse: share('not worse'), median };
  if (process.env.RUNS) process.stdout.write(`${JSON.stringify({ ...rates, ratio, endsAt, ...figures })}\n`);
  return figures;
}

describe('the sequential test', { timeout: 600_000 }, () => {
  test.for([0.001, 0.01, 0.05, 0.3])('raises at most 1%% false alarms at equal rates of %s, read on and on', (rate) => {
    expect(simulate({ fresh: rate, old: rate }, ['worse']).worse).toBeLessThanOrEqual(0.01);
  });

  test('and no more when the old pods have nine times the traffic', () => {
    expect(simulate({ fresh: 0.01, old: 0.01 }, ['worse'], { most: 2000, ratio: 9 }).worse).toBeLessThanOrEqual(0.01);
  });

  test('catches a rise from 1% to 5% in a median of at most 600 requests a side', () => {
    const { worse, median } = simulate({ fresh: 0.05, old: 0.01 }, ['worse', 'not worse']);
    expect(median).toBeLessThanOrEqual(600);
    expect(worse).toBeGreaterThanOrEqual(0.99);
  });

  test('passes at most 1% of the versions that are worse by the margin', () => {
    expect(simulate({ fresh: 0.03, old: 0.01 }, ['not worse']).notWorse).toBeLessThanOrEqual(0.01);
  });

  test.for([0, 0.01])('passes equal versions at a rate of %s', (rate) => {
    expect(simulate({ fresh: rate, old: rate }, ['worse', 'not worse']).notWorse).toBeGreaterThanOrEqual(0.98);
  });

  test('decides nothing while one side has no requests', () => {
    const [none, broken] = [
      { requests: 0, errors: 0 },
      { requests: 1000, errors: 1000 },
    ];
    expect([compareRates(none, broken, MARGIN), compareRates(broken, none, MARGIN)]).toEqual([
      'undecided',
      'undecided',
    ]);
  });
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
