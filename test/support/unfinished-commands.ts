import { aroundEach } from 'vitest';
import { startedCommands } from './command.js';

// A test that times out would otherwise leave its commands running, and not say what they were waiting for.
aroundEach(async (runTest, { task }) => {
  const commands = [];
  await startedCommands.run(commands, runTest);
  const [error] = task.result?.errors ?? [];
  for (const { args, child, output } of commands) {
    const wasRunning = child.kill('SIGKILL');
    if (!wasRunning || !error) continue;
    // vitest prints the message, but tells errors apart, and writes them to its JSON, by the stack.
    for (const part of ['message', 'stack'])
      error[part] += `\n\nStill running: rollout ${args.join(' ')}\n${output.stderr}`;
  }
});
