import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { CommandLine } from './provider.js';

/** Resolves to what the command printed; rejects, with its `stderr`, if it fails. */
export async function run([program, ...args]: CommandLine, env = process.env): Promise<string> {
  const { stdout } = await promisify(execFile)(program, args, { env, maxBuffer: 64 * 1024 * 1024 });
  return stdout.trim();
}

export const succeeds = (command: CommandLine, env = process.env): Promise<boolean> =>
  run(command, env).then(
    () => true,
    () => false,
  );
