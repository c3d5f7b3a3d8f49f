import { expect, test } from 'vitest';
import { statusOf } from '../../../src/health/object-status.js';

const custom = (status) => ({ apiVersion: 'example.com/v1', kind: 'Service', metadata: { generation: 2 }, status });
const having = (...texts) =>
  texts
    .map((text) => text.split('='))
    .map(([type, status, seen]) => ({ type, status, observedGeneration: seen && +seen }));

test.for([
  [undefined, 'ready', true],
  [{ phase: 'Whatever', conditions: 'not a list' }, 'ready', true],
  [{ observedGeneration: 'a1b2c3', conditions: [null] }, 'ready', true],
  [{ observedGeneration: 2 }, 'ready', false],
  [{ observedGeneration: 1, conditions: having('Ready=True') }, 'pending'],
  [{ conditions: having('Ready=True=1') }, 'pending'],
  [{ conditions: having('Ready=True=2') }, 'ready', false],
  [{ conditions: having('Ready=True') }, 'ready', true],
  [{ conditions: having('Ready=Unknown') }, 'pending'],
  [{ conditions: having('Ready=True', 'Reconciling=True') }, 'pending'],
  [{ conditions: having('Reconciling=False', 'Stalled=False') }, 'ready', true],
  [{ observedGeneration: 2, conditions: having('Ready=False', 'Stalled=True') }, 'stalled', false],
  [{ observedGeneration: 1, conditions: having('Stalled=True') }, 'pending'],
  [{ conditions: having('Stalled=True') }, 'stalled', true],
])('a custom object with the status %j is %s', ([status, state, mayBeStale]) => {
  const found = statusOf(custom(status), []);
  expect([found.state, found.mayBeStale]).toEqual([state, mayBeStale]);
});

test.for([
  [undefined, 'pending'],
  [{ conditions: having('Degraded=True', 'Ready=True') }, 'pending'],
  [{ conditions: having('Degraded=False', 'Ready=False') }, 'ready'],
  [{ conditions: having('Degraded=False', 'Stalled=True') }, 'stalled'],
])('waiting for Degraded=False, %j is %s', ([status, state]) => {
  expect(statusOf(custom(status), [], { type: 'degraded', status: 'false' }).state).toBe(state);
});

test.for([
  ['Bound', [], 'ready'],
  ['Lost', [], 'stalled'],
  ['Pending', [], 'pending'],
  ['Pending', ['WaitForFirstConsumer'], 'ready'],
  ['Pending', ['WaitForFirstConsumer', 'ProvisioningFailed'], 'pending'],
])('a claim that is %s after the events %j is %s', ([phase, reasons, state]) => {
  const claim = { kind: 'PersistentVolumeClaim', metadata: {}, status: { phase } };
  expect(
    statusOf(
      claim,
      reasons.map((reason) => ({ reason })),
    ).state,
  ).toBe(state);
});
