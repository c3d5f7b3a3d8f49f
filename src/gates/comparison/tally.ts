import type { Series } from '../../metrics/provider.js';
import type { Answers } from './judges.js';

/** The label that says which of the queries a series answers. */
export const COUNTER_LABEL = 'rollout_counts';

/** The names of one side's pods, each with how often its containers have restarted. */
export type Restarts = Map<string, number>;

/** Follows one side's counters from reading to reading. */
export class Tally {
  private readonly highest = new Map<string, { value: number; restarts: number }>();
  private readonly known = new Set<string>();

  /**
   * What each series has risen by. Replicas behind one URL each lag in their own way, so a lower reading is a reset only
   * if the pod has restarted. A pod's first reading is where it starts, and a series that it adds later starts at zero.
   */
  add(reading: Series[], pods: Restarts): Series[] {
    const rises = usable(reading).map(({ labels, value }) => {
      const pod = podOf(labels, pods);
      const restarts = pods.get(pod) ?? [...pods.values()].reduce((sum, each) => sum + each, 0);
      const before = this.highest.get(keyOf(labels)) ?? { value: this.known.has(pod) ? 0 : value, restarts };
      const isReset = value < before.value && restarts > before.restarts;
      this.highest.set(
        keyOf(labels),
        isReset ? { value, restarts } : { ...before, value: Math.max(value, before.value) },
      );
      return { labels, value: isReset ? value : Math.max(0, value - before.value) };
    });
    for (const { labels } of rises) this.known.add(podOf(labels, pods));
    return rises;
  }
}

/** For two readings that are minutes apart, which is more than any replica lags. */
export function risesBetween(first: Series[], second: Series[]): Series[] {
  const before = new Map(usable(first).map(({ labels, value }) => [keyOf(labels), value]));
  return usable(second).map(({ labels, value }) => {
    const rise = value - (before.get(keyOf(labels)) ?? 0);
    return { labels, value: rise >= 0 ? rise : value };
  });
}

export function answersByPod(rises: Series[], pods: Restarts): Map<string, Answers> {
  const sums = new Map<string, { requests: number; errors: number; upTo: Map<number, number> }>();
  for (const { labels, value } of rises) {
    const pod = podOf(labels, pods);
    const sum = sums.get(pod) ?? { requests: 0, errors: 0, upTo: new Map<number, number>() };
    sums.set(pod, sum);
    const [what, bound] = [labels[COUNTER_LABEL], Number(labels.le?.replace(/^\+?Inf$/, 'Infinity'))];
    if (what === 'requests' || what === 'errors') sum[what] += value;
    else if (bound > 0) sum.upTo.set(bound, (sum.upTo.get(bound) ?? 0) + value);
  }
  return new Map(
    [...sums].map(([pod, { requests, errors, upTo }]) => {
      const buckets = [...upTo].filter(([bound]) => Number.isFinite(bound)).sort(([a], [b]) => a - b);
      const latency = { buckets, requests: upTo.get(Number.POSITIVE_INFINITY) ?? 0 };
      return [pod, { counts: { requests: Math.max(requests, errors), errors }, latency }];
    }),
  );
}

/** Whatever the label is called. A query that sums the pods up has none, and its side counts as one pod. */
function podOf(labels: Series['labels'], pods: Restarts): string {
  return Object.values(labels).find((value) => pods.has(value)) ?? '';
}

function usable(reading: Series[]): Series[] {
  return reading.filter(({ value }) => Number.isFinite(value) && value >= 0);
}

function keyOf(labels: Series['labels']): string {
  return JSON.stringify(Object.entries(labels).sort());
}
