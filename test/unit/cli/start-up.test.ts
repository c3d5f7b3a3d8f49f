import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';

test('help and usage errors load neither the Kubernetes client nor the YAML reader', async () => {
  const { metafile } = await build({
    absWorkingDir: join(import.meta.dirname, '../../..'),
    entryPoints: ['src/cli/main.ts'],
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    write: false,
    metafile: true,
  });
  const loadedBy = (...entries: string[]) => {
    const loaded = new Set(entries);
    for (const file of loaded)
      for (const { path, kind } of metafile.inputs[file]?.imports ?? [])
        if (kind === 'import-statement') loaded.add(path);
    return [...loaded].filter((path) => /^(?:yaml$|@kubernetes)/.test(path));
  };
  expect(loadedBy('src/cli/execute.ts')).toContain('yaml');
  expect(loadedBy('src/cli/main.ts', 'src/cli/usage.ts')).toEqual([]);
}, 60_000);
