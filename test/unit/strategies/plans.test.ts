import { expect, test } from 'vitest';
import { commit, pause, replace, shift, stage, verify } from '../../../src/model/steps.js';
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
  [
    'canary',
    { steps: '5:10m, 25%:1h,pause,50' },
    [shift(5), verify(600_000), shift(25), verify(3_600_000), pause(), shift(50), verify(30_000), shift(100), verify()],
  ],
  ['canary', { steps: '5,pause,100:0' }, [shift(5), verify(), pause(), shift(100), verify()]],
  ['canary', { steps: '100,pause', interval: '2' }, [shift(100), verify(2000), pause(), shift(100), verify()]],
  ['blue-green', {}, [stage(), verify(), shift(100), verify(30_000)]],
  ['blue-green', { switch: false, hold: '0' }, [stage({ preview: true }), verify(), pause(), shift(100), verify()]],
])('%s with %j plans its steps, and then commits', (name, options, steps) => {
  expect(planOf(name, options)).toEqual([...steps, commit()]);
});

test.each([
  ['canary', {}, 'either --weight or --steps'],
  ['canary', { weight: '20', steps: '10' }, 'either --weight or --steps'],
  ['canary', { weight: '20', interval: '0' }, '--interval goes with --steps'],
  ['canary', { weight: '0', steps: '10' }, 'either --weight or --steps'],
  ['canary', { weight: '5', routeHeader: 'X-Canary: 1' }, '--route-header goes with --route'],
  ['blue-green', { routeHeader: 'X-Canary: 1' }, '--route-header goes with --route'],
  ...['', 'Web', 'ingress/shop/web', 'a/b/c/d', '../web', 'web,'].map((route) => [
    'canary',
    { weight: 5, route },
    'name of an HTTPRoute',
  ]),
  ...['X-Canary', 'X-Canary:', ': 1', 'X Canary: 1', 'X: 1\r\nY: 2', 'X: `) || Host(`a', 'X`: 1', 'X: é'].map(
    (routeHeader) => ['canary', { weight: 5, route: 'web', routeHeader }, 'is not a header'],
  ),
  ['canary', { weight: '101' }, 'from 0 to 100'],
  ['canary', { weight: '0.2' }, 'whole percentage'],
  ['canary', { steps: '30,30' }, 'rising'],
  ['canary', { steps: '10,' }, 'rising'],
  ...['5:', '5:soon', '5:1m:2m', ':1m', '5,pause:1h', '25,pause,5', '5,Pause'].map((steps) => [
    'canary',
    { steps },
    'rising',
  ]),
  ['canary', { steps: 'pause,5' }, 'must begin with a share'],
  ['canary', { steps: '5:169h' }, 'longer than the limit'],
  ['rolling', { maxSurge: '-1' }, '--max-surge "-1"'],
])('%s with %j is refused', (name, options, words) => {
  expect(refusalOf(() => planOf(name, options)).message).toContain(words);
});

test('routes and their header go into the steps that move traffic', () => {
  const via = { routes: ['api', 'web'], header: { name: 'X-Canary', value: 'a: "b" $(c)' } };
  const given = { route: ['web', 'httproute/api', 'web'], routeHeader: 'X-Canary:  a: "b" $(c) ' };
  expect(planOf('canary', { ...given, weight: '0' })).toEqual([
    { ...shift(0), via },
    verify(),
    pause(),
    { ...shift(100), via },
    verify(),
    commit(),
  ]);
  expect(planOf('blue-green', given)[0]).toEqual({ ...stage(), via });
});
