import { expect, test } from 'vitest';
import { exitCodeOf } from '../../../src/cli/exit-codes.js';

test.each([
  [{ outcome: 'succeeded' }, undefined, 0],
  [{ outcome: 'unchanged' }, undefined, 0],
  [{ outcome: 'paused' }, undefined, 0],
  [{ outcome: 'aborted', restored: true }, undefined, 0],
  [{ outcome: 'failed', restored: true }, undefined, 1],
  [{ outcome: 'aborted', reason: 'AbortedByOthers', restored: true }, undefined, 1],
  [{ outcome: 'aborted', reason: 'Expired', restored: true }, undefined, 1],
  [{ outcome: 'failed', reason: 'Unhealthy' }, undefined, 1],
  [{ outcome: 'unchanged', reason: 'Interrupted' }, 'SIGTERM', 143],
  [{ outcome: 'refused' }, undefined, 2],
  [{ outcome: 'failed', restored: false }, undefined, 3],
  [{ outcome: 'refused', reason: 'Locked' }, undefined, 4],
  [{ outcome: 'aborted', restored: true }, 'SIGINT', 130],
  [{ outcome: 'failed', restored: false }, 'SIGTERM', 143],
  [{ outcome: 'succeeded' }, 'SIGTERM', 0],
])('%j with the signal %s exits %i', (result, signal, code) => {
  expect(exitCodeOf(result, signal)).toBe(code);
});
