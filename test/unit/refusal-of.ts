import { Refusal } from '../../src/refusal.js';

/** The refusal that the action ends in. Any other ending fails the test. */
export function refusalOf(action) {
  try {
    action();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
  throw new Error('It was not refused.');
}
