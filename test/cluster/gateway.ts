import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import pRetry from 'p-retry';
import type { CommandLine } from './provider.js';
import { run, succeeds } from './run.js';

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const LOCAL_DEFINITIONS = source('../../../shared/lab/gateway-api');
const RELEASED_DEFINITIONS =
  'https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.5.1/standard-install.yaml';

/** What a route's `parentRefs` names. */
export const GATEWAY = { name: 'lab', namespace: 'default' };
export const GATEWAY_PORT = 8000;

/** Every step is safe to repeat, so test files that run side by side need not know of each other. */
export async function startGateway(startController: CommandLine, env: NodeJS.ProcessEnv) {
  const kubectl = (...args: string[]) => run(['kubectl', ...args], env);
  const gateway = [`gateway/${GATEWAY.name}`, '-n', GATEWAY.namespace];
  if (!(await succeeds(['kubectl', 'get', ...gateway], env))) {
    const definitions = existsSync(LOCAL_DEFINITIONS) ? LOCAL_DEFINITIONS : RELEASED_DEFINITIONS;
    await kubectl('apply', '--server-side', '-f', definitions);
    // The new kinds are served a moment after they are defined.
    await pRetry(() => kubectl('apply', '--server-side', '-f', source('common/gateway.yaml')), { retries: 5 });
  }
  // Of two that create the same object, one loses.
  await pRetry(() => run(startController), { retries: 1 });
  await kubectl('wait', '--for=condition=Programmed', ...gateway, '--timeout=3m');
  return GATEWAY;
}
