export interface Samples {
  name: string;
  values: number[];
}

/** What `rollout` took for one piece of work, a value a run. */
export interface Figure extends Samples {
  unit: 's' | 'ms' | 'MB' | 'requests' | '%';
  beside?: Samples;
  /** At most `times` the median beside it, plus `plus`. A ceiling binds every run, and not only the median. */
  goal?: { times?: number; plus?: number; isCeiling?: boolean };
  note?: string;
}

export function spreadOf(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  const median = (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
  return { median, min: sorted[0], max: sorted[sorted.length - 1], values };
}

export function summarize({ name, unit, values, beside, goal, note }: Figure) {
  const ours = spreadOf(values);
  const theirs = beside && { name: beside.name, ...spreadOf(beside.values) };
  const atMost = (goal?.times ?? 0) * (theirs?.median ?? 0) + (goal?.plus ?? 0);
  return {
    name,
    unit,
    ...ours,
    beside: theirs,
    ratio: theirs?.median ? ours.median / theirs.median : undefined,
    goal: goal && { ...goal, atMost, isMet: (goal.isCeiling ? ours.max : ours.median) <= atMost },
    note,
  };
}

export type Summary = ReturnType<typeof summarize>;
