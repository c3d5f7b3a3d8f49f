import { expect, test } from 'vitest';
import { parseOptions } from '../../../src/model/options.js';
import { settings } from '../../../src/model/settings.js';
import { refusalOf } from '../refusal-of.js';

test('the defaults are the documented ones', () => {
  expect(parseOptions(settings, {})).toMatchObject({
    timeout: 600_000,
    settle: 5000,
    drain: 5000,
    lockDuration: 15_000,
    waitForLock: 0,
    rollback: true,
  });
});

test('values may be text or numbers', () => {
  expect(parseOptions(settings, { timeout: 90, crashLimit: ' 4 ' })).toMatchObject({ timeout: 90_000, crashLimit: 4 });
});

test('every bad value is named by its flag', () => {
  const given = { timeout: '0', settle: 'soon', drain: '169h', crashLimit: '1.5' };
  expect(refusalOf(() => parseOptions(settings, given)).message.split('\n')).toEqual([
    '--timeout "0" is less than 1s.',
    '--settle "soon" is not a duration such as 90s, 5m or 1h30m.',
    '--drain "169h" is longer than the limit of 168h.',
    '--crash-limit "1.5" is not a whole number from 1 to 1000.',
  ]);
});
