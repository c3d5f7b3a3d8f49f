import { annotated, cronJob, job } from '../support/apps.js';
import { awkward, webDeployment, webService } from '../support/manifests.js';
import { GRPC_IMAGE, grpcApp, type RouterName } from '../support/routers.js';
import { webDaemonSet, webStatefulSet } from '../support/sets.js';

/** A command to put faults in the way of. `OLD` stands for the version that is running, and `NEW` for the other. */
export interface Scenario {
  name: string;
  /** The pods of all its workloads. */
  replicas: number;
  /** Its objects at a version, which `-f -` reads. By default the Deployment and Service `web`. */
  manifests?: (version: string) => object[];
  /** Its routes point at the Service, and `ROUTE` stands for its flags. */
  router?: RouterName;
  /** Its objects are those of the app `shop`, and it has a CronJob of its own at each version. */
  isNamed?: boolean;
  /** With these hooks, its objects are the templates of the chart that `CHART` stands for. The model has no Helm. */
  hooks?: object[];
  /** What `resume` and `abort` name. By default `web`. */
  target?: string;
  /** For a release that rightly changes the footprint: the one at this version, given the one at v1. */
  footprintAt?: (version: string, first) => unknown;
  /** Runs first, undisturbed. */
  setUp?: string;
  command: string;
  /** What the command comes to. Only `succeeded` leaves the new version running. */
  outcome: 'succeeded' | 'aborted' | 'failed';
  losesNoRequest: boolean;
  /** About how many writes the command makes: the range that a sample is drawn from. */
  writes: number;
}

export const SHORT_LOCK = '--lock-duration 2s';
export const DRAIN = `--drain ${process.env.FAULT_DRAIN ?? '3s'}`;

/** A canary through a router, and the abort of one. */
function routed(router: RouterName, name: string = router): Scenario[] {
  const isGrpc = router === 'grpcroute';
  const header = router === 'plugin' ? '' : '--route-header X-Canary:1';
  const canary = `canary web --image ${isGrpc ? GRPC_IMAGE : 'lab/web'}:NEW ROUTE ${header} --settle 0 ${DRAIN}`;
  const manifests = isGrpc ? (version: string) => grpcApp(version, 1) : undefined;
  const common = { router, manifests, replicas: 1, losesNoRequest: true };
  const setUp = `${canary} --weight 50`;
  return [
    {
      ...common,
      name: `${name}-canary`,
      command: `${canary} --steps 50 --interval 0`,
      outcome: 'succeeded',
      writes: 45,
    },
    { ...common, name: `${name}-abort`, setUp, command: 'abort web', outcome: 'aborted', writes: 20 },
  ];
}

