import { AsyncLocalStorage } from 'node:async_hooks';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { awkward } from './manifests.js';

export const BIN = fileURLToPath(new URL('../../dist/rollout.js', import.meta.url));

/** A command ends before V8's optimiser pays off. Without it and its threads, one takes a fifth less processor time. */
const FRUGALLY = ['--no-opt', '--single-threaded', '--min-semi-space-size=16'];

/** Collects the commands that the current test starts. */
export const startedCommands = new AsyncLocalStorage<ReturnType<typeof startCommand>[]>();

const RELEASES = ['rolling', 'recreate', 'canary', 'blue-green', 'undo', 'restart'];

/** Gives a release that has no message an awkward one, which differs from one command line to the next. */
export function withAwkwardMessage(args: string[]) {
  const [verb, ...rest] = args;
  if (!RELEASES.includes(verb) || rest.some((word) => /^(-m|--message)(=|$)/.test(word))) return args;
  return [verb, '-m', awkward(args), ...rest];
}

/** Starts the built command. `ended` resolves when it has exited, with its JSON if it printed any. */
export function startCommand(args: string[], env: NodeJS.ProcessEnv, input = '', cwd?: string) {
  const child = spawn(process.execPath, [...FRUGALLY, BIN, ...args], { env, cwd });
  // A command that has no use for its input may exit before reading it.
  child.stdin.on('error', () => undefined).end(input);
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  const ended = once(child, 'close').then(([code, signal]) => ({
    code,
    signal,
    ...output,
    json: output.stdout.startsWith('{') ? JSON.parse(output.stdout) : undefined,
  }));

  /** Resolves once the command has said this on stderr, and rejects if it exits first. */
  async function said(pattern: RegExp) {
    let hasEnded = false;
    const over = ended.then(() => {
      hasEnded = true;
    });
    while (!pattern.test(output.stderr)) {
      if (hasEnded) throw new Error(`The command exited without saying ${pattern}:\n${output.stderr}`);
      await Promise.race([once(child.stderr, 'data'), over]);
    }
  }
  const command = { args, child, ended, said, output };
  startedCommands.getStore()?.push(command);
  return command;
}
