import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { quietly } from '../kube/errors.js';

const GRACE_MS = 2000;
const KEPT_CHARACTERS = 65_536;
const LINES = 20;

/**
 * The command comes in by the environment, which `ps` does not show. Beside it waits a process that kills the whole
 * group when descriptor 3 closes, which it also does when we are killed.
 */
const WRAPPER = `(trap '' TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 &
exec 3<&- 2>&1 /bin/sh -c 'eval "unset ROLLOUT_COMMAND; $ROLLOUT_COMMAND"'`;

export interface Ending {
  /** An exit code, or the name of a signal. */
  code: number | string;
  isTimedOut: boolean;
  /** The last lines of its output. */
  lines: string[];
}

/** Runs a command in a process group of its own, of which nothing is left when this returns. */
export async function runShell(
  command: string,
  variables: Record<string, string>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Ending> {
  signal.throwIfAborted();
  const child = spawn('/bin/sh', ['-c', WRAPPER], {
    env: { ...process.env, ...variables, ROLLOUT_COMMAND: command },
    stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
    detached: true,
  });
  await once(child, 'spawn');
  let output = '';
  child.stdout?.setEncoding('utf8').on('data', (text) => {
    output = (output + text).slice(-KEPT_CHARACTERS);
  });
  const [exited, closed] = [once(child, 'exit'), once(child, 'close')];
  // It fails if the command has killed its own group.
  const killGroup = (name: NodeJS.Signals): unknown => quietly(() => process.kill(-(child.pid as number), name));
  const over = new AbortController();
  const after = (ms: number, cut = over.signal): Promise<unknown> => sleep(ms, null, { signal: cut }).catch(() => null);

  const isTimedOut = !(await Promise.race([exited, after(timeoutMs, AbortSignal.any([signal, over.signal]))]));
  if (isTimedOut) {
    killGroup('SIGTERM');
    await Promise.race([exited, after(GRACE_MS)]);
  }
  killGroup('SIGKILL');
  // A process that has left the group may hold the output open.
  await Promise.race([closed, after(GRACE_MS)]);
  over.abort();
  for (const stream of child.stdio) stream?.destroy();
  signal.throwIfAborted();
  const lines = output.trimEnd().split('\n').slice(-LINES);
  return { code: child.exitCode ?? child.signalCode ?? 'SIGKILL', isTimedOut, lines: output.trim() ? lines : [] };
}
