const CONDITION = /^(.*[^\s<>=!])\s*(<=|>=|==|!=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*$/is;

const HOLDS = {
  '<': (value, bound) => value < bound,
  '<=': (value, bound) => value <= bound,
  '>': (value, bound) => value > bound,
  '>=': (value, bound) => value >= bound,
  '==': (value, bound) => value === bound,
  '!=': (value, bound) => value !== bound,
} satisfies Record<string, (value: number, bound: number) => boolean>;

export interface Condition {
  query: string;
  /** Such as `< 0.05`. */
  wanted: string;
  holds(value: number): boolean;
}

/** We compare, and the provider does not: it would answer a broken bound and a lack of data alike, with nothing. */
export function conditionOf(text: string): Condition | undefined {
  const [, query, sign, bound] = CONDITION.exec(text) ?? [];
  if (!query) return undefined;
  const holds = HOLDS[sign as keyof typeof HOLDS];
  return { query: query.trim(), wanted: `${sign} ${bound}`, holds: (value) => holds(value, Number(bound)) };
}
