import { randomUUID } from 'node:crypto';
import pRetry from 'p-retry';
import type { Api } from './api.js';
import type { ClusterHandle } from './provider.js';
import { run } from './run.js';
import { startTraffic } from './traffic.js';

/** Each component finds the server again after a back-off of its own: up to a minute to watch, and another to list. */
const PATIENTLY = { retries: Number.POSITIVE_INFINITY, factor: 1, minTimeout: 250, maxRetryTime: 180_000 };

/** For a test that restarts the API server. */
export const RESTART_TIMEOUT_MS = 420_000;

export async function restartApiServer(handle: ClusterHandle, api: Api, env: NodeJS.ProcessEnv): Promise<void> {
  const [namespace, name] = ['default', `after-restart-${randomUUID().slice(0, 8)}`];
  const kubectl = (...args: string[]) => run(['kubectl', '-n', namespace, '--request-timeout', '30s', ...args], env);
  await run(handle.commands.killApiServer);
  await pRetry(() => kubectl('get', '--raw', '/readyz'), PATIENTLY);

  // A new Service answers only once the scheduler, the controllers, a kubelet and kube-proxy are all back.
  await kubectl('run', name, '--image=lab/web:v1', '--port=80', '--expose');
  const traffic = await pRetry(() => startTraffic(handle, api, { namespace, service: name, rate: 1 }), PATIENTLY);
  await traffic.stop();
  await kubectl('delete', 'pod,service', name, '--wait=false');
}
