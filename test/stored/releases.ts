// The releases that capture.ts freezes. Between them they hold every sort of entry that a record can have.
import { GATEWAY } from '../cluster/gateway.js';
import { awkward, webDeployment, webService } from '../support/manifests.js';
import { webDaemonSet, webStatefulSet } from '../support/sets.js';

export const NAMESPACES = ['stored-home', 'stored-other'];
const [HOME, OTHER] = NAMESPACES;

export interface Release {
  /** What kubectl has applied before the release. */
  before: object[];
  /** What the command reads from `-f -`. */
  manifests?: object[];
  command: string;
  /** Written as JSON into the command's working directory. */
  files?: Record<string, object>;
  /** The command is killed while it verifies, and so leaves its lock behind. Any other must pause. */
  isKilled?: boolean;
}

const at = (version: string, options = {}) => ({ replicas: 1, image: `lab/web:${version}`, ...options });
const inNamespace = (namespace, object) => ({ ...object, metadata: { ...object.metadata, namespace } });
const side = (color: string, version: string) =>
  webDeployment(at(version, { name: `web-${color}`, labels: { app: 'web', color } }));

function application(version: string) {
  const envFrom = [{ configMapRef: { name: 'settings' } }, { secretRef: { name: 'keys' } }];
  const token = Buffer.from(`token of ${version}`).toString('base64');
  return [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { NOTE: awkward(version) } },
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'keys' }, data: { TOKEN: token } },
    webDeployment(at(version, { container: { envFrom } })),
    webService(),
  ];
}

const route = {
  apiVersion: 'gateway.networking.k8s.io/v1',
  kind: 'HTTPRoute',
  metadata: { name: 'web' },
  spec: {
    parentRefs: [GATEWAY],
    hostnames: [`web.${HOME}.test`],
    rules: [{ backendRefs: [{ name: 'web', port: 80 }] }],
  },
};

const script = 'until timeout 2 wget -qO- $ROLLOUT_URL; do sleep 1; done';
const smokeTest = {
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: 'smoke' },
  spec: { template: { spec: { containers: [{ name: 'app', command: ['sh', '-c', script] }] } } },
};

const inBoth = (version: string) => [
  inNamespace(HOME, webDeployment(at(version))),
  inNamespace(OTHER, webDeployment(at(version))),
];

export const releases: Record<string, Release> = {
  configuration: { before: application('v1'), manifests: application('v2'), command: 'canary --weight 50' },
  'new-workload': {
    before: [webDeployment(at('v1')), webService()],
    manifests: [
      webDeployment(at('v2')),
      webService(),
      webDeployment(at('v2', { name: 'worker' })),
      webService('worker'),
    ],
    command: 'canary --weight 50',
  },
  'stateful-set': {
    before: [webStatefulSet(at('v1', { replicas: 2 }))],
    command: 'canary web --image lab/web:v2 --weight 50',
  },
  'daemon-set': { before: [webDaemonSet(at('v1'))], command: 'canary web --image lab/web:v2 --weight 50' },
  pair: {
    before: [side('blue', 'v1'), webService('web', { app: 'web', color: 'blue' })],
    manifests: [side('green', 'v2')],
    command: 'canary web-blue --weight 50',
  },
  'routed-canary': {
    before: [webDeployment(at('v1')), webService(), route],
    command: 'canary web --image lab/web:v2 --weight 10 --route web --route-header X-Canary:1',
  },
  gates: {
    before: [webDeployment(at('v1')), webService()],
    files: { 'smoke.json': smokeTest },
    command: 'canary web --image lab/web:v2 --weight 50 --check-job smoke.json --check-http / --check-http-requests 5',
  },
  'killed-in-two-namespaces': {
    before: inBoth('v1'),
    manifests: inBoth('v2'),
    command: 'rolling --settle 5m --lock-duration 2s',
    isKilled: true,
  },
};
