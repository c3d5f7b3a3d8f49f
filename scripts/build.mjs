// Bundles the command and the library: loading client-node file by file takes several times as long.
import { rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

/** Leaves out what is imported and never run, since every start has to parse it. */
const leaveOutUnused = {
  name: 'leave-out-unused',
  setup(bundler) {
    // client-node's generated API classes and models.
    bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) =>
      /client-node.dist.gen/.test(resolveDir) ? { path: resolve(resolveDir, path), sideEffects: false } : undefined,
    );
    // Its readers of YAML, its fetch and its OIDC client.
    bundler.onResolve({ filter: /^(js-yaml|node-fetch|openid-client)$/ }, ({ path }) => ({
      path,
      namespace: 'unused',
    }));
    bundler.onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {};' }));
    // zod's messages in other languages.
    bundler.onLoad({ filter: /zod.v4.locales.index\.js$/ }, () => ({
      contents: "export { default as en } from './en.js';",
    }));
  },
};

/** What client-node calls in libraries that few kubeconfigs need. */
const RARELY_CALLED = {
  'socks-proxy-agent': ['SocksProxyAgent'],
  'jsonpath-plus': ['JSONPath'],
};

const deferRarelyCalled = {
  name: 'defer-rarely-called',
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(${Object.keys(RARELY_CALLED).join('|')})$`) }, (asked) =>
      asked.namespace === 'file'
        ? { path: asked.path, namespace: 'deferred', pluginData: asked.resolveDir }
        : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'deferred' }, ({ path, pluginData }) => ({
      resolveDir: pluginData,
      contents: RARELY_CALLED[path]
        .map(
          (name) => `export function ${name}(...args) {
            const real = require('${path}').${name};
            return new.target ? new real(...args) : real(...args);
          }`,
        )
        .join('\n'),
    }));
  },
};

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

/** The guard's program: one CommonJS file, which travels to the cluster in a ConfigMap. */
async function buildGuard() {
  const { outputFiles } = await build({
    entryPoints: ['src/cli/guard.ts'],
    write: false,
    bundle: true,
    format: 'cjs',
    platform: 'node',
    target: 'node20',
    minify: true,
    // It is compiled from a string, where `import()` does not work.
    supported: { 'dynamic-import': false },
    plugins: [leaveOutUnused, deferRarelyCalled],
    logLevel: 'warning',
  });
  return gzipSync(outputFiles[0].contents);
}

/** Puts the guard into the command and the library, which then need no file beside them. */
const carryGuard = {
  name: 'carry-guard',
  setup(bundler) {
    bundler.onLoad({ filter: /src.guard.bundle\.ts$/ }, async () => ({
      contents: `export const BUNDLE = '${(await buildGuard()).toString('base64')}';`,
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
  plugins: [leaveOutUnused, deferRarelyCalled, keepTogether, carryGuard],
  // The CommonJS packages in the bundle need a require for Node's own modules.
  banner: {
    js: "import { createRequire as __requireFrom } from 'node:module'; const require = __requireFrom(import.meta.url);",
  },
  logLevel: 'warning',
});
