// Builds the package when npm installs it from a clone or a git URL, or packs it.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const run = (command) => execSync(command, { stdio: ['ignore', 'inherit', 'inherit'] });

// For a global install from a git URL, npm runs this without the tools that it needs.
if (!existsSync('node_modules/esbuild') || !existsSync('node_modules/typescript')) {
  run('npm ci --no-global --include=dev --ignore-scripts --no-audit --no-fund');
}
run('npm run --silent --no-global build');
