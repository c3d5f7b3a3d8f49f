// Writes one file of declarations. It has those of zod and client-node in it, so the package needs neither.
import { execSync } from 'node:child_process';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { build } from 'rolldown';
import { dts } from 'rolldown-plugin-dts';

// Inside the project, where their imports can be resolved.
const SEPARATE = 'dist/declarations';

await mkdir(SEPARATE, { recursive: true });
execSync(`tsc --noEmit false --declaration --emitDeclarationOnly --rootDir . --outDir ${SEPARATE}`, {
  stdio: 'inherit',
});
const { output } = await build({
  input: { index: `${SEPARATE}/src/index.d.ts` },
  platform: 'node',
  plugins: [dts({ dtsInput: true, emitDtsOnly: true, tsconfig: false })],
  checks: { pluginTimings: false },
  write: false,
});
await rm(SEPARATE, { recursive: true });
const { code } = output.find(({ fileName }) => fileName === 'index.d.ts');
// zod has such comments for the line that follows, and the bundler joins the two.
const checked = code.replace(/\/\*\* @ts-ignore .*?\*\//g, '\n$&\n');
await writeFile('dist/index.d.ts', `/// <reference types="node" />\n${checked}`);
