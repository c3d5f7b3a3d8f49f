// Bundles the command and the library: loading client-node file by file takes several times as long.
import { rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { build } from 'esbuild';

/** Leaves out what is imported and never run, since every start has to parse it. */
const leaveOutUnused = {
  name: 'leave-out-unused',
  setup(bundler) {
    // client-node's generated API classes and models.
    bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) =>
      /client-node.dist.gen/.test(resolveDir) ? { path: resolve(resolveDir, path), sideEffects: false } : undefined,
    );
    // zod's messages in other languages.
    bundler.onLoad({ filter: /zod.v4.locales.index\.js$/ }, () => ({
      contents: "export { default as en } from './en.js';",
    }));
  },
};

await rm('dist', { recursive: true, force: true });
await build({
  entryPoints: { rollout: 'src/cli/main.ts', index: 'src/index.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  minifySyntax: true,
  minifyWhitespace: true,
  plugins: [leaveOutUnused],
  // node-fetch brings a copy of the URL class that Node has.
  alias: { 'whatwg-url': 'node:url' },
  // The CommonJS packages in the bundle need a require for Node's own modules.
  banner: {
    js: "import { createRequire as __requireFrom } from 'node:module'; const require = __requireFrom(import.meta.url);",
  },
  logLevel: 'warning',
});
