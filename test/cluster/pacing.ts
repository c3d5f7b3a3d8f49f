// Starts tests as fast as the machine can take them. Some tests mostly wait and others fill a core, so no fixed number
// suits all. Too many at once finish no sooner: they hold each other's pods up, and probes and traffic go on meanwhile.
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { aroundEach } from 'vitest';

/** One test of a file always runs. Another starts after a second in which this much of a core was idle. */
const SPARE_CORES = 0.1;
const LONGEST_QUEUE_MS = 3_600_000;

const idleMs = () => cpus().reduce((sum, { times }) => sum + times.idle, 0);
let running = 0;
let queue = Promise.resolve();

async function admit() {
  while (running > 0) {
    const [since, idleBefore] = [performance.now(), idleMs()];
    for (let waited = 0; waited < 1000 && running > 0; waited += 100) await sleep(100);
    if (idleMs() - idleBefore > SPARE_CORES * (performance.now() - since)) break;
  }
  running++;
}

aroundEach(async (runTest) => {
  queue = queue.then(admit);
  await queue;
  await runTest().finally(() => running--);
}, LONGEST_QUEUE_MS);
