import { awkward, webDeployment } from './manifests.js';

/** Adds the key `NOTE`, whose awkward value changes whenever the others do. */
function withNote(data) {
  return { NOTE: awkward(data), ...data };
}

export const configMap = (name, data) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data: withNote(data),
});
export const secret = (name, stringData) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name },
  stringData: withNote(stringData),
});
export const namespaceNamed = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
export const inNamespace = (namespace, object) => ({ ...object, metadata: { ...object.metadata, namespace } });

/** Pods are what a test costs: these have one, and none. */
export const single = (options = {}) => webDeployment({ replicas: 1, ...options });
export const idle = (options = {}) => webDeployment({ replicas: 0, ...options });
