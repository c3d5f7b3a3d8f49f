#!/usr/bin/env node
import { runProgram } from './program.js';

// A closed pipe or a lost terminal must not abandon a release half-way.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

// The single executable is CommonJS, which has no `await` at the top level.
void runProgram(process.argv.slice(2)).then(async (code) => {
  // Exit once the output is out: a request that is still being retried must not keep the process alive.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
  process.exit(code);
});
