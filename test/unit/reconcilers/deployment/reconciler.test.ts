import fc from 'fast-check';
import { expect, test } from 'vitest';
import { check } from '../../seeded.js';
import { RELEASES, scenarios } from '../model/scenarios.js';
import { simulate } from '../model/simulate.js';

// What a run must keep to is in ../model/promises.ts. A failure prints the run's trace.
const TIMEOUT_MS = 600_000;

const PLAIN = {
  tag: 'good',
  replicas: 3,
  own: { maxSurge: '25%', maxUnavailable: '25%' },
  historyLimit: 10,
  services: ['web'],
  killsAt: [],
  abortDelay: 0,
  seed: 1,
};

function expectNoFault({ faults, trace }) {
  expect(faults, trace.join('\n')).toEqual({});
}

test.each(Object.entries(RELEASES))(
  '%s ends and keeps its promises, through random kills and aborts',
  (_, release) =>
    check(
      fc.asyncProperty(scenarios(release), async (scenario) => {
        const run = await simulate(scenario);
        fc.pre(run !== undefined);
        expectNoFault(run);
      }),
      30,
    ),
  TIMEOUT_MS,
);

test.each([
  ['a canary', { strategy: 'canary', options: { weight: 50 } }],
  [
    'a canary behind a Service that cannot be pinned',
    { strategy: 'canary', options: { weight: 50 }, services: ['web', 'shared'] },
  ],
  ['a routed canary', { strategy: 'canary', options: { steps: '10,60', interval: 0, route: 'web' } }],
  ['a blue/green release with no history', { strategy: 'blue-green', options: { hold: 0 }, historyLimit: 0 }],
  [
    "a blue/green release of a stuck app, where pods' labels may not change,",
    { strategy: 'blue-green', options: { hold: 0 }, replicas: 1, own: undefined, past: 'is stuck', denies: 'labels' },
  ],
  ['a drained update with no surge', { strategy: 'rolling', options: { drain: 2, maxSurge: 0, maxUnavailable: 1 } }],
  ['a rolling update of a Deployment that is set to Recreate', { strategy: 'rolling', options: {}, own: undefined }],
])(
  '%s can be aborted after each of its moves',
  async (_, scenario) => {
    let abortAt = 0;
    for (; ; abortAt++) {
      const run = await simulate({ ...PLAIN, ...scenario, abortAt });
      expectNoFault(run);
      if (run.outcome === 'succeeded') break;
    }
    expect(abortAt).toBeGreaterThan(3);
  },
  TIMEOUT_MS,
);

test('a failed update of an app that was already broken is rolled back without waiting for --timeout', async () => {
  const broken = { own: undefined, past: 'is stuck', tag: 'missing-tag' };
  expectNoFault(await simulate({ ...PLAIN, ...broken, strategy: 'rolling', options: { maxUnavailable: 1 } }));
});
