import { expect, test } from 'vitest';
import { commit, pause, replace, shift, stage, verify } from '../../../src/plan/steps.js';
import { refusalOf } from '../refusal-of.js';
import { planOf } from './plan-of.js';

test.each([
  ['recreate', {}, [replace('recreate'), verify()]],
  ['rolling', {}, [replace('rolling'), verify()]],
  [
    'rolling',
    { maxSurge: '50%', maxUnavailable: '0', drain: '0' },
    [replace('rolling', { maxSurge: '50%', maxUnavailable: 0 }), verify()],
  ],
  ['rolling', { drain: '5s', maxSurge: '2' }, [shift(100, { maxSurge: 2 }), verify()]],
  ['canary', { weight: '20%' }, [shift(20), verify(), pause(), shift(100), verify()]],
  ['canary', { steps: '10, 60' }, [shift(10), verify(30_000), shift(60), verify(30_000), shift(100), verify()]],
  ['canary', { steps: '50,100', interval: '1m' }, [shift(50), verify(60_000), shift(100), verify(60_000)]],
  ['blue-green', {}, [stage(), verify(), shift(100), verify(30_000)]],
  ['blue-green', { switch: false, hold: '0' }, [stage({ preview: true }), verify(), pause(), shift(100), verify()]],
])('%s with %j plans its steps, and then commits', (name, options, steps) => {
  expect(planOf(name, options)).toEqual([...steps, commit()]);
});

test.each([
  ['canary', {}, 'either --weight or --steps'],
  ['canary', { weight: '20', steps: '10' }, 'either --weight or --steps'],
  ['canary', { weight: '20', interval: '0' }, '--interval goes with --steps'],
  ['canary', { weight: '0' }, 'from 1 to 100'],
  ['canary', { weight: '101' }, 'from 1 to 100'],
  ['canary', { weight: '0.2' }, 'whole percentage'],
  ['canary', { steps: '30,30' }, 'rising'],
  ['canary', { steps: '10,' }, 'rising'],
  ['rolling', { maxSurge: '-1' }, '--max-surge "-1"'],
])('%s with %j is refused', (name, options, words) => {
  expect(refusalOf(() => planOf(name, options)).message).toContain(words);
});
