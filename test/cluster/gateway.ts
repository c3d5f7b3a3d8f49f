import { existsSync } from 'node:fs';
import { devNull } from 'node:os';
import { fileURLToPath } from 'node:url';
import pRetry from 'p-retry';
import type { Api } from './api.js';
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
/** Where Ingresses and Traefik's own kinds are served. */
export const INGRESS_PORT = 8001;

async function findDefinitions() {
  if (existsSync(LOCAL_DEFINITIONS)) return LOCAL_DEFINITIONS;
  if (await succeeds(['curl', '-fsL', '--max-time', '20', '-o', devNull, RELEASED_DEFINITIONS]))
    return RELEASED_DEFINITIONS;
  throw new MissingFiles(`it needs the Gateway API's CRDs, from ../shared/lab/gateway-api or ${RELEASED_DEFINITIONS}.`);
}

/** Traefik reads its own kinds only once all of them exist. Their schemas do not matter to it. */
const TRAEFIK_KINDS = [
  ...['IngressRoute', 'IngressRouteTCP', 'IngressRouteUDP', 'Middleware', 'MiddlewareTCP', 'TraefikService'],
  ...['ServersTransport', 'ServersTransportTCP', 'TLSOption', 'TLSStore'],
];

function definitionOf(kind: string) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1alpha1', served: true, storage: true, schema }];
  return {
    metadata: { name: `${plural}.traefik.io` },
    spec: { group: 'traefik.io', scope: 'Namespaced', names: { kind, plural }, versions },
  };
}

/** Every step is safe to repeat, so test files that run side by side need not know of each other. */
export async function startGateway(startController: CommandLine, env: NodeJS.ProcessEnv, api: Api) {
  const kubectl = (...args: string[]) => run(['kubectl', ...args], env);
  const gateway = [`gateway/${GATEWAY.name}`, '-n', GATEWAY.namespace];
  if (!(await succeeds(['kubectl', 'get', 'ingressclass/nginx'], env))) {
    for (const kind of TRAEFIK_KINDS) {
      await api('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', definitionOf(kind)).catch(
        (error) => {
          if (error.status !== 409) throw error;
        },
      );
    }
    await kubectl('apply', '--server-side', '-f', await findDefinitions());
    // The new kinds are served a moment after they are defined.
    await pRetry(() => kubectl('apply', '--server-side', '-f', source('common/gateway.yaml')), { retries: 5 });
  }
  // Of two that create the same object, one loses.
  await pRetry(() => run(startController), { retries: 1 });
  await kubectl('wait', '--for=condition=Programmed', ...gateway, '--timeout=3m');
  return GATEWAY;
}
