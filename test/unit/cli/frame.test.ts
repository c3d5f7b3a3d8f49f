import { expect, test } from 'vitest';
import { frameOf } from '../../../src/cli/output/frame.js';
import { clip } from '../../../src/cli/output/text.js';

const NOW = Date.parse('2026-01-01T00:01:00Z');

function workload(name: string, { state = 'Ready', pods = 2, actualWeight = 50 } = {}) {
  const revision = (isNew, state) => ({
    isNew,
    images: { app: 'shop/web:2' },
    pods: Array(pods).fill({ state, restarts: 0 }),
  });
  return { kind: 'Deployment', name, actualWeight, revisions: [revision(true, state), revision(false, 'Ready')] };
}

function screenOf(workloads, { rows = 22, ...more } = {}) {
  const release = {
    ...{ id: 'a', strategy: 'canary', phase: 'running', startedAt: '2026-01-01T00:00:00Z', step: 1, steps: ['shift'] },
    ...{ gates: [], ...more },
  };
  const frame = frameOf({ release, workloads }, { rows, now: NOW, isFinished: false });
  return frame.map((line) => clip(line, 80).reduce((text, span) => text + span.text, ''));
}

const fifty = Array.from({ length: 50 }, (_, index) =>
  workload(`${'long-name-'.repeat(5)}${index}`, { state: index === 41 ? 'CrashLoopBackOff' : 'Ready' }),
);

test.for([1, 5, 10, 22, 60, 200])('50 workloads, 40 steps and their gates fit 80 columns and %s rows', (rows) => {
  const gates = fifty.map(({ name }, index) => ({
    gate: 'check-http',
    workload: name,
    passed: index < 9 ? 'ok' : null,
  }));
  const screen = screenOf(fifty, { rows, gates, step: 30, steps: Array(40).fill('a step '.repeat(20)) });
  expect(screen.length).toBeLessThanOrEqual(rows);
  expect(Math.max(...screen.map((line) => [...line].length))).toBeLessThanOrEqual(80);
  if (rows < 10) return;
  for (const part of ['▸ 30.', 'CrashLoopBackOff', '9 of 50 workloads have passed'])
    expect(screen.join('\n')).toContain(part);
});

test('workloads that do not fit are counted', () => {
  expect(screenOf(fifty).at(-1)).toBe(' and 32 more, with 64/64 new pods ready');
});

test.for([
  [0, 0],
  [1, 1],
  [99, 29],
  [100, 30],
])('a share of %s%% fills %s cells of 30', ([actualWeight, cells]) => {
  expect(
    screenOf([workload('web', { actualWeight })])
      .join('')
      .split('█').length - 1,
  ).toBe(cells);
});

test('a thousand pods are counted, not drawn', () => {
  expect(screenOf([workload('web', { pods: 1000 })]).at(-1)).toBe('   new  1000 Ready  web:2');
});

test('a run that has gone silent is pointed out', () => {
  const [title] = screenOf([], { holder: 'runner/1', lastHeardFrom: '2026-01-01T00:00:15Z' });
  expect(title).toBe('canary release a  1m  silent for 45s');
});
