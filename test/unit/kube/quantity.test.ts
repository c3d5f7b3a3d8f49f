import { expect, test } from 'vitest';
import { parseQuantity } from '../../../src/kube/quantity.js';

test.each([
  ['100m', 0.1],
  ['2', 2],
  ['1.5Gi', 1.5 * 2 ** 30],
  ['1Ki', 1024],
  ['3k', 3000],
  ['500u', 0.0005],
  ['1e3', 1000],
  ['1E', 1e18],
  [undefined, 0],
])('%s is %d', (quantity, number) => {
  expect(parseQuantity(quantity)).toBeCloseTo(number, 9);
});
