import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { readManifests } from '../../src/manifests/read.js';
import { decode } from '../../src/manifests/sources.js';
import { cluster, test } from '../cluster/fixtures.js';
import { SEED, seeded } from '../faults/seeded.js';
import { temporaryFolder } from '../support/roles.js';
import { yamlWriter } from '../support/written-yaml.js';

const FILES = Number(process.env.RUNS ?? 500);

/** One call reads the whole folder, and goes on after a file that it refuses. Removing no label changes nothing. */
async function readByKubectl(folder: string) {
  const args = ['label', '--local', '-f', folder, 'none-', '-o', 'json'];
  const call = promisify(execFile)('kubectl', args, { env: cluster.env, maxBuffer: 2 ** 30 });
  const { stdout, stderr } = await call.catch((failure) => failure);
  const objects = stdout.match(/^\{.*?\n\}/gms).map((text) => JSON.parse(text));
  for (const { metadata } of objects) delete metadata.labels;
  return { objects, refused: new Set(stderr.match(/\w+(?=\.yaml)/g)) };
}

test('whatever kubectl reads of the YAML that people and templates write, we read the same', async ({
  expect,
  onTestFinished,
}) => {
  const folder = await temporaryFolder(onTestFinished);
  const write = yamlWriter(seeded('yaml').fraction);
  const files = Array.from({ length: FILES }, (_, at) => ({ name: `f${at}`, bytes: write(`f${at}`) }));
  for (const { name, bytes } of files) await writeFile(join(folder, `${name}.yaml`), bytes);

  const { objects, refused } = await readByKubectl(folder);

  const readable = files.filter(({ name }) => !refused.has(name));
  expect(readable.length).toBeGreaterThan(FILES / 2);
  for (const { name, bytes } of readable) {
    const options = { recursive: false, signal: new AbortController().signal };
    const { manifests, faults } = await readManifests([join(folder, `${name}.yaml`)], options);
    expect({ faults, objects: manifests.map(({ object }) => object) }, `FAULT_SEED=${SEED}\n${decode(bytes)}`).toEqual({
      faults: [],
      objects: objects.filter(({ metadata }) => metadata.name.startsWith(`${name}-`)),
    });
  }
});
