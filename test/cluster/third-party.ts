// Other projects' files, which are not part of this repository.
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { TestContext } from 'vitest';

/** A path in the folder `shared` beside the repository. */
export const sharedPath = (path: string) => fileURLToPath(new URL(`../../../shared/${path}`, import.meta.url));

export class MissingFiles extends Error {}

/** Skips the test, and prints why, since vitest's usual report only counts what is skipped. */
export function skipAloud({ task, skip }: TestContext, why: string): never {
  process.stderr.write(`Skipped "${task.name}": ${why}\n`);
  return skip(why);
}

/** For `beforeEach`, or the start of a test. */
export const needsShared =
  (path: string) =>
  ({ task }: TestContext) => {
    if (!existsSync(sharedPath(path))) skipAloud(task.context, `it needs third-party files in ../shared/${path}.`);
  };
