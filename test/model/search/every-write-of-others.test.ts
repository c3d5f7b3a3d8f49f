import { test } from 'vitest';
import { SWEEP, sweep } from './every-write.js';
import { plain } from './scenarios.js';

const HALF = { steps: 50, interval: 0 };

test.each([
  ["a StatefulSet's canary", plain('statefulSet', 'canary', HALF)],
  ["a StatefulSet's recreate", plain('statefulSet', 'recreate', {}, { whenScaled: 'Delete' })],
  ["a DaemonSet's rolling update", plain('daemonSet', 'rolling')],
  ["a pair's canary", plain('pair', 'canary', HALF, { replicas: 1 })],
  ["a pair's blue/green release", plain('pair', 'blue-green', { hold: 0 }, { replicas: 1, isSecondNew: true })],
  ["an application's blue/green release", plain('application', 'blue-green', { hold: 0 }, { replicas: 1 })],
])('%s can be stopped at any write, and then finished or undone', SWEEP, (_, scenario) => sweep(scenario));
