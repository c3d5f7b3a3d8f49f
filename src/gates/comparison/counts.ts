/** Requests, and how many of them count against a version: those that failed, or those that were slow. */
export interface Counts {
  requests: number;
  errors: number;
}

export const NONE: Counts = { requests: 0, errors: 0 };

export function rateOf({ errors, requests }: Counts): number {
  return requests > 0 ? errors / requests : 0;
}

export function sumOf(all: Counts[]): Counts {
  return all.reduce((a, b) => ({ requests: a.requests + b.requests, errors: a.errors + b.errors }), NONE);
}

/** Of the rate, if requests fail independently. One error is added, since none in a few requests proves little. */
export function standardErrorOf({ errors, requests }: Counts): number {
  const rate = (errors + 1) / (requests + 2);
  return Math.sqrt((rate * (1 - rate)) / (requests + 2));
}

/** The rate's 95% interval. Where the windows differ by more than chance, as with bursts, it is that much wider. */
export function intervalOf(windows: Counts[]): [low: number, high: number] {
  const all = sumOf(windows);
  const rate = rateOf(all);
  const squares = windows.reduce((sum, { errors, requests }) => sum + (errors - rate * requests) ** 2, 0);
  const between = Math.sqrt((squares * windows.length) / Math.max(1, windows.length - 1)) / Math.max(1, all.requests);
  const reach = 1.96 * Math.max(between, standardErrorOf(all));
  return [Math.max(0, rate - reach), Math.min(1, rate + reach)];
}
