import type { WorkloadKind } from '../kube/kinds.js';
import type { ReconcilerType, RecordEntry } from '../model/reconciler.js';
import { hooks } from './app/hook.js';
import { prunes } from './app/prune.js';
import { revisions } from './app/revision.js';
import { daemonSet } from './daemonset/kind.js';
import { deploymentDriver } from './deployment/driver.js';
import { pairs } from './paired-deployments/reconciler.js';
import { joinPair } from './paired-deployments/status.js';
import { setDriver } from './pod-set/driver.js';
import { plainObjects } from './resource/reconciler.js';
import { statefulSet } from './statefulset/kind.js';
import type { Driver } from './workload/driver.js';
import { installsBy } from './workload/install.js';
import type { WorkloadStatus } from './workload/status.js';

export const drivers: Record<WorkloadKind, Driver> = {
  Deployment: deploymentDriver,
  StatefulSet: setDriver(statefulSet),
  DaemonSet: setDriver(daemonSet),
};

const byRole = { object: plainObjects, pair: pairs, install: installsBy(drivers) };

const byAction: Record<string, ReconcilerType | undefined> = { delete: prunes, record: revisions, hook: hooks };

export function typeOf({ role, kind, action = 'update' }: RecordEntry): ReconcilerType {
  return byAction[action] ?? (role ? byRole[role] : drivers[kind as WorkloadKind]);
}

/** The statuses with their real shares, where one entry of the release moves traffic between several workloads. */
export function withSharedTraffic(statuses: WorkloadStatus[], entries: RecordEntry[]): WorkloadStatus[] {
  return entries.filter(({ role }) => role === 'pair').reduce(joinPair, statuses);
}
