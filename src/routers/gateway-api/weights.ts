/** AWS's load balancers take no more. */
export const MAX_WEIGHT = 999;
/** How far a backend's share may be from the exact one, as a part of that share. */
const TOLERANCE = 0.01;

/**
 * The weights up to `max` that come closest to the shares of these, or these themselves if none come close enough.
 * 1805, 95 and 100 become 361, 19 and 20, which is exact. 1000000 and 7 stay, since 7 would be rounded away.
 */
export function within(max: number, weights: number[]): number[] {
  const heaviest = Math.max(...weights);
  if (heaviest <= max) return weights;
  const exact = sharesOf(weights);
  let best = { weights, error: TOLERANCE };
  for (let top = 1; top <= max; top++) {
    const scaled = weights.map((weight) => Math.round((weight * top) / heaviest));
    const errors = sharesOf(scaled).map((share, place) => (exact[place] ? Math.abs(share / exact[place] - 1) : 0));
    if (Math.max(...errors) < best.error) best = { weights: scaled, error: Math.max(...errors) };
  }
  return best.weights;
}

function sharesOf(weights: number[]): number[] {
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  return weights.map((weight) => weight / total);
}
