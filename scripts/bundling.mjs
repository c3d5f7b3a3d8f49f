// What the package's bundles, the guard and the executable have in common.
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

export const COMMON = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  minifySyntax: true,
  minifyWhitespace: true,
  metafile: true,
  plugins: [leaveOutUnused, deferRarelyCalled, carryGuard],
  logLevel: 'warning',
};
