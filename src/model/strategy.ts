import type { z } from 'zod';
import type { Plan } from './steps.js';

/** A way to release: a pure function from options to a plan, and the text of its command. */
export interface Strategy<Options extends z.ZodObject = z.ZodObject> {
  name: string;
  summary: string;
  /** Command lines for `--help`, each with what it does. */
  examples: Record<string, string>;
  options: Options;
  plan(options: z.output<Options>): Plan;
}

export function defineStrategy<Options extends z.ZodObject>(strategy: Strategy<Options>): Strategy<Options> {
  return strategy;
}
