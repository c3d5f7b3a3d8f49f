import { test } from 'vitest';
import { SWEEP, sweep } from './every-write.js';
import { plain } from './scenarios.js';

test.each([
  ['a recreate', 'recreate', {}],
  ['a rolling update of a Deployment that is set to Recreate', 'rolling', {}, { own: undefined }],
  ['a rolling update to a missing image', 'rolling', {}, { tag: 'missing' }],
  ['a drained update with no surge', 'rolling', { drain: '2s', maxSurge: 0, maxUnavailable: 1 }],
  ['a canary', 'canary', { weight: 50 }],
  ['a canary that is aborted at its pause', 'canary', { weight: 50 }, { atPauses: ['abort'] }],
  ['a canary behind a Service that cannot be pinned', 'canary', { weight: 50 }, { services: ['web', 'shared'] }],
  ['a routed canary', 'canary', { steps: '10,60', interval: 0, route: 'web' }],
  ['a blue/green release with no history', 'blue-green', { hold: 0 }, { historyLimit: 0 }],
  [
    "a blue/green release of a stuck app, where pods' labels may not change,",
    'blue-green',
    { hold: 0 },
    { replicas: 1, own: undefined, past: 'is stuck', denies: 'labels' },
  ],
])('%s can be stopped at any write, and then finished or undone', SWEEP, (_, strategy, options, fields = {}) =>
  sweep(plain('deployment', strategy, options, fields)),
);
