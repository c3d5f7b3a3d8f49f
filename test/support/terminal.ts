import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { BIN } from './command.js';

/** A real terminal of 80 by 24, in a tmux server of its own. The program's exit code is its last line. */
export async function openTerminal(program: string[], env: NodeJS.ProcessEnv, cwd?: string) {
  const folder = await mkdtemp(join(tmpdir(), 'rollout-tmux-'));
  const { NO_COLOR: _, ...inherited } = env;
  const options = { env: { ...inherited, LC_ALL: 'C.UTF-8' }, cwd };
  const tmux = async (...args: string[]) =>
    (await promisify(execFile)('tmux', ['-u', '-f', '/dev/null', '-S', join(folder, 'socket'), ...args], options))
      .stdout;
  const script = 'trap : INT; read -r _; "$@"; echo "exit $?"; exec sleep 600';
  await tmux('new-session', '-d', '-x', '80', '-y', '24', 'sh', '-c', script, 'sh', ...program);
  await tmux('pipe-pane', `cat >${join(folder, 'bytes')}`);
  await tmux('send-keys', 'Enter');
  return {
    /** With what has scrolled away, and with its colours if asked. */
    screen: async ({ colours = false } = {}) =>
      (await tmux('capture-pane', '-p', '-S', '-', ...(colours ? ['-e'] : []))).trim(),
    /** All that the program has written. */
    bytes: () => readFile(join(folder, 'bytes'), 'utf8'),
    press: (...keys: string[]) => tmux('send-keys', ...keys),
    async close() {
      await tmux('kill-server');
      await rm(folder, { recursive: true });
    },
  };
}

export const rolloutLine = (line: string, namespace: string) => [
  process.execPath,
  BIN,
  ...line.split(' '),
  '-n',
  namespace,
];
