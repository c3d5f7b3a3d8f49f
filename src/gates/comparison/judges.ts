import { formatShare } from '../shared-options.js';
import { type Counts, intervalOf, rateOf, sumOf } from './counts.js';
import { type Histogram, merged, percentileOf, slowerThan } from './histogram.js';
import { SequentialTest } from './sequential.js';

/** What one pod has answered in one window. A source may know only one of the two. */
export interface Answers {
  counts?: Counts;
  latency?: Histogram;
}

/** By pod. */
export interface Sides<T> {
  fresh: Map<string, T>;
  old: T[];
  isBaseline?: boolean;
}

/** Judges one thing about the new version. */
export interface Judge {
  subject: 'errors' | 'latency';
  test: SequentialTest;
  /** What a pass has shown. */
  verdict: string;
  add(window: Sides<Answers>): void;
  /** Both sides' figures, with their 95% intervals. */
  evidence(): string[];
}

/** The figures are of this many windows, which at the default length is an hour. */
const MOST_WINDOWS = 360;
/** A request is slow if it takes longer than the margin times this percentile of the old pods. */
const PERCENTILE = 0.9;
/** The test is between as many slow requests as the old pods have above that percentile, and twice as many. */
const MORE_SLOW = 1 - PERCENTILE;
const FEWEST_FOR_PERCENTILE = 20;

export function errorJudge(margin: number, isRepeated?: boolean): Judge {
  const test = new SequentialTest(margin, isRepeated);
  const seen = new Seen(sumOf);
  const describe = (windows: Counts[]): string => {
    const all = sumOf(windows);
    const [low, high] = intervalOf(windows).map(formatShare);
    return `${Math.round(all.errors)} of ${Math.round(all.requests)} requests (${formatShare(rateOf(all))}, ${low} to ${high})`;
  };
  return {
    ...{ subject: 'errors', test, verdict: `not worse, within ${formatShare(margin)}` },
    add(window): void {
      const sides = seen.add(window, ({ counts }) => counts);
      if (sides) test.add(sides);
    },
    evidence: () => [`the new pods fail ${describe(seen.fresh)}`, `the old ${describe(seen.old)}`],
  };
}

export function latencyJudge(margin: number, isRepeated?: boolean): Judge {
  const test = new SequentialTest(MORE_SLOW, isRepeated);
  const seen = new Seen(merged);
  return {
    ...{ subject: 'latency', test, verdict: `not slower, within ${margin} times` },
    add(window): void {
      const sides = seen.add(window, ({ latency }) => latency);
      if (!sides) return;
      const usual = usualOf(sides.old);
      const fresh = new Map([...sides.fresh].map(([pod, latency]) => [pod, slowerThan(latency, margin * usual)]));
      test.add({ ...sides, fresh, old: sides.old.map((latency) => slowerThan(latency, usual)) });
    },
    evidence: () => [`the new pods take ${describeLatency(seen.fresh)}`, `the old ${describeLatency(seen.old)}`],
  };
}

/** That of the middle pod, since one that stalls would raise the percentile of all together. */
function usualOf(pods: Histogram[]): number {
  const known = pods.filter(({ requests }) => requests >= FEWEST_FOR_PERCENTILE);
  const each = (known.length >= 3 ? known : [merged(pods)]).map((latency) => percentileOf(latency, PERCENTILE));
  return each.sort((a, b) => a - b)[Math.floor(each.length / 2)] as number;
}

function describeLatency(windows: Histogram[]): string {
  const all = merged(windows);
  if (all.requests === 0) return 'no request yet';
  const inMs = (share: number): number => Number((1000 * percentileOf(all, share)).toPrecision(3));
  const describe = (share: number): string => {
    const [fewest, most] = intervalOf(windows.map((window) => slowerThan(window, percentileOf(all, share))));
    return `p${100 * share} ${inMs(share)}ms (${inMs(1 - most)} to ${inMs(1 - fewest)})`;
  };
  return `${describe(0.5)} and ${describe(PERCENTILE)} in ${Math.round(all.requests)} requests`;
}

/** Each side's total in each of the last windows. */
class Seen<T extends { requests: number }> {
  fresh: T[] = [];
  old: T[] = [];

  constructor(private readonly total: (pods: T[]) => T) {}

  /** Returns the pods that have answered, or nothing unless both sides have. */
  add({ fresh, old, isBaseline }: Sides<Answers>, part: (answers: Answers) => T | undefined): Sides<T> | undefined {
    const partOf = (answers: Answers): T[] => {
      const found = part(answers);
      return found?.requests ? [found] : [];
    };
    const ofFresh = new Map(
      [...fresh].flatMap(([pod, answers]) => partOf(answers).map((each) => [pod, each] as const)),
    );
    const ofOld = old.flatMap(partOf);
    if (ofFresh.size > 0) this.fresh = [...this.fresh, this.total([...ofFresh.values()])].slice(-MOST_WINDOWS);
    this.old = [...(isBaseline ? [] : this.old), this.total(ofOld)].slice(-MOST_WINDOWS);
    return ofFresh.size > 0 && ofOld.length > 0 ? { fresh: ofFresh, old: ofOld, isBaseline } : undefined;
  }
}
