import fc from 'fast-check';

/** Every run tries the same cases. `SEED=7 RUNS=5000` searches elsewhere, and further. */
export function check(property, runs = 300) {
  return fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? runs),
    includeErrorInReport: true,
  });
}
