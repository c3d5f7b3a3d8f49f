import { expect } from 'vitest';
import { Chance } from '../chance.js';
import { SEED } from './scenarios.js';
import { expectPromisesKept } from './trial.js';

const kill = (followUp, isApplied) => ({ what: 'kill', followUp, isApplied });
const ONWARD = ['resume', 'repeat'].flatMap((followUp) => [kill(followUp, true), kill(followUp, false)]);
const BACK = [kill('abort', true), { what: 'interrupt' }];
const ALL = [...ONWARD, ...BACK, kill('abort', false)];

export const SWEEP = { timeout: 1_800_000 };

/**
 * Stops the release at every seventh write, from one that the seed picks. It is undone after a write to the app, and
 * finished after one to the record or the lock, in a way that the seed picks.
 * `SWEEP=all` tries every way at every write.
 */
export async function sweep(scenario) {
  const chance = new Chance(`${SEED} ${JSON.stringify(scenario)}`);
  const { writes, outcome } = await expectPromisesKept(scenario);
  expect(outcome).not.toBe('refused');
  const offset = chance.oneOf(0, 1, 2, 3, 4, 5, 6);
  for (const [index, write] of writes.entries()) {
    if (process.env.SWEEP !== 'all' && index % 7 !== offset) continue;
    const ways = write.kind === 'Lease' || write.name.startsWith('rollout-') ? ONWARD : BACK;
    for (const mishap of process.env.SWEEP === 'all' ? ALL : [chance.oneOf(...ways)]) {
      // Up to its mishap, a run with the same seed is the same run.
      const { befallen } = await expectPromisesKept({ ...scenario, mishaps: [{ ...mishap, atWrite: index + 1 }] });
      expect(befallen).toHaveLength(1);
    }
  }
}
