import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { BIN } from '../test/support/command.js';

const REPORT_USAGE = fileURLToPath(new URL('report-usage.cjs', import.meta.url));

export interface Terms {
  /** Any other exit code ends the benchmark: a run that went wrong has no time worth reporting. */
  code?: number;
  input?: string;
  onProgress?: (text: string) => void;
}

/** From start to exit. */
export async function time([program, ...args]: string[], env, { code = 0, input, onProgress }: Terms = {}) {
  const startedAt = performance.now();
  const child = spawn(program, args, { env, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] });
  child.stdin.end(input);
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (more) => {
    stderr += more;
    onProgress?.(stderr);
  });
  const [stdout, usage, [exitCode]] = await Promise.all([
    text(child.stdout),
    text(child.stdio[3]),
    once(child, 'exit'),
  ]);
  const seconds = (performance.now() - startedAt) / 1000;
  if (exitCode !== code) throw new Error(`${program} ${args.join(' ')} exited with ${exitCode}:\n${stderr}`);
  return { seconds, stdout, usage };
}

export async function measureRollout(args: string[], env, terms?: Terms) {
  // A process's peak size starts at that of the one that forked it, so a small shell does the forking.
  const command = ['sh', '-c', '"$@"; exit', 'sh', process.execPath, '--require', REPORT_USAGE, BIN, ...args];
  const { seconds, stdout, usage } = await time(command, env, terms);
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(usage);
  return {
    seconds,
    megabytes: (maxRSS * 1024) / 1e6,
    cpuSeconds: (userCPUTime + systemCPUTime) / 1e6,
    result: JSON.parse(stdout),
  };
}

/** Runs every contestant once a round, so that what else the machine does falls on all alike. */
export async function inTurn(rounds: number, contestants: Record<string, () => Promise<unknown>>) {
  const results = Object.fromEntries(Object.keys(contestants).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, run] of Object.entries(contestants)) results[name].push(await run());
  }
  return results;
}

export const pick = (runs: object[], key: string): number[] => runs.map((run) => run[key]);
