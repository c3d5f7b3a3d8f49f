import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { seeded } from '../faults/seeded.js';
import { Sequence } from '../interference/sequence.js';
import { drawShape } from '../interference/shape.js';
import { Shell } from '../interference/shell.js';
import { drawSteps } from '../interference/steps.js';
import { deleteAfter, test } from '../support/app.js';

const SAMPLE = '65';
const SEQUENCE_TIMEOUT_MS = 600_000;
// `npm run test:interference` sets the first.
const { INTERFERENCE_SEEDS, INTERFERENCE_WIDTH = 7 } = process.env;
if (INTERFERENCE_SEEDS) vi.setConfig({ maxConcurrency: Number(INTERFERENCE_WIDTH) });

function seedsIn(ranges: string) {
  return ranges.split(',').flatMap((range) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
    if (!first || Number(last) < Number(first))
      throw new Error('INTERFERENCE_SEEDS takes numbers and ranges, such as 7,20-30');
    return Array.from({ length: last - first + 1 }, (_, index) => Number(first) + index);
  });
}

test.for(seedsIn(INTERFERENCE_SEEDS ?? SAMPLE))(
  'the promises hold while others interfere, with seed %i',
  { timeout: SEQUENCE_TIMEOUT_MS },
  async (seed, { app, expect, onTestFailed, onTestFinished, task }) => {
    const chance = seeded(`interference ${seed}`);
    const drawn = drawShape(chance);
    const shape = { ...drawn, isNamed: seed % 3 === 0 && drawn.installer !== 'helm' };
    const folder = await mkdtemp(join(tmpdir(), `rollout-seed-${seed}-`));
    const shell = new Shell(app.namespace, folder);
    const sequence = new Sequence(app, shell, shape, expect);
    if (shape.policyDenies)
      for (const kind of ['validatingadmissionpolicies', 'validatingadmissionpolicybindings'])
        deleteAfter(onTestFinished, `/apis/admissionregistration.k8s.io/v1/${kind}/${app.namespace}`);

    const report = (verdict: string) => {
      // vitest's own report comes only when all seeds have ended.
      if (INTERFERENCE_SEEDS)
        process.stderr.write(`seed ${seed} (${shell.clock()}; ${sequence.endings.join(', ')}): ${verdict}\n`);
    };
    onTestFailed(async () => {
      const [error] = task.result.errors;
      const story = `${error.message}\n\nINTERFERENCE_SEEDS=${seed} draws ${JSON.stringify(shape)}\n${shell.transcript}`;
      report(`BROKEN: ${error.message.split('\n')[0]}; see ${join(folder, 'failure.txt')}`);
      await writeFile(join(folder, 'failure.txt'), `${story}\n${error.diff ?? ''}`);
      error.message = story;
    });

    await sequence.run(drawSteps(chance, shape));

    report('kept');
    // The files stay after a failure, since its commands name them.
    await rm(folder, { recursive: true });
  },
);
