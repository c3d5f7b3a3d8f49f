import type { TestProject } from 'vitest/node';
import { apiOf } from './api.js';
import { type ClusterHandle, startCluster } from './index.js';
import { deleteEmptiedNamespaces } from './namespaces.js';

declare module 'vitest' {
  interface ProvidedContext {
    cluster: ClusterHandle;
  }
}

/** Runs once for each project that needs the cluster: the first starts it, and provides it to all. */
export default async function provideCluster(project: TestProject) {
  const root = project.vitest.getRootProject();
  if (root.getProvidedContext().cluster) return;
  const { handle, wasUp, stop } = await startCluster();
  root.provide('cluster', handle);
  return wasUp ? () => deleteEmptiedNamespaces(apiOf(handle.kubeconfig)) : stop;
}
