import fc from 'fast-check';
import { expect, test } from 'vitest';
import { limitsOf, roomFor, roomForShift, shareOf, splitBeside, splitFor } from '../../../../src/model/weights.js';
import { check } from '../../seeded.js';

const percents = fc.integer({ min: 1, max: 99 });
const sizes = fc.integer({ min: 1, max: 30 });
const surges = fc.integer({ min: 0, max: 35 });
const upTo = (most) => Array.from({ length: most }, (_, index) => index + 1);
const total = (split) => split.old + split.new;

function nearestOf(splits, percent) {
  const miss = (split) => Math.round(1e9 * Math.abs(split.new / total(split) - percent / 100));
  return splits.toSorted((a, b) => miss(a) - miss(b) || total(a) - total(b) || a.new - b.new)[0];
}

test.each([
  [20, 10, 3, 8, 2],
  [20, 4, 1, 4, 1],
  [1, 10, 3, 10, 1],
  [99, 10, 3, 1, 10],
  [10, 1, 0, 1, 1],
  [50, 3, 0, 2, 2],
])('%i percent of %i replicas with a surge of %i is %i + %i', (percent, replicas, surge, old, fresh) => {
  expect(splitFor(percent, replicas, surge)).toEqual({ old, new: fresh });
});

test('a tie goes to fewer pods', () => {
  expect(splitFor(50, 4, 4)).toEqual({ old: 2, new: 2 });
});

test('the split is the nearest of all that keep the replicas, the surge and a pod on each side', () => {
  check(
    fc.property(percents, sizes, surges, (percent, replicas, surge) => {
      const allowed = upTo(replicas)
        .flatMap((old) => upTo(replicas).map((count) => ({ old, new: count })))
        .filter((split) => total(split) >= replicas && total(split) <= replicas + Math.max(1, surge));
      expect(splitFor(percent, replicas, surge)).toEqual(nearestOf(allowed, percent));
    }),
  );
});

test('a higher weight never gives a lower share', () => {
  check(
    fc.property(sizes, surges, (replicas, surge) => {
      const shares = upTo(99).map((percent) => shareOf(splitFor(percent, replicas, surge)));
      expect(shares).toEqual(shares.toSorted((a, b) => a - b));
    }),
    100,
  );
});

test('beside an autoscaler the old side stays, and the nearest number of pods is added', () => {
  check(
    fc.property(percents, sizes, (percent, replicas) => {
      const allowed = upTo(replicas).map((count) => ({ old: replicas, new: count }));
      expect(splitBeside(percent, replicas, replicas)).toEqual(nearestOf(allowed, percent));
    }),
  );
});

test.each([
  [2, 1, 33.3],
  [0, 3, 100],
  [0, 0, 0],
])('%i old and %i new pods are a share of %d', (old, fresh, share) => {
  expect(shareOf({ old, new: fresh })).toBe(share);
});

test.each([
  ['25%', '25%', 10, 3, 2],
  ['25%', '25%', 1, 1, 0],
  ['0%', '1%', 10, 0, 1],
  ['7%', '29%', 100, 7, 29],
  [2, 9, 4, 2, 4],
  ['25%', '25%', 0, 0, 0],
])(
  'limits of %s and %s on %i replicas round to %i and %i',
  (maxSurge, maxUnavailable, replicas, surge, unavailable) => {
    expect(roomFor({ maxSurge, maxUnavailable }, replicas)).toEqual({ surge, unavailable });
  },
);

test("a limit comes from the flag, else from the Deployment, else from Kubernetes' default", () => {
  const own = { rollingUpdate: { maxSurge: 2, maxUnavailable: 3 } };
  expect(limitsOf(own, { maxSurge: 0 })).toEqual({ maxSurge: 0, maxUnavailable: 3 });
  expect(limitsOf({ type: 'Recreate' })).toEqual({ maxSurge: '25%', maxUnavailable: '25%' });
});

test('a shift lacks pods only if it was given limits', () => {
  const own = { rollingUpdate: { maxSurge: 0, maxUnavailable: 2 } };
  expect(roomForShift(own, undefined, 10)).toEqual({ surge: 1, unavailable: 0 });
  expect(roomForShift(own, {}, 10)).toEqual({ surge: 0, unavailable: 2 });
});
