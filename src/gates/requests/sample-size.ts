const CAUGHT_RATE = 0.1;
const MISSED = 0.01;
/** With fewer, the 95th percentile is little more than the slowest request. */
const FEWEST = 100;
const MOST = 5000;

export function allowedErrors(requests: number, highestRate: number): number {
  return Math.floor(requests * highestRate + 1e-9);
}

/**
 * Enough requests to catch, 99 times in 100, an error rate of 10%, or of twice the highest allowed if that is more.
 * A small allowance gets enough of them to allow a few errors. Every pod gets as many.
 */
export function requestsNeeded(highestRate: number, pods: number): number {
  const badRate = Math.max(CAUGHT_RATE, Math.min(2 * highestRate, (1 + highestRate) / 2));
  const least = Math.max(FEWEST, highestRate > 0 ? Math.min(MOST, 5 / highestRate) : 0);
  let requests = Math.ceil(least / pods) * pods;
  while (requests < MOST && chanceOfAtMost(allowedErrors(requests, highestRate), requests, badRate) > MISSED)
    requests += pods;
  return requests;
}

function chanceOfAtMost(errors: number, requests: number, rate: number): number {
  let logTerm = requests * Math.log1p(-rate);
  let sum = 0;
  for (let count = 0; count <= errors; count++) {
    sum += Math.exp(logTerm);
    logTerm += Math.log(((requests - count) / (count + 1)) * (rate / (1 - rate)));
  }
  return sum;
}

export function percentile95(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * 0.95) - 1] ?? 0;
}
