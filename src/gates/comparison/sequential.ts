/** The requests that one version has answered, and how many of them failed. */
export interface Counts {
  requests: number;
  errors: number;
}

export type Comparison = 'worse' | 'not worse' | 'undecided';

/** The chance of each wrong answer is at most this, however often the test is read. */
const RISK = 0.01;
/** Error rates are expected to be small. The prior affects how soon the test ends, and never whether it is valid. */
const PRIOR = { errors: 0.5, successes: 10 };

/**
 * Tests two hypotheses: that the new error rate is no higher than the old one, and that it is higher by the margin or
 * more. The evidence against each is the likelihood of the counts under a prior on both rates, divided by their
 * highest likelihood under the hypothesis. If that is true, the ratio stays below a martingale that starts at 1, so by
 * Ville's inequality it ever reaches 1 / RISK with a chance of RISK at most.
 */
export function compareRates(fresh: Counts, old: Counts, margin: number): Comparison {
  if (fresh.requests === 0 || old.requests === 0) return 'undecided';
  const difference = rateOf(fresh) - rateOf(old);
  const mixture = logMixture(fresh) + logMixture(old);
  const rejects = (gap: number): boolean => mixture - bestLogLikelihood(fresh, old, gap) >= -Math.log(RISK);
  if (difference > 0 && rejects(0)) return 'worse';
  return difference < margin && rejects(margin) ? 'not worse' : 'undecided';
}

export function rateOf({ errors, requests }: Counts): number {
  return requests > 0 ? errors / requests : 0;
}

export function plus(a: Counts, b: Counts): Counts {
  return { requests: a.requests + b.requests, errors: a.errors + b.errors };
}

/** Among the rates that differ by `gap`, which is where the hypothesis comes nearest to counts that lie outside it. */
function bestLogLikelihood(fresh: Counts, old: Counts, gap: number): number {
  const slope = ({ errors, requests }: Counts, rate: number): number =>
    errors / rate - (requests - errors) / (1 - rate);
  let [low, high] = [0, 1 - gap];
  // It is concave, so its slope says on which side the top is.
  for (let halvings = 0; halvings < 48; halvings++) {
    const middle = (low + high) / 2;
    if (slope(old, middle) + slope(fresh, middle + gap) > 0) low = middle;
    else high = middle;
  }
  const rate = (low + high) / 2;
  return logLikelihood(old, rate) + logLikelihood(fresh, rate + gap);
}

function logLikelihood({ errors, requests }: Counts, rate: number): number {
  return errors * Math.log(rate) + (requests - errors) * Math.log1p(-rate);
}

function logMixture({ errors, requests }: Counts): number {
  return logBeta(PRIOR.errors + errors, PRIOR.successes + requests - errors) - logBeta(PRIOR.errors, PRIOR.successes);
}

function logBeta(a: number, b: number): number {
  return logGamma(a) + logGamma(b) - logGamma(a + b);
}

/** Stirling's series, which is good to nine places from 7 on. */
function logGamma(x: number): number {
  if (x < 7) return logGamma(x + 1) - Math.log(x);
  const series = 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5);
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + series;
}
