/** The objects that make up a guard. All have its name. */
import { createHash } from 'node:crypto';
import type { V1PolicyRule } from '@kubernetes/client-node';
import { type Address, type Draft, type PodSpec, RESOURCES, type Resource } from '../kube/kinds.js';
import { BUNDLE } from './bundle.js';
import { type GuardOrders, ORDERS_FOLDER, ORDERS_KEY } from './orders.js';

/** Its only label of ours. With the release's, its ConfigMap would pass for a record and its pod for a stray one. */
export const GUARD_LABEL = 'kube-rollout/guard';

const RBAC = 'rbac.authorization.k8s.io';
const PROGRAM_FOLDER = '/guard/program';
const PROGRAM_KEY = 'guard.js.gz';
const NOBODY = 65534;
export const ACCOUNTS: Resource = { apiVersion: 'v1', plural: 'serviceaccounts' };

/** Whoever may write ConfigMaps could put another under that name, and must not gain the guard's account by it. */
const LOADER = `const packed = fs.readFileSync('${PROGRAM_FOLDER}/${PROGRAM_KEY}');
if (require('crypto').createHash('sha256').update(packed).digest('hex') !== process.argv[1]) {
  console.error('The ConfigMap does not hold the program that this Job was made for.');
  process.exit(1);
}
new Function('require', zlib.gunzipSync(packed).toString())(require);`;

/** It mostly waits, so a small heap and no optimiser cost it nothing. */
const NODE_FLAGS = ['--max-semi-space-size=1', '--no-opt'];

export interface Manifest {
  resource: Resource;
  object: Draft & Address & Record<string, unknown>;
}

type Named = Pick<GuardOrders, 'name' | 'namespace'>;

/** What the pod takes from the user's flags, and from a workload of the release. */
export type Placement = { image: string; account?: string } & Pick<PodSpec, 'imagePullSecrets' | 'tolerations'>;

function manifest(kind: string, resource: Resource, { name, namespace }: Named, fields: object): Manifest {
  return { resource, object: { kind, metadata: { name, namespace, labels: { [GUARD_LABEL]: name } }, ...fields } };
}

/** It is suspended until the rest exists. Once it has ended, Kubernetes deletes it with all that it owns. */
export function jobOf(guard: Named, { image, account, ...inherited }: Placement): Manifest {
  const { name } = guard;
  const digest = createHash('sha256').update(Buffer.from(BUNDLE, 'base64')).digest('hex');
  const spec: PodSpec = {
    ...inherited,
    serviceAccountName: account ?? name,
    automountServiceAccountToken: true,
    enableServiceLinks: false,
    restartPolicy: 'OnFailure',
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    securityContext: { runAsNonRoot: true, runAsUser: NOBODY, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        ...{ name: 'guard', image, command: ['node', ...NODE_FLAGS, '-e', LOADER, digest] },
        resources: { requests: { cpu: '50m', memory: '128Mi' }, limits: { cpu: '1', memory: '512Mi' } },
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ['ALL'] },
        },
        volumeMounts: [
          { name: 'program', mountPath: PROGRAM_FOLDER, readOnly: true },
          { name: 'orders', mountPath: ORDERS_FOLDER, readOnly: true },
        ],
      },
    ],
    volumes: [
      { name: 'program', configMap: { name } },
      { name: 'orders', secret: { secretName: name } },
    ],
  };
  // A mesh's sidecar would keep the Job from ever ending.
  const metadata = {
    labels: { [GUARD_LABEL]: name, 'sidecar.istio.io/inject': 'false' },
    annotations: { 'linkerd.io/inject': 'disabled' },
  };
  return manifest('Job', RESOURCES.Job, guard, {
    spec: { suspend: true, backoffLimit: 2 ** 31 - 1, ttlSecondsAfterFinished: 0, template: { metadata, spec } },
  });
}

export function volumesOf(orders: GuardOrders): Manifest[] {
  const data = { [ORDERS_KEY]: Buffer.from(JSON.stringify(orders)).toString('base64') };
  return [
    manifest('ConfigMap', RESOURCES.ConfigMap, orders, { immutable: true, binaryData: { [PROGRAM_KEY]: BUNDLE } }),
    manifest('Secret', RESOURCES.Secret, orders, { immutable: true, data }),
  ];
}

export function accountOf(guard: Named): Manifest {
  return manifest('ServiceAccount', ACCOUNTS, guard, {});
}

/** An empty `scope` stands for the whole cluster. No Job can own a Role outside its namespace, so the guard deletes that. */
export function roleOf(guard: Named, scope: string, rules: V1PolicyRule[] = []): Manifest {
  const [kind, plural] = scope ? ['Role', 'roles'] : ['ClusterRole', 'clusterroles'];
  const itself = { apiGroups: [RBAC], resources: [plural], verbs: ['get', 'delete'], resourceNames: [guard.name] };
  const resource = { apiVersion: `${RBAC}/v1`, plural, isClusterWide: !scope };
  const all = scope === guard.namespace ? rules : [...rules, itself];
  return manifest(kind, resource, { name: guard.name, namespace: scope }, { rules: all });
}

export function bindingOf({ name, namespace }: Named, { resource, object: role }: Manifest): Manifest {
  const bindings = { ...resource, plural: resource.plural.replace(/s$/, 'bindings') };
  return manifest(`${role.kind}Binding`, bindings, role.metadata, {
    roleRef: { apiGroup: RBAC, kind: role.kind, name },
    subjects: [{ kind: 'ServiceAccount', name, namespace }],
  });
}
