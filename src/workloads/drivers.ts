import type { WorkloadKind } from '../kube/objects.js';
import { deploymentDriver } from './deployment/driver.js';
import type { Driver } from './driver.js';

export const drivers: Record<WorkloadKind, Driver> = {
  Deployment: deploymentDriver,
  StatefulSet: deploymentDriver,
  DaemonSet: deploymentDriver,
};
