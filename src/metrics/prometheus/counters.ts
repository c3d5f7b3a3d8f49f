import type { Counts } from '../../gates/comparison/sequential.js';
import type { Series } from './provider.js';

const TAG = 'rollout_counts';

/** One query for both counters, so that no scrape comes between them. */
export function countersQuery(requests: string, errors: string): string {
  const tagged = (query: string, tag: keyof Counts): string =>
    `label_replace((${query}\n), "${TAG}", "${tag}", "", "")`;
  return `${tagged(requests, 'requests')} or ${tagged(errors, 'errors')}`;
}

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
      const what = labels[TAG] as keyof Counts;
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
