import type { Series } from '../../metrics/provider.js';
import type { Counts } from './sequential.js';

/** The label that says which of the two counters a series is. */
export const COUNTER_LABEL = 'rollout_counts';

/** Adds up what counters have risen by since their first reading. */
export class Tally {
  readonly seen = { requests: false, errors: false };
  private readonly last = new Map<string, number>();
  private readonly sums: Counts = { requests: 0, errors: 0 };
  private hasBegun = false;

  get counts(): Counts {
    const [requests, errors] = [Math.round(this.sums.requests), Math.round(this.sums.errors)];
    return { requests: Math.max(requests, errors), errors };
  }

  add(reading: Series[]): this {
    for (const { labels, value } of reading.filter(({ value }) => Number.isFinite(value) && value >= 0)) {
      const key = JSON.stringify(Object.entries(labels).sort());
      const what = labels[COUNTER_LABEL] as keyof Counts;
      // A series appears with its first count, and starts again from zero when its process does.
      const before = this.last.get(key) ?? (this.hasBegun ? 0 : value);
      this.sums[what] += value >= before ? value - before : value;
      this.last.set(key, value);
      this.seen[what] = true;
    }
    this.hasBegun = true;
    return this;
  }
}
