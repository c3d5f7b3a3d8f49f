import { type Scenario, scenarios } from './scenarios.js';
import { seeded } from './seeded.js';
import type { Bench, Trial } from './trial.js';

/** The trials of one scenario that differ only in the write that they kill at. */
export interface Chain {
  scenario: Scenario;
  applied: boolean;
  ending: 'go on' | 'abort';
}

/** `SWEEP_SCENARIOS=canary,blue-green` narrows the sweep and the sample. */
function chosenScenarios(): Scenario[] {
  const names = process.env.SWEEP_SCENARIOS?.split(',') ?? scenarios.map(({ name }) => name);
  return names.map((name) => {
    const scenario = scenarios.find((each) => each.name === name);
    if (!scenario) throw new Error(`SWEEP_SCENARIOS takes ${scenarios.map((each) => each.name)}, not "${name}"`);
    return scenario;
  });
}

/** `SWEEP_WRITES=12`, `12-20` or `12-` narrows the sweep. */
function chosenWrites() {
  const [, first, dash, last] = /^([1-9]\d*)(-?)(\d*)$/.exec(process.env.SWEEP_WRITES ?? '1-') ?? [];
  if (!first) throw new Error('SWEEP_WRITES takes a number or a range, such as 12, 12-20 or 12-');
  return { first: Number(first), last: Number(dash ? last || Number.POSITIVE_INFINITY : first) };
}

/** The longest come first, so that none runs alone at the end. */
export function allChains(): Chain[] {
  return chosenScenarios()
    .toSorted((a, b) => b.writes - a.writes)
    .flatMap((scenario) =>
      [true, false].flatMap((applied) =>
        (['go on', 'abort'] as const).map((ending) => ({ scenario, applied, ending })),
      ),
    );
}

/** Kills at one write after another, until a run ends unkilled: the number of writes varies a little. */
export async function sweep(bench: Bench, { applied, ending }: Chain) {
  const { first, last } = chosenWrites();
  const failures: Error[] = [];
  let trials = 0;
  for (let nth = first; nth <= last; nth++) {
    // Write N applied leaves what write N + 1 dropped does, so each state meets both ways of going on.
    const followUp = ending === 'abort' ? 'abort' : nth % 2 === 0 ? 'resume' : 'repeat';
    await bench.run({ nth, applied, followUp }).catch(async (error) => {
      // vitest's own report comes only when the whole sweep has ended.
      process.stderr.write(`${error.message.split('\n')[0]}\n`);
      failures.push(error);
      await bench.redeploy();
    });
    if (bench.writes.length < nth) break;
    trials++;
  }
  return { trials, failures };
}

/** Every scenario once, and the chart's on the real cluster. It is the same for the same `FAULT_SEED`. */
export function sample(): { scenario: Scenario; trial: Trial; isOnCluster: boolean }[] {
  const { below, pick } = seeded('kill sweep');
  return chosenScenarios().map((scenario) => {
    const followUp = pick(['resume', 'repeat', 'abort', 'abort'] as const);
    const trial = { nth: 1 + below(scenario.writes), applied: pick([true, false]), followUp };
    return { scenario, trial, isOnCluster: scenario.hooks !== undefined };
  });
}
