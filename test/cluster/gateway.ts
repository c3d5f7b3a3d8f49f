import { existsSync } from 'node:fs';
import { devNull } from 'node:os';
import { fileURLToPath } from 'node:url';
import pRetry from 'p-retry';
import type { CommandLine } from './provider.js';
import { run, succeeds } from './run.js';
import { MissingFiles, sharedPath } from './third-party.js';

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const LOCAL_DEFINITIONS = sharedPath('lab/gateway-api');
const RELEASED_DEFINITIONS =
  process.env.GATEWAY_API_URL ??
  'https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.5.1/standard-install.yaml';

/** What a route's `parentRefs` names. */
export const GATEWAY = { name: 'lab', namespace: 'default' };
export const GATEWAY_PORT = 8000;

async function findDefinitions() {
  if (existsSync(LOCAL_DEFINITIONS)) return LOCAL_DEFINITIONS;
  if (await succeeds(['curl', '-fsL', '--max-time', '20', '-o', devNull, RELEASED_DEFINITIONS]))
    return RELEASED_DEFINITIONS;
  throw new MissingFiles(`it needs the Gateway API's CRDs, from ../shared/lab/gateway-api or ${RELEASED_DEFINITIONS}.`);
}

/** Every step is safe to repeat, so test files that run side by side need not know of each other. */
export async function startGateway(startController: CommandLine, env: NodeJS.ProcessEnv) {
  const kubectl = (...args: string[]) => run(['kubectl', ...args], env);
  const gateway = [`gateway/${GATEWAY.name}`, '-n', GATEWAY.namespace];
  if (!(await succeeds(['kubectl', 'get', ...gateway], env))) {
    await kubectl('apply', '--server-side', '-f', await findDefinitions());
    // The new kinds are served a moment after they are defined.
    await pRetry(() => kubectl('apply', '--server-side', '-f', source('common/gateway.yaml')), { retries: 5 });
  }
  // Of two that create the same object, one loses.
  await pRetry(() => run(startController), { retries: 1 });
  await kubectl('wait', '--for=condition=Programmed', ...gateway, '--timeout=3m');
  return GATEWAY;
}
