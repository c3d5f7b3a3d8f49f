import type { LabelSelector, Labels } from './kinds.js';

type Requirement = NonNullable<LabelSelector['matchExpressions']>[number];

function requirementsOf(selector: LabelSelector): Requirement[] {
  const exact = Object.entries(selector.matchLabels ?? {}).map(([key, value]) => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return [...exact, ...(selector.matchExpressions ?? [])];
}

export function matches(selector: LabelSelector, labels: Labels = {}): boolean {
  return requirementsOf(selector).every(({ key, operator, values = [] }) => {
    const present = Object.hasOwn(labels, key);
    if (operator === 'Exists') return present;
    if (operator === 'DoesNotExist') return !present;
    return (present && values.includes(labels[key] ?? '')) === (operator === 'In');
  });
}

/** The selector as the `labelSelector` parameter takes it. */
export function formatSelector(selector: LabelSelector): string {
  return requirementsOf(selector)
    .map(({ key, operator, values = [] }) => {
      if (operator === 'Exists') return key;
      if (operator === 'DoesNotExist') return `!${key}`;
      if (operator === 'In' && values.length === 1) return `${key}=${values[0]}`;
      return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
    })
    .join(',');
}

export function keysOf(selector: LabelSelector): string[] {
  return requirementsOf(selector).map(({ key }) => key);
}

/** One selector that matches all that the given ones match, so that one watch serves many workloads. */
export function widen(selectors: LabelSelector[]): LabelSelector {
  const [first = {}, ...others] = selectors;
  if (others.length === 0) return first;
  const choices = selectors.map((selector) => requirementsOf(selector).filter(({ operator }) => operator === 'In'));
  const matchExpressions = [...new Set(keysOf(first))].flatMap((key) => {
    const values = choices.map((requirements) => requirements.find((each) => each.key === key)?.values);
    return values.every((each) => each !== undefined)
      ? [{ key, operator: 'In', values: [...new Set(values.flat())] }]
      : [];
  });
  return { matchExpressions };
}
