import { expect, test } from 'vitest';
import { plain } from './scenarios.js';
import { expectPromisesKept } from './trial.js';

// Faults that the search has found. Where one rests on timing, several seeds try for it.
const SEEDS = [1, 2, 3, 4, 5, 6];

test('a failed update of an app that was already broken is rolled back without waiting for --timeout', async () => {
  const broken = { replicas: 3, own: undefined, past: 'is stuck', tag: 'missing' };
  const { outcome } = await expectPromisesKept(plain('deployment', 'rolling', { maxUnavailable: 1 }, broken));
  expect(outcome).toBe('failed');
});

test("no ReplicaSet keeps a copy of the release's hold, though their watch is late", async () => {
  for (const seed of SEEDS)
    await expectPromisesKept(plain('pair', 'canary', { weight: 50 }, { replicas: 1, lateWatch: 'ReplicaSet', seed }));
});

test('a canary whose weight is lowered does not publish the pods that it stops', async () => {
  const fields = {
    own: { maxSurge: '100%', maxUnavailable: 0 },
    publishesUnready: true,
    atPauses: [12],
    lateWatch: 'Pod',
  };
  for (const seed of SEEDS)
    await expectPromisesKept(plain('deployment', 'canary', { weight: 50 }, { ...fields, seed }));
});
