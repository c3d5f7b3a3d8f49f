import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatSelector, matches, widen } from '../../../src/kube/selectors.js';
import { check } from '../seeded.js';

const where = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });

test.each([
  ['', true, {}],
  ['app=web', true, { matchLabels: { app: 'web' } }],
  ['app=web,tier=', false, { matchLabels: { app: 'web', tier: '' } }],
  ['app in (api,web)', true, where('app', 'In', 'api', 'web')],
  ['app notin (web)', false, where('app', 'NotIn', 'web')],
  ['tier notin (db)', true, where('tier', 'NotIn', 'db')],
  ['app', true, where('app', 'Exists')],
  ['constructor', false, where('constructor', 'Exists')],
  ['!app', false, where('app', 'DoesNotExist')],
])('that "%s" matches app=web is %s', (text, isMatch, selector) => {
  expect(formatSelector(selector)).toBe(text);
  expect(matches(selector, { app: 'web' })).toBe(isMatch);
});

test('a widened selector keeps the keys that all have in common', () => {
  expect(formatSelector(widen([{ matchLabels: { app: 'web', tier: 'front' } }, { matchLabels: { app: 'api' } }]))).toBe(
    'app in (web,api)',
  );
});

test('a widened selector matches all that any of the given ones match', () => {
  const [keys, values] = [fc.constantFrom('a', 'b'), fc.constantFrom('x', 'y')];
  const labels = fc.dictionary(keys, values);
  const requirement = fc.record({
    key: keys,
    operator: fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist'),
    values: fc.uniqueArray(values, { minLength: 1 }),
  });
  const selector = fc.record({ matchLabels: labels, matchExpressions: fc.array(requirement, { maxLength: 2 }) });
  check(
    fc.property(fc.array(selector, { minLength: 1, maxLength: 3 }), labels, (selectors, given) => {
      fc.pre(selectors.some((each) => matches(each, given)));
      return matches(widen(selectors), given);
    }),
  );
});
