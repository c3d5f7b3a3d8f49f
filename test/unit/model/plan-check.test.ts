import { expect, test } from 'vitest';
import { checkPlan } from '../../../src/model/plan-check.js';
import { commit, pause, replace, shift, stage, verify } from '../../../src/model/steps.js';

test.for([
  [[replace('rolling'), verify(), commit()]],
  [[stage(), verify(), pause(), shift(10), pause(), shift(100), verify(), commit()]],
])('a plan that members can follow is taken: %#', ([plan]) => {
  expect(checkPlan(plan, 'mine')).toBe(plan);
});

test.for([
  ['is not a list of steps', undefined],
  ['0.percent', [shift(12.5), shift(100), verify(), commit()]],
  ['1.holdMs', [shift(100), verify('1m'), commit()]],
  ['must be replace', []],
  ['must be replace', [shift(100), verify()]],
  ['must be replace', [shift(10), replace('rolling'), verify(), commit()]],
  ['must be replace', [shift(100), verify(), commit(), commit()]],
  ['must shift to 100', [stage(), verify(), commit()]],
  ['must shift to 100', [shift(50), verify(), commit()]],
  ['must shift to 100', [shift(50), verify(), shift(100), commit()]],
])('any other is refused with "%s": %#', ([words, plan]) => {
  expect(() => checkPlan(plan, 'mine')).toThrow(words);
});
