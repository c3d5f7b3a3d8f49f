import { expect, test } from 'vitest';
import { startCommand } from '../../support/command.js';

test.each([
  ['rollback web', /unknown command 'rollback'\. `rollout undo`/],
  ['diff -f k8s', /unknown command 'diff'\. Add --dry-run/],
  ['promot', /Did you mean promote/],
])('`rollout %s` is pointed to the right command', async (line, advice) => {
  expect(await startCommand(line.split(' '), {}).ended).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(advice),
  });
});
