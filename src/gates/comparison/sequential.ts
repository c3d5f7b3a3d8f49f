import { type Counts, NONE, rateOf, standardErrorOf, sumOf } from './counts.js';

export type Comparison = 'worse' | 'not worse' | 'undecided';

/** Evidence is the logarithm of a likelihood ratio. A fail risks 1 in 200, so errors and latency together risk 1%. */
const TO_FAIL = Math.log(200);
const TO_PASS = Math.log(100);
/** No window counts for more, however many requests it has. So a fail takes two windows, and a pass three. */
const MOST = { towardsFail: Math.log(21), towardsPass: Math.log(5) };
/** Where only some of the new pods are worse, it takes this many times the evidence, to outlast a long burst. */
const FOR_SOME_PODS = 6;
/** A small margin would hardly tell a plainly broken version from an equal one. */
const PLAIN_GAP = 0.1;
/** An old pod that is this many standard errors above the others is in a burst. */
const BURST = 4;

/** One stretch of time. */
export interface Window {
  /** By pod. */
  fresh: Map<string, Counts>;
  old: Counts[];
  /** The old side was measured once, earlier, so its error does not average out over the windows. */
  isBaseline?: boolean;
}

/**
 * Wald's sequential test of "the new rate is the old one" against "it is higher by the margin", made to withstand
 * bursts. Each window is weighed against the old pods of that same window, so what hits both sides cancels out. Its
 * weight is capped, as in Huber's robust test. And the new pods are split into two halves, which must each be worse.
 */
export class SequentialTest {
  private readonly halfOf = new Map<string, number>();
  /** For each half, and then for all new pods: the evidence for each of the gaps. */
  private readonly against = [
    [0, 0],
    [0, 0],
    [0, 0],
  ];
  private inFavour = 0;
  private halves = 1;

  /** A test that is run again and again needs more evidence to fail, or its false alarms would add up. */
  constructor(
    private readonly margin: number,
    private readonly isRepeated = false,
  ) {}

  add({ fresh, old, isBaseline }: Window): void {
    const baseline = withoutBursts(old);
    const slack = isBaseline ? 2 * standardErrorOf(baseline) : 0;
    const halves = [NONE, NONE];
    for (const [pod, counts] of fresh) {
      const half = this.halfOf.get(pod) ?? this.halfOf.size % 2;
      this.halfOf.set(pod, half);
      halves[half] = sumOf([halves[half] ?? NONE, counts]);
    }
    this.halves = Math.max(1, Math.min(2, this.halfOf.size));
    const all = sumOf(halves);
    for (const [at, counts] of [...halves, all].entries()) {
      this.against[at] = [this.margin, Math.max(this.margin, PLAIN_GAP)].map((gap, which) => {
        const evidence = capped(logRatio(counts, baseline, slack + gap, slack), MOST.towardsFail);
        // Hours of good windows must not hide a version that turns bad.
        return Math.max(-TO_FAIL, (this.against[at]?.[which] ?? 0) + evidence);
      });
    }
    this.inFavour += capped(logRatio(all, baseline, 0, this.margin), MOST.towardsPass);
  }

  /** How far it is on the way to each answer, from 0 to 1. */
  get progress(): { fail: number; pass: number } {
    const [first = 0, second = 0, all = 0] = this.against.map((gaps) =>
      Math.log(gaps.reduce((sum, each) => sum + Math.exp(each), 0) / gaps.length),
    );
    const evidence = Math.max(this.halves === 1 ? first : Math.min(first, second), all / FOR_SOME_PODS);
    const within = (share: number): number => Math.max(0, Math.min(1, share));
    return { fail: within(evidence / (TO_FAIL * (this.isRepeated ? 2 : 1))), pass: within(this.inFavour / TO_PASS) };
  }

  get answer(): Comparison {
    const { fail, pass } = this.progress;
    return fail === 1 ? 'worse' : pass === 1 ? 'not worse' : 'undecided';
  }
}

function capped(evidence: number, most: number): number {
  return Math.max(-most, Math.min(most, evidence));
}

/** An old pod's burst would let a worse version pass. Among fewer than three, none can be told from the rest. */
function withoutBursts(pods: Counts[]): Counts {
  const all = sumOf(pods);
  const [worst = NONE, ...others] = pods.toSorted((a, b) => excessOf(b, all) - excessOf(a, all));
  const isInBurst = others.length >= 2 && excessOf(worst, sumOf(others)) > BURST;
  return isInBurst ? withoutBursts(others) : all;
}

/** In standard errors, on the scale on which those are the same at every rate. */
function excessOf(pod: Counts, others: Counts): number {
  const angle = (counts: Counts): number => 2 * Math.asin(Math.sqrt(rateOf(counts)));
  return (angle(pod) - angle(others)) / Math.sqrt(1 / pod.requests + 1 / others.requests) || 0;
}

/** The evidence that the new rate is above the old one by `gap`, and not by `otherGap`. */
function logRatio(fresh: Counts, old: Counts, gap: number, otherGap: number): number {
  if (fresh.requests === 0 || old.requests === 0) return 0;
  return bestLogLikelihood(fresh, old, gap) - bestLogLikelihood(fresh, old, otherGap);
}

/** Among the rates that differ by `gap`. */
function bestLogLikelihood(fresh: Counts, old: Counts, wanted: number): number {
  const gap = Math.min(wanted, 0.999);
  const slope = ({ errors, requests }: Counts, rate: number): number =>
    errors / rate - (requests - errors) / (1 - rate);
  let [low, high] = [0, 1 - gap];
  // It is concave, so its slope says on which side the top is.
  for (let halvings = 0; halvings < 32; halvings++) {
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
