import { parseOptions } from '../../../src/model/options.js';
import { strategies } from '../../../strategies/index.js';

/** The plan for a strategy's options, given as a user would. */
export function planOf(name, given) {
  const strategy = strategies.find((each) => each.name === name);
  return strategy.plan(parseOptions(strategy.options, given));
}
