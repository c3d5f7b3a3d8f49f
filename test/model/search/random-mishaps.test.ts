import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Chance } from '../chance.js';
import { RELEASES, SEED, scenarios } from './scenarios.js';
import { expectPromisesKept } from './trial.js';

const RUNS = Number(process.env.RUNS ?? 4);

describe.each(Object.keys(RELEASES))('%s', (app) => {
  test.each(Object.entries(RELEASES[app]))(
    '%s ends and keeps its promises, through random kills, aborts and outages',
    { timeout: 120_000 + 5000 * RUNS },
    async (title, release) => {
      const seed = new Chance(`${SEED} ${app} ${title}`).between(0, 2 ** 30);
      let tested = 0;
      for (const scenario of fc.sample(scenarios(app, release), { seed, numRuns: RUNS })) {
        const { outcome, befallen } = await expectPromisesKept(scenario);
        if (outcome !== 'refused' && befallen.length > 0) tested++;
      }
      expect(tested, 'the releases that began and met a mishap').toBeGreaterThan(RUNS / 5);
    },
  );
});
