// Bundles the command and the library: loading client-node file by file takes several times as long.
import { rm, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { build } from 'esbuild';
import { COMMON } from './bundling.mjs';
import { noticesFor } from './notices.mjs';

/**
 * esbuild makes a file for each set of modules that the same lazy imports reach, which is dozens, and each costs a
 * start milliseconds. Told what is loaded by then anyway, it keeps that together.
 */
const keepTogether = {
  name: 'keep-together',
  setup(bundler) {
    bundler.onResolve({ filter: /^\./ }, ({ kind, path, resolveDir }) => {
      if (kind !== 'dynamic-import' || resolveDir.includes('node_modules')) return undefined;
      const loaded = resolve('src/commands', resolveDir === resolve('src/cli') ? 'registry.ts' : 'run.ts');
      return { path: resolve(resolveDir, path).replace(/js$/, 'ts'), namespace: 'lazy', pluginData: loaded };
    });
    bundler.onLoad({ filter: /./, namespace: 'lazy' }, ({ path, pluginData }) => ({
      resolveDir: '.',
      contents: `import ${JSON.stringify(pluginData)}; export * from ${JSON.stringify(path)};`,
    }));
  },
};

await rm('dist', { recursive: true, force: true });
const { metafile } = await build({
  ...COMMON,
  entryPoints: { rollout: 'src/cli/main.ts', index: 'src/index.ts' },
  outdir: 'dist',
  splitting: true,
  format: 'esm',
  sourcemap: true,
  plugins: [...COMMON.plugins, keepTogether],
  // The CommonJS packages in the bundle need a require for Node's own modules.
  banner: {
    js: "import { createRequire as __requireFrom } from 'node:module'; const require = __requireFrom(import.meta.url);",
  },
});
await writeFile('dist/THIRD-PARTY.txt', await noticesFor(metafile));
