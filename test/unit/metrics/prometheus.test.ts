import { expect, test } from 'vitest';
import { Tally } from '../../../src/gates/comparison/tally.js';
import { conditionOf } from '../../../src/metrics/condition.js';
import { promql } from '../../../src/metrics/prometheus/promql.js';

const { fill, placeholderFault } = promql;

test.for([
  ['up < 1', 'up', 0.5, 1],
  ['sum(a > 5)>=.5', 'sum(a > 5)', 0.5, 0.4],
  ['a{b!="c"} != -1e3', 'a{b!="c"}', 0, -1000],
  ['a\n/ b\n<= 2\n', 'a\n/ b', 2, Number.POSITIVE_INFINITY],
])('%j is a query and a bound', ([text, query, within, beyond]) => {
  const condition = conditionOf(text);
  expect([condition.query, condition.holds(within), condition.holds(beyond)]).toEqual([query, true, false]);
});

test.for(['up', '< 1', 'up < 5%', 'up = 1', 'a < b'])('%j is no condition', (text) => {
  expect(conditionOf(text)).toBeUndefined();
});

test('names stay text in a query, and no pods match no series', () => {
  const query = 'a{n="{{namespace}}",w="{{ workload }}",pod=~"{{new}}"} / a{pod=~"{{old}}"}';
  expect(fill(query, { name: 'a"}$&', namespace: 'shop' }, { new: ['web.b-1', 'x|.*'], old: [] })).toBe(
    String.raw`a{n="shop",w="a\"}$&",pod=~"(?:web[.]b-1|x\\|[.]\\*)"} / a{pod=~"(?:-)"}`,
  );
});

test('a placeholder must be known, and a list of pods must be in a pattern', () => {
  expect(placeholderFault('a{pod=~"{{new}}|{{old}}"}', ['new', 'old'])).toBeUndefined();
  expect(placeholderFault('a{pod="{{new}}"}', ['new'])).toContain('in a pattern');
  expect(placeholderFault('a{pod=~"{{canary}}"}', ['new'])).toContain('none of {{new}}');
});

test('counters count from their first reading, through restarts and new series', () => {
  const series = (what, pod, value) => ({ labels: { rollout_counts: what, pod }, value });
  const tally = new Tally()
    .add([series('requests', 'a', 1000), series('errors', 'a', 50)])
    .add([series('requests', 'a', 1100), series('errors', 'a', 52), series('requests', 'b', 10)])
    .add([series('requests', 'a', 7), series('errors', 'a', Number.NaN), series('errors', 'b', 1)]);
  expect(tally.counts).toEqual({ requests: 117, errors: 3 });
});
