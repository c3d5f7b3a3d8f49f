import type { WorkloadKind } from '../kube/objects.js';
import { deploymentDriver } from './deployment/driver.js';
import type { Driver } from './driver.js';
import { daemonSet } from './sets/daemon-set.js';
import { setDriver } from './sets/driver.js';
import { statefulSet } from './sets/stateful-set.js';

export const drivers: Record<WorkloadKind, Driver> = {
  Deployment: deploymentDriver,
  StatefulSet: setDriver(statefulSet),
  DaemonSet: setDriver(daemonSet),
};
