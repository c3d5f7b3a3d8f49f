import { expect, test } from 'vitest';
import { type Figure, spreadOf, summarize } from '../../bench/figure.js';
import { tableOf } from '../../bench/table.js';

const figure = (fields: Partial<Figure>): Figure => ({ name: 'Work', unit: 's', values: [2, 10, 3], ...fields });
const beside = { name: 'kubectl', values: [2, 2, 1] };

test('a spread is by value, and the median of an even count lies between the middle two', () => {
  expect(spreadOf([10, 9, 100, 2])).toMatchObject({ median: 9.5, min: 2, max: 100 });
});

test.for([
  [{ times: 1.5 }, true],
  [{ times: 1.1 }, false],
  [{ times: 1, plus: 1 }, true],
  [{ plus: 5 }, true],
  [{ plus: 5, isCeiling: true }, false],
] as const)('a median of 3 and a most of 10, beside 2, against the goal %o: %s', ([goal, isMet]) => {
  expect(summarize(figure({ beside, goal })).goal.isMet).toBe(isMet);
});

test('a row gives both spreads, the ratio, and what a missed goal allowed', () => {
  const table = tableOf([summarize(figure({ beside, goal: { times: 1.1 } }))]);

  expect(table.split('\n')[2].replace(/ +/g, ' ')).toBe(
    '| Work | 3.00 s (2.00–10.00) | kubectl: 2.00 s (1.00–2.00) | 1.50 | 1.1× | no: over 2.20 s |',
  );
});
