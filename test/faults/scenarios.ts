import { awkward, webDeployment, webService } from '../support/manifests.js';
import { webDaemonSet, webStatefulSet } from '../support/sets.js';

/** A command to put faults in the way of. `IMAGE` stands for the version that is not running. */
export interface Scenario {
  name: string;
  /** The pods of all its workloads. */
  replicas: number;
  /** Its objects at a version, which `-f -` reads. By default the Deployment and Service `web`. */
  manifests?: (version: string) => object[];
  /** An HTTPRoute `web` points at its Service. */
  isRouted?: boolean;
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
const ROUTED = `--route web --route-header X-Canary:1 --settle 0 ${DRAIN}`;

export const scenarios: Scenario[] = [
  {
    name: 'recreate',
    replicas: 1,
    command: 'recreate web --image IMAGE --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 16,
  },
  {
    name: 'rolling',
    replicas: 2,
    command: 'rolling web --image IMAGE --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 12,
  },
  {
    name: 'drained-rolling',
    replicas: 2,
    command: `rolling web --image IMAGE --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 40,
  },
  {
    name: 'canary',
    replicas: 2,
    command: `canary web --image IMAGE --steps 50 --interval 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 40,
  },
  {
    name: 'blue-green',
    replicas: 1,
    command: `blue-green web --image IMAGE --hold 0 --settle 0 ${DRAIN}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 33,
  },
  {
    name: 'canary-abort',
    replicas: 2,
    setUp: `canary web --image IMAGE --weight 50 --settle 0 ${DRAIN}`,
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
    name: 'stateful-set',
    replicas: 2,
    manifests: (version) => [webStatefulSet({ image: `lab/web:${version}` })],
    command: 'canary web --image IMAGE --steps 50 --interval 0 --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 20,
  },
  {
    name: 'daemon-set',
    replicas: 2,
    manifests: (version) => [webDaemonSet({ image: `lab/web:${version}` })],
    command: 'rolling web --image IMAGE --settle 0',
    outcome: 'succeeded',
    losesNoRequest: false,
    writes: 16,
  },
  {
    name: 'routed-canary',
    replicas: 1,
    isRouted: true,
    command: `canary web --image IMAGE --steps 50 --interval 0 ${ROUTED}`,
    outcome: 'succeeded',
    losesNoRequest: true,
    writes: 45,
  },
  {
    name: 'routed-abort',
    replicas: 1,
    isRouted: true,
    setUp: `canary web --image IMAGE --weight 50 ${ROUTED}`,
    command: 'abort web',
    outcome: 'aborted',
    losesNoRequest: true,
    writes: 20,
  },
];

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
