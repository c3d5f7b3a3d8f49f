import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { configured, configuredBy } from './configuring.js';
import { BAD_FILES, SUBTLY_BAD_FILES } from './files.js';

const SAMPLE = readFileSync(new URL('../../../fixtures/config-1/rollout.yaml', import.meta.url), 'utf8');

test.each([
  ...BAD_FILES,
  ...SUBTLY_BAD_FILES,
  ['settle: 1\nsettle: 2', /^FILE:2: the key "settle" is given twice$/],
  ['settle: 1\n---\nhold: 2', /^FILE:2: the file takes one document/],
  ['canary:\n\tweight: 1', /^FILE:2: .*not tabs/],
  ['['.repeat(1000), /^FILE:1: nested more than 200 levels/],
])('%j is refused', async (text, fault) => {
  expect(await configured(text)).toEqual({ reason: 'InvalidConfig', faults: [expect.stringMatching(fault)] });
});

test('all faults are told at once and in order, up to a hundred', async () => {
  const { faults } = await configured('undo:\n  hold: x\nsetle: 1\nimage: [A, 2]\ndrain: 1\ndrain: 2', 'status');
  expect(faults.map((fault) => fault.split(':')[1])).toEqual(['2', '3', '4', '4', '6']);
  const many = await configured(Array.from({ length: 500 }, (_, at) => `key${at}: 1`).join('\n'));
  expect(many.faults.slice(99)).toEqual([expect.stringMatching(/^FILE:100: /), 'FILE: stopped at 100 faults']);
});

test('a file that is too large, not text or not there is refused', async () => {
  expect((await configured('#'.repeat(300_000))).faults).toEqual(['FILE: it is larger than 256 KB']);
  expect((await configured(Buffer.from([0xff, 0xd8]))).faults).toEqual([expect.stringContaining('not UTF-8')]);
  await expect(configuredBy('none.yaml', 'status')).rejects.toThrow('none.yaml: no such file or directory');
});

test.each([
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['a byte-order mark', (text) => `\uFEFF${text}`],
  ['blank lines and trailing spaces', (text) => text.replaceAll('\n', '  \n\n')],
  ['document markers', (text) => `%YAML 1.1\n---\n${text}...\n---\n`],
])('%s: the same as the clean file', async (_name, change) => {
  const clean = await configured(SAMPLE, 'canary');
  expect(clean.values).toMatchObject({ steps: '10,30,60' });
  expect(await configured(change(SAMPLE), 'canary')).toEqual(clean);
});
