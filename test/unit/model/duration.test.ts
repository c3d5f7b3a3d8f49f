import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, LONGEST_DURATION_MS, parseDuration } from '../../../src/model/duration.js';
import { check } from '../seeded.js';

test.each([
  ['90s', 90_000],
  ['5m', 300_000],
  ['1h30m', 5_400_000],
  ['250ms', 250],
  ['1.5', 1500],
  ['0', 0],
])('%s is %i ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each(['', 's', '-5s', '5 s', '1d', '30m1h', '1m30', '1e3'])('"%s" is no duration', (text) => {
  expect(parseDuration(text)).toBeUndefined();
});

test('a printed duration reads back as itself', () => {
  check(fc.property(fc.nat(LONGEST_DURATION_MS), (ms) => parseDuration(formatDuration(ms)) === ms));
});
