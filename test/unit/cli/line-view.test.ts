import { expect, test, vi } from 'vitest';
import { LineView } from '../../../src/cli/output/line-view.js';

test('a new count of pods gets a line at most every ten seconds', ({ onTestFinished }) => {
  vi.useFakeTimers();
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const view = new LineView();

  for (let ready = 0; ready < 8; ready++) {
    view.hear({ type: 'waiting', workload: 'deployment/web', why: `${ready} of 8 new pods are ready` });
    vi.advanceTimersByTime(4000);
  }

  expect(write.mock.calls.map(([line]) => /(\d) of 8/.exec(line)[1])).toEqual(['0', '3', '6']);
});
