import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pRetry from 'p-retry';
import { test as base, cluster as first } from '../cluster/fixtures.js';
import { run } from '../cluster/run.js';
import { MissingFiles, skipAloud } from '../cluster/third-party.js';
import { type FaultProxy, startProxy } from '../faults/proxy.js';
import { startCommand } from './command.js';
import { deny } from './denials.js';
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

    // The container may end under the exec, which then fails.
    crash: (namespace, pod) =>
      run(['kubectl', 'exec', '-n', namespace, pod, '--', 'killall', 'sleep'], env).catch(String),

    deny: (namespace, rules) => deny(cluster, namespace, rules),

    async requests(namespace: string) {
      // Entries follow their responses by a moment, so wait for one that was made after all the others.
      const marker = `marker-${randomUUID()}`;
      await cluster.api('GET', `/api/v1/namespaces/${namespace}/configmaps?labelSelector=${marker}`);
      const readLog = async () => {
        const log = await cluster.auditLog(namespace);
        if (!log.some(({ requestURI }) => requestURI.includes(marker))) throw new Error('The audit log is behind.');
        return log;
      };
      return (await pRetry(readLog, { minTimeout: 100 })).filter(
        ({ userAgent, verb, stage }) =>
          userAgent === 'kube-rollout' && (verb !== 'watch' || stage === 'ResponseStarted'),
      );
    },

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

const onCluster = base.extend<{ app: ReturnType<typeof appIn>; proxy: FaultProxy }>({
  async app({ namespace, task }, use) {
    const gateway = () =>
      cluster.gateway().catch((error) => {
        if (error instanceof MissingFiles) skipAloud(task.context, error.message);
        throw error;
      });
    const app = appIn(namespace, task.context.expect, { ...cluster, gateway });
    await use(app);
    await app.stopAll();
  },
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern.
  async proxy({}, use) {
    const proxy = await startProxy(cluster.kubeconfig);
    await use(proxy);
    await proxy.close();
  },
});

// Two projects load a file that has both kinds of test, and each leaves out those of the other.
const leftOut = Object.assign(() => undefined, { for: () => () => undefined }) as unknown as typeof onCluster;

/** Runs on the real cluster, through the built command. */
export const test = cluster ? onCluster : leftOut;

/** Runs on the model of Kubernetes. `npm run test:on-cluster` runs it on the real cluster, which checks the model. */
export const modelTest: typeof onCluster = !cluster
  ? (await import('../model/app.js')).test
  : process.env.MODEL_TESTS === 'on-cluster'
    ? onCluster
    : leftOut;

/** As `test.for`, with the first case on the real cluster and all of them on the model. */
export const matrix = (cases: unknown[]) => (title: string, body) => {
  test.for(cases.slice(0, 1))(title, body);
  modelTest.for(cases.slice(cluster ? 1 : 0))(title, body);
};

/** `app.releaseAnywhere`, for a test that has no namespace. */
export const rolloutAnywhere = (expect, line: string, items: object[], code = 0) =>
  appIn('', expect).releaseAnywhere(line, items, code);

/** Deletes something outside the test's namespace after the test, if it came to exist. */
export function deleteAfter(onTestFinished, path: string) {
  onTestFinished(() => cluster.api('DELETE', path).catch(() => undefined));
}
