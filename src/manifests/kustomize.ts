import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const BUILDERS = [
  ['kustomize', 'build'],
  ['kubectl', 'kustomize'],
] as const;

/** What the user's own kustomize, or else their kubectl, makes of a kustomization, and the warnings that it printed. */
export async function buildKustomization(
  directory: string,
  mostBytes: number,
  signal: AbortSignal,
): Promise<{ output: Buffer; warnings: string }> {
  for (const [program, verb] of BUILDERS) {
    try {
      const options = { encoding: 'buffer', maxBuffer: mostBytes, signal } as const;
      const { stdout, stderr } = await promisify(execFile)(program, [verb, '--', directory], options);
      return { output: stdout, warnings: String(stderr).trim() };
    } catch (error) {
      const { code, stdout, stderr } = error as { code?: string | number; stdout?: Buffer; stderr?: Buffer };
      // The caller knows the limit, and refuses what has reached it.
      if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' && stdout?.length) return { output: stdout, warnings: '' };
      if (code !== 'ENOENT')
        throw new Error(`\`${program} ${verb}\` has failed: ${String(stderr ?? '').trim() || code}`);
    }
  }
  throw new Error('-k needs kustomize or kubectl on the PATH, and there is neither. Install one of them.');
}
