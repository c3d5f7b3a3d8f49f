import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { reference } from '../../scripts/reference.js';

const ROOT = join(import.meta.dirname, '../..');
const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');
const filesIn = (folder: string, ending: string) =>
  readdirSync(join(ROOT, folder), { recursive: true }).flatMap((file) =>
    file.endsWith(ending) ? join(folder, file) : [],
  );
const pages = ['README.md', ...filesIn('docs', '.md'), ...filesIn('examples', '.md')];

test('the reference is current; `npm run generate` writes it', () => {
  expect(read('docs/reference.md')).toBe(reference());
});

test('every link leads to a file, and to a heading in it', () => {
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/^#+ |[^\w -]/g, '')
      .replaceAll(' ', '-');
  for (const page of pages) {
    for (const [link, path, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const file = path ? join(dirname(page), path) : page;
      expect.soft(existsSync(join(ROOT, file)), `${page}: ${link}`).toBe(true);
      if (anchor)
        expect
          .soft(
            read(file)
              .match(/^#+ .*/gm)
              .map(anchorOf),
            `${page}: ${link}`,
          )
          .toContain(anchor);
    }
  }
});

test('every reason that the source gives is in the manual', () => {
  const source = filesIn('src', '.ts').map(read).join('\n');
  const reasons = [...source.matchAll(/(?:Refusal\(\s*|reason: |result\(\s*'\w+',\s*)'([A-Z]\w+)'/g)].map(
    ([, word]) => word,
  );
  const manual = pages.map(read).join('\n');
  expect(reasons.length).toBeGreaterThan(100);
  expect(
    [...new Set(reasons)].filter((reason) => reason !== 'FailedCreate' && !manual.includes(`\`${reason}\``)),
  ).toEqual([]);
});
