// Installs and builds, then runs the command in its arguments, so that a fresh clone needs no other step.
// It runs before anything is installed, so it imports only Node's own modules.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { constants } from 'node:os';

function runOrExit(command, ...args) {
  const { error, status, signal } = spawnSync(command, args, { stdio: 'inherit' });
  if (error) {
    console.error(`cannot run ${command}: ${error.message}`);
    process.exit(127);
  }
  if (status !== 0) process.exit(status ?? 128 + constants.signals[signal]);
}

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

const command = process.argv.slice(2);
if (command.length === 0) {
  console.error('usage: with-setup.mjs COMMAND [ARGUMENT...]');
  process.exit(2);
}

// npm writes this file last, so an interrupted installation counts as none.
if (modifiedAt('node_modules/.package-lock.json') < modifiedAt('package-lock.json')) {
  runOrExit('npm', 'ci', '--include=dev');
}
runOrExit(process.execPath, 'scripts/build.mjs');
runOrExit(...command);
