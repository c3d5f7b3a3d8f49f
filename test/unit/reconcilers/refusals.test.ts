import { expect, test } from 'vitest';
import { checkOneSideServes } from '../../../src/reconcilers/deployment/prepare.js';

const check = (serving, ready) => () =>
  checkOneSideServes(
    {
      before: { kind: 'Deployment', metadata: { name: 'web' }, spec: { replicas: 10, strategy: {} } },
      serving: { ready: serving },
    },
    ready,
  );

test.for([
  [10, 10],
  [8, 8],
  [8, 11],
  [3, 3],
  [0, 0],
])('a Service may be pinned to %i of %i ready pods', ([serving, ready]) => {
  expect(check(serving, ready)).not.toThrow();
});

test('a pin that would leave half of the ready pods is refused', () => {
  expect(check(5, 10)).toThrow(/only 5 of its 10 ready pods/);
});
