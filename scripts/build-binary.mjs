// Makes one executable for this platform, out of the Node.js that runs this script: build-binary.mjs [FOLDER]
import { execFileSync } from 'node:child_process';
import { chmod, copyFile, mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { inject } from 'postject';
import { COMMON } from './bundling.mjs';
import { noticesFor } from './notices.mjs';

const [folder = 'release'] = process.argv.slice(2);
const isMac = process.platform === 'darwin';
const executable = join(folder, `rollout-${process.platform}-${process.arch}`);
const scratch = await mkdtemp(join(tmpdir(), 'rollout-binary-'));
const [main, output, config] = ['rollout.cjs', 'rollout.blob', 'sea.json'].map((name) => join(scratch, name));

try {
  // Node takes one CommonJS script.
  const { metafile } = await build({ ...COMMON, entryPoints: ['src/cli/main.ts'], outfile: main, format: 'cjs' });
  await writeFile(config, JSON.stringify({ main, output, disableExperimentalSEAWarning: true }));
  execFileSync(process.execPath, ['--experimental-sea-config', config], { stdio: 'pipe' });

  await mkdir(folder, { recursive: true });
  await copyFile(process.execPath, executable);
  await chmod(executable, 0o755);
  if (isMac) execFileSync('codesign', ['--remove-signature', executable]);
  await inject(executable, 'NODE_SEA_BLOB', await readFile(output), {
    sentinelFuse: 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2',
    machoSegmentName: 'NODE_SEA',
  });
  if (isMac) execFileSync('codesign', ['--sign', '-', executable]);
  const ofNode = `Node.js ${process.version} (https://github.com/nodejs/node/blob/${process.version}/LICENSE)\n\n`;
  await writeFile(join(folder, 'THIRD-PARTY.txt'), ofNode + (await noticesFor(metafile)));
  console.log(executable);
} finally {
  await rm(scratch, { recursive: true });
}
