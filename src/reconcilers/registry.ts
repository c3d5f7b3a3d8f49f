import type { WorkloadKind } from '../kube/objects.js';
import { daemonSet } from './daemonset/kind.js';
import { deploymentDriver } from './deployment/driver.js';
import { setDriver } from './pod-set/driver.js';
import { statefulSet } from './statefulset/kind.js';
import type { Driver } from './workload/driver.js';

export const drivers: Record<WorkloadKind, Driver> = {
  Deployment: deploymentDriver,
  StatefulSet: setDriver(statefulSet),
  DaemonSet: setDriver(daemonSet),
};
