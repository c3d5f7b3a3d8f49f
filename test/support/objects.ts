import { cluster } from './app.js';
import { startCommand } from './command.js';
import { asList, webDeployment } from './manifests.js';

export const configMap = (name, data) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data });
export const secret = (name, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });
export const namespaceNamed = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
export const inNamespace = (namespace, object) => ({ ...object, metadata: { ...object.metadata, namespace } });

/** Pods are what a test costs: these have one, and none. */
export const single = (options = {}) => webDeployment({ replicas: 1, ...options });
export const idle = (options = {}) => webDeployment({ replicas: 0, ...options });

/** Runs the command without `--namespace`, as manifests that name their own namespaces need. */
export async function rolloutAnywhere(expect, line: string, items: object[], code = 0) {
  const ended = await startCommand([...line.split(' '), '-f', '-', '-o', 'json'], cluster.env, asList(items)).ended;
  expect(ended.code, ended.stderr).toBe(code);
  return ended;
}

/** Deletes something outside the test's namespace after the test, if it came to exist. */
export function deleteAfter(onTestFinished, path: string) {
  onTestFinished(() => cluster.api('DELETE', path).catch(() => undefined));
}
