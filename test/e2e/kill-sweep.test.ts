import { afterAll, vi } from 'vitest';
import { allChains, sample, sweep } from '../faults/sweep.js';
import { Bench } from '../faults/trial.js';
import { modelTest, test } from '../support/app.js';

const CHAIN_TIMEOUT_MS = 60 * 60_000;

// `npm run test:faults` sets this.
if (process.env.SWEEP === 'all') {
  vi.setConfig({ maxConcurrency: Number(process.env.SWEEP_WIDTH ?? 6) });
  const counts: Record<string, number> = {};
  let failed = 0;

  for (const chain of allChains()) {
    const { scenario, applied, ending } = chain;
    test(
      `${scenario.name} can ${ending} after a kill at any write, with that write ${applied ? 'applied' : 'dropped'}`,
      async ({ app, proxy, expect, skip }) => {
        const bench = new Bench({ app, proxy, expect }, scenario);
        await bench.deploy();
        const { trials, failures } = await sweep(bench, chain);
        counts[scenario.name] = (counts[scenario.name] ?? 0) + trials;
        failed += failures.length;
        if (failures.length > 0) throw failures;
        skip(trials === 0 && 'SWEEP_WRITES' in process.env, 'it makes fewer writes than SWEEP_WRITES asks for');
        expect(trials, 'the number of runs that were killed').toBeGreaterThan(0);
      },
      CHAIN_TIMEOUT_MS,
    );
  }

  afterAll(() => {
    const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const each = Object.entries(counts).map(([name, count]) => `${name} ${count}`);
    process.stdout.write(`Kill sweep: ${total} trials, ${failed} failed (${each.join(', ')})\n`);
  });
} else {
  for (const { scenario, trial, isOnCluster } of sample()) {
    const { nth, applied, followUp } = trial;
    const run = isOnCluster ? test : modelTest;
    run(
      `${scenario.name} ends right by ${followUp} after a kill at write ${nth}, ${applied ? 'applied' : 'dropped'}`,
      async ({ app, proxy, expect }) => {
        const bench = new Bench({ app, proxy, expect }, scenario);
        await bench.deploy();
        await bench.run(trial);
        // A run that made fewer writes than usual was not killed, and has proved nothing.
        for (let last = nth; bench.writes.length < last; ) {
          last = bench.writes.length;
          await bench.run({ ...trial, nth: last });
        }
      },
    );
  }
}
