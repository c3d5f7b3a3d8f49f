import type { Counts } from './counts.js';

/** As Prometheus has it: rising bounds in seconds, each with the requests that took no longer. */
export interface Histogram {
  buckets: [bound: number, count: number][];
  requests: number;
}

/** Bounds that are 5% apart, for times that we have taken ourselves. */
const STEP = 1.05;
/** Stands for a share of 0 or 1, in log-odds. */
const STEEPEST = 9;

export function histogramOf(seconds: number[]): Histogram {
  const places = seconds.map((each) => Math.ceil(Math.log(Math.max(each, 1e-6)) / Math.log(STEP)));
  const bounds = [...new Set(places.flatMap((place) => [place - 1, place]))].sort((a, b) => a - b);
  return {
    buckets: bounds.map((bound) => [STEP ** bound, places.filter((place) => place <= bound).length]),
    requests: seconds.length,
  };
}

export function merged(all: Histogram[]): Histogram {
  const bounds = [...new Set(all.flatMap(({ buckets }) => buckets.map(([bound]) => bound)))].sort((a, b) => a - b);
  const upTo = (limit: number): number =>
    all.reduce((sum, { buckets }) => sum + (buckets.findLast(([bound]) => bound <= limit)?.[1] ?? 0), 0);
  return {
    buckets: bounds.map((bound) => [bound, upTo(bound)]),
    requests: all.reduce((sum, { requests }) => sum + requests, 0),
  };
}

/** The requests that took longer, as errors. */
export function slowerThan(histogram: Histogram, seconds: number): Counts {
  const { requests } = histogram;
  const odds = along(curveOf(histogram), Math.log(seconds));
  return { requests, errors: requests > 0 ? requests / (1 + Math.exp(odds)) : 0 };
}

/** In seconds. Beyond the last bound, that bound is all that is known. */
export function percentileOf(histogram: Histogram, share: number): number {
  const turned = curveOf(histogram).map(([time, odds]): Point => [odds, time]);
  return Math.exp(along(turned, logOdds(share)));
}

type Point = [x: number, y: number];

/**
 * The log-odds of being done, by the logarithm of the time. Latencies are close to a straight line there. Prometheus'
 * own straight line, in seconds, would spread a few requests that are just past a bound over the whole next bucket.
 */
function curveOf({ buckets, requests }: Histogram): Point[] {
  const points = buckets.map(([bound, count]): Point => [Math.log(bound), logOdds(count / requests)]);
  return [[(points[0]?.[0] ?? 0) - Math.LN10, -STEEPEST], ...points];
}

function logOdds(share: number): number {
  return share > 0 ? Math.max(-STEEPEST, Math.min(STEEPEST, Math.log(share / Math.max(0, 1 - share)))) : -STEEPEST;
}

function along(points: Point[], x: number): number {
  const at = points.findIndex(([each]) => each > x);
  const [from, to] = at === -1 ? [points.at(-1)] : [points[at - 1], points[at]];
  if (!from || !to) return (from ?? to)?.[1] ?? 0;
  return from[1] + ((to[1] - from[1]) * (x - from[0])) / (to[0] - from[0]);
}
