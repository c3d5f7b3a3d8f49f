import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { configure } from '../../../../src/cli/configure.js';
import type { Invocation } from '../../../../src/cli/definitions.js';
import { defineProgram } from '../../../../src/cli/program.js';
import { builtIn } from '../../../../src/commands/registry.js';

/** What the command makes of this line and this file. Paths come back relative to the file's folder, as `DIR/…`. */
export async function configured(text: string | Buffer, line = 'rolling') {
  const folder = mkdtempSync(join(tmpdir(), 'config-'));
  try {
    writeFileSync(join(folder, 'rollout.yaml'), text);
    const found = await configuredBy(join(folder, 'rollout.yaml'), line).catch(({ reason, message }) => ({
      reason,
      faults: message.split('\n'),
    }));
    return JSON.parse(JSON.stringify(found).replaceAll(`${folder}/rollout.yaml`, 'FILE').replaceAll(folder, 'DIR'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export async function configuredBy(file: string, line: string) {
  let typed: Invocation;
  const program = defineProgram((parsed) => {
    typed = parsed;
  });
  program.parse([...line.split(' '), '--config', file], { from: 'user' });
  const { invocation, notes } = await configure(typed, program, builtIn.strategies);
  const { config: _, ...flags } = invocation.flags;
  return { values: { ...flags, ...(invocation.words.length > 0 && { target: invocation.words.join(' ') }) }, notes };
}