export const scenarios: Scenario[] = [
  {
    name: 'recreate',
    replicas: 1,
    command: 'recreate web --image lab/web:NEW --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 16,
  },
  {
    name: 'rolling',
    replicas: 2,
    command: 'rolling web --image lab/web:NEW --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 12,
  },
  {
    name: 'drained-rolling',
    replicas: 2,
    command: `rolling web --image lab/web:NEW --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 40,
  },
  {
    name: 'canary',
    replicas: 2,
    command: `canary web --image lab/web:NEW --steps 50 --interval 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 40,
  },
  {
    name: 'blue-green',
    replicas: 1,
    command: `blue-green web --image lab/web:NEW --hold 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 33,
  },
  {
    name: 'canary-abort',
    replicas: 2,
    setUp: `canary web --image lab/web:NEW --weight 50 --settle 0 ${DRAIN}`,
    command: 'abort web',
    outcome: 'aborted',
    losesNoRequest: true,
    writes: 22,
  },
  {
    name: 'missing-tag',
    replicas: 1,
    command: 'rolling web --image lab/web:missing --settle 0',
    outcome: 'failed',
    losesNoRequest: true,
    writes: 15,
  },
  {
    name: 'application',
    replicas: 2,
    manifests: application,
    command: `blue-green -f - --hold 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 50,
  },
  {
    name: 'named-app',
    replicas: 2,
    isNamed: true,
    manifests: (version) => [...application(version), cronJob(`report-${version}`)],
    target: '--app shop',
    command: `blue-green -f - --app shop --hold 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 62,
  },
  {
    name: 'chart',
    replicas: 2,
    isNamed: true,
    manifests: (version) => [...application(version), cronJob(`report-${version}`)],
    hooks: [
      annotated(job('migrate', {}, { ttlSecondsAfterFinished: 0 }), { 'helm.sh/hook': 'pre-upgrade' }),
      annotated(job('announce'), {
        'helm.sh/hook': 'post-upgrade',
        'helm.sh/hook-delete-policy': 'before-hook-creation,hook-succeeded',
      }),
    ],
    target: '--app shop',
    command: `blue-green --chart CHART --app shop --hold 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 70,
  },
  {
    name: 'stateful-set',
    replicas: 2,
    manifests: (version) => [webStatefulSet({ image: `lab/web:${version}` })],
    command: 'canary web --image lab/web:NEW --steps 50 --interval 0 --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 20,
  },
  {
    name: 'daemon-set',
    replicas: 2,
    manifests: (version) => [webDaemonSet({ image: `lab/web:${version}` })],
    command: 'rolling web --image lab/web:NEW --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 16,
  },
  ...routed('httproute', 'routed'),
  ...(['grpcroute', 'other-namespace', 'ingress', 'plugin'] as const).flatMap((router) => routed(router)),
  {
    name: 'paired-canary',
    replicas: 2,
    manifests: (version) => [
      webDeployment({ image: `lab/web:${version}`, labels: { app: 'web', track: 'stable' } }),
      webDeployment({ name: 'web-canary', replicas: 0, labels: { app: 'web', track: 'canary' } }),
      webService('web', { app: 'web', track: 'stable' }),
    ],
    command: `canary web --with web-canary --image lab/web:NEW --steps 50 --interval 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 35,
  },
  {
    name: 'paired-blue-green',
    replicas: 1,
    manifests: sides,
    target: 'web-OLD',
    footprintAt: withLiveSide,
    command: `blue-green web-OLD --with web-NEW --hold 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 20,
  },
];

export const commandFor = (template: string, old: string, next: string) =>
  template.replaceAll('OLD', old).replaceAll('NEW', next);

/** A Deployment for each version, and a Service that selects the live one. */
function sides(live: string) {
  const side = (version: string) =>
    webDeployment({
      name: `web-${version}`,
      replicas: version === live ? 1 : 0,
      image: `lab/web:${version}`,
      labels: { app: 'web', version },
    });
  return [side('v1'), side('v2'), webService('web', { app: 'web', version: live })];
}

function withLiveSide(live: string, first) {
  const footprint = structuredClone(first);
  footprint.objects['Service/web'].spec.selector.version = live;
  for (const version of ['v1', 'v2'])
    footprint.objects[`Deployment/web-${version}`].spec.replicas = version === live ? 1 : 0;
  return footprint;
}

export const settingsAt = (version: string) => ({ RELEASE: version, NOTE: awkward(version) });

/** One workload that blue/green serves, one that it has to roll, and the configuration of both. */
function application(version: string) {
  const container = { envFrom: [{ configMapRef: { name: 'settings' } }] };
  return [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: settingsAt(version) },
    ...['web', 'worker'].map((name) => webDeployment({ name, replicas: 1, image: `lab/web:${version}`, container })),
    webService(),
  ];
}

export function manifestsOf({ manifests, replicas }: Scenario, version: string) {
  return manifests?.(version) ?? [webDeployment({ replicas, image: `lab/web:${version}` }), webService()];
}

export const exitCodeOf = ({ outcome }: Scenario) => (outcome === 'failed' ? 1 : 0);
