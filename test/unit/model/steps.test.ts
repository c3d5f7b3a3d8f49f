import { expect, test } from 'vitest';
import { commit, handOverPlace, pause, replace, shift, stage, verify } from '../../../src/model/steps.js';

test.for([
  ['in the first hold', [shift(5), verify(1000), shift(100), verify(), commit()], 0, 1],
  ['at the pause after the first step', [shift(5), verify(), pause(), shift(100), verify(), commit()], 0, 2],
  ['before any traffic moves', [stage(), verify(), shift(100), verify(1000), commit()], 0, 1],
  ['at a pause before the first change', [pause(), replace('rolling'), verify(), commit()], 0, 0],
  ['at the next hold, when it goes on', [shift(5), verify(1000), shift(100), verify(1000), commit()], 2, 3],
  ['nowhere if only the commit is left', [replace('rolling'), verify(), commit()], 0, undefined],
  ['nowhere without a verify step', [{ kind: 'apply' }, commit()], 0, undefined],
])('a release is handed over %s', ([, plan, from, place]) => {
  expect(handOverPlace(plan, from)).toBe(place);
});
