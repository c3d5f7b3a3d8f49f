import { expect, test } from 'vitest';
import { answersByPod, Tally } from '../../../src/gates/comparison/tally.js';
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

const series = (what, pod, value) => ({ labels: { rollout_counts: what, pod_name: pod }, value });

/** Each reading is given with how often pod `a` has restarted by then. */
function counted(...readings) {
  const tally = new Tally();
  const podsAt = (restarts) =>
    new Map([
      ['a', restarts],
      ['b', 0],
    ]);
  const rises = readings.flatMap(([restarts, ...reading]) => tally.add(reading, podsAt(restarts)));
  return Object.fromEntries([...answersByPod(rises, podsAt(0))].map(([pod, { counts }]) => [pod, counts]));
}

test("counters count from their pod's first reading, through restarts and new series", () => {
  const counts = counted(
    [0, series('requests', 'a', 1000), series('errors', 'a', 50)],
    [1, series('requests', 'a', 1100), series('errors', 'a', 52), series('requests', 'b', 2_000_000)],
    [
      1,
      series('requests', 'a', 7),
      series('errors', 'a', Number.NaN),
      series('requests', 'b', 2_000_010),
      series('errors', 'b', 1),
    ],
  );
  expect(counts).toEqual({ a: { requests: 107, errors: 2 }, b: { requests: 10, errors: 1 } });
});

test('a replica that lags is no reset', () => {
  const readings = [2_000_000, 2_000_100, 2_000_090, 2_000_200, 2_000_190].map((value) => [
    0,
    series('requests', 'a', value),
  ]);
  expect(counted(...readings)).toEqual({ a: { requests: 200, errors: 0 } });
});
