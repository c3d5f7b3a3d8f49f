import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { symlink, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { BIN } from './command.js';
import { temporaryFolder } from './roles.js';

export const ROOT = join(import.meta.dirname, '../..');

/** Starts a script as a CI runner does. */
export function startScript(script: string, { env, cwd }: { env: NodeJS.ProcessEnv; cwd: string }) {
  const child = spawn('bash', ['-eo', 'pipefail', '-c', script], { env, cwd, stdio: ['ignore', 'pipe', 'pipe'] });
  const ended = Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]).then(
    ([[code], stdout, stderr]) => ({ code, stdout, stderr }),
  );
  return { child, ended };
}

/** A user's own folder and environment: `rollout` is on the PATH, and the kubeconfig names the test's namespace. */
export async function userOf(app, clusterEnv: NodeJS.ProcessEnv, onTestFinished) {
  const cwd = await temporaryFolder(onTestFinished);
  const config = JSON.parse(await app.kubectl('config', 'view', '--minify', '--flatten', '-o', 'json'));
  config.contexts[0].context.namespace = app.namespace;
  const KUBECONFIG = join(cwd, 'own-kubeconfig');
  await writeFile(KUBECONFIG, JSON.stringify(config), { mode: 0o600 });
  await symlink(BIN, join(cwd, 'rollout'));
  return { cwd, env: { ...clusterEnv, KUBECONFIG, PATH: cwd + delimiter + clusterEnv.PATH } };
}
