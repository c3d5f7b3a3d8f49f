import { execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { test as base, cluster as first } from '../cluster/fixtures.js';
import { startCommand, withAwkwardMessage } from './command.js';
import { asList } from './manifests.js';
import { userIn } from './user.js';

export { NO_WAITS, QUICK } from './user.js';

export const cluster = first;

/** A user of a real cluster, with kubectl and the built command. */
export function appIn(namespace: string, expect, cluster = first) {
  const { env } = cluster;
  return userIn(namespace, expect, {
    ...cluster,
    sleep,
    start: (args: string[], variables = {}, input?: string) => startCommand(args, { ...env, ...variables }, input),
    eventually: (expect, read) => expect.poll(read, { timeout: 150_000, interval: 250 }),

    async kubectl(args: string[], input?: string) {
      const call = promisify(execFile)('kubectl', args, { env, maxBuffer: 64 * 1024 * 1024 });
      call.child.stdin?.end(input);
      return (await call).stdout.trim();
    },

    watch(path: string, onEvent) {
      const child = spawn('kubectl', ['get', '--raw', path], { env, stdio: ['ignore', 'pipe', 'inherit'] });
      const lines = createInterface(child.stdout).on('line', (line) => onEvent(JSON.parse(line)));
      return () => {
        lines.close();
        child.kill();
      };
    },
  });
}

export const test = base.extend<{ app: ReturnType<typeof appIn> }>({
  async app({ namespace, task }, use) {
    const app = appIn(namespace, task.context.expect);
    await use(app);
    await app.stopAll();
  },
});

/** Runs the command without `--namespace`, as manifests that name their own namespaces need. */
export async function rolloutAnywhere(expect, line: string, items: object[], code = 0) {
  const ended = await startCommand(
    [...withAwkwardMessage(line.split(' ')), '-f', '-', '-o', 'json'],
    cluster.env,
    asList(items),
  ).ended;
  expect(ended.code, ended.stderr).toBe(code);
  return ended;
}

/** Deletes something outside the test's namespace after the test, if it came to exist. */
export function deleteAfter(onTestFinished, path: string) {
  onTestFinished(() => cluster.api('DELETE', path).catch(() => undefined));
}
