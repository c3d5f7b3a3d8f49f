import { cp, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, delimiter, join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import packageJson from '../../package.json' with { type: 'json' };
import { cluster, test } from '../support/app.js';
import { andFurther } from '../support/further.js';
import { temporaryFolder } from '../support/roles.js';
import { ROOT, startScript } from '../support/shell.js';

// As in a user's shell: what `npm test` has set would steer the npm that these tests run.
const env = {
  ...Object.fromEntries(
    Object.entries(cluster.env).filter(
      ([name]) => !/^(npm_(config_(local_|global_)?prefix|package|lifecycle)|NODE_ENV)/.test(name),
    ),
  ),
  PATH: cluster.env.PATH.split(delimiter)
    .filter((folder) => !folder.includes('node_modules'))
    .join(delimiter),
  NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
  ...{ GOGC: undefined, GOMAXPROCS: undefined },
  ...{ npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_fund: 'false' },
};
/** Holds a clone, the global installation from it, and the packed file. */
let home: string;

async function sh(script: string, cwd: string, more = {}) {
  const { code, stdout, stderr } = await startScript(script, { cwd, env: { ...env, ...more } }).ended;
  expect(code, `${script}\n${stdout}${stderr}`).toBe(0);
  return stdout.trim();
}

// The package is built once, by the hardest way: as the README says, from a git URL, where npm brings no tools.
beforeAll(async () => {
  home = await mkdtemp(join(tmpdir(), 'rollout-package-'));
  const clone = join(home, 'clone');
  const filter = (path: string) => !['node_modules', 'dist', '.git'].includes(basename(path));
  await cp(ROOT, clone, { recursive: true, filter });
  await sh(
    'git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm test',
    clone,
  );
  const [install] = /^npm install --global .*?(?= +#|$)/m.exec(await readFile(join(ROOT, 'README.md'), 'utf8'));
  await sh(install, clone, { npm_config_prefix: home });
  // What npm has installed is what it had packed.
  await sh(`cp -R lib/node_modules/${packageJson.name} package && tar -czf packed.tgz package`, home);
}, 480_000);
afterAll(() => rm(home, { recursive: true, force: true }));

test.for(
  andFurther(
    [['a git URL, globally, as the README says', () => `ln -s ${home}/bin bin`]],
    [['a packed file, locally', () => `npm install ${home}/packed.tgz`]],
  ),
)('installed from %s, it releases', async ([way, install], { app, onTestFinished }) => {
  const folder = await temporaryFolder(onTestFinished);
  await writeFile(join(folder, 'package.json'), '{"type": "module"}');
  await Promise.all([app.deploy({ replicas: 1 }), sh(install(), folder, { npm_config_prefix: folder })]);
  const rollout = join(folder, way.includes('globally') ? 'bin' : 'node_modules/.bin', 'rollout');

  expect(await sh(`${rollout} --version`, folder)).toBe(packageJson.version);
  await sh(
    `${rollout} canary web -n ${app.namespace} --image lab/web:v2 --steps 50 --interval 0 --settle 0 --drain 0 --check-http /`,
    folder,
  );
  expect(await app.versions()).toEqual({ v2: 1 });
  const shipped = join(home, 'package');
  expect(await readdir(shipped)).not.toContain('node_modules');
  expect(await readFile(join(shipped, 'dist/THIRD-PARTY.txt'), 'utf8')).toMatch(
    /^zod \d+\.\d+\.\d+ \(MIT\)\n\nMIT License/m,
  );
  expect(await readdir(join(shipped, 'dist'))).toEqual(expect.arrayContaining(['index.d.ts', 'rollout.js.map']));
  if (way.includes('globally')) return;

  // The manual's program, which must compile against the published types, and a misuse, which must not.
  const [, program] = /```ts\n([\s\S]*?)```/.exec(await readFile(join(ROOT, 'docs/library.md'), 'utf8'));
  const misuse = '// @ts-expect-error\nexport const mistyped = () => release(canary, { wieght: 5 });\n';
  await writeFile(
    join(folder, 'program.ts'),
    program.replace("'shop'", `'${app.namespace}', settle: 0, drain: 0`).replace('shop/web:2', 'lab/web:v3') + misuse,
  );
  await sh(
    `${ROOT}/node_modules/.bin/tsc --strict --module nodenext --target es2022 --typeRoots ${ROOT}/node_modules/@types --types node program.ts && node program.js`,
    folder,
  );
  expect(await app.versions()).toEqual({ v3: 1 });
});
