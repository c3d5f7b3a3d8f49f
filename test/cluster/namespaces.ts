import { randomUUID } from 'node:crypto';
import type { Api } from './api.js';

const NAMESPACES = '/api/v1/namespaces';
const FINISHED = 'test-finished';

/** What keeps the cluster busy or shows in `status -A`, with owners before what they own. */
const BUSY = {
  '/apis/apps/v1': ['deployments', 'statefulsets', 'daemonsets', 'replicasets'],
  '/apis/batch/v1': ['cronjobs', 'jobs'],
  '/apis/autoscaling/v2': ['horizontalpodautoscalers'],
  '/apis/gateway.networking.k8s.io/v1': ['httproutes', 'grpcroutes'],
  '/apis/networking.k8s.io/v1': ['ingresses'],
  '/apis/traefik.io/v1alpha1': ['ingressroutes', 'traefikservices'],
  '/api/v1': ['pods', 'services', 'configmaps'],
};

/** Resolves to the name of a new namespace, once it accepts pods. */
export async function createNamespace(api: Api, name = `test-${randomUUID().slice(0, 8)}`) {
  await api('POST', NAMESPACES, { metadata: { name } });
  // A token costs each pod a mount, a signature and a watch. A pod that needs one asks for it.
  const account = { metadata: { name: 'default' }, automountServiceAccountToken: false };
  const accounts = `${NAMESPACES}/${name}/serviceaccounts`;
  // The controller may be first.
  await api('POST', accounts, account).catch(() => api('PUT', `${accounts}/default`, account));
  return name;
}

/**
 * Stops all that runs in a namespace. Deleting it would cost a fifth of a short test: its controller waits five
 * seconds, goes through thirty kinds again and again until the pods are gone, and deletes each event by itself.
 */
export async function emptyNamespace(api: Api, name: string) {
  // The one ConfigMap that is spared would be made again.
  const query = 'gracePeriodSeconds=0&fieldSelector=metadata.name!=kube-root-ca.crt';
  for (const [group, resources] of Object.entries(BUSY)) {
    for (const resource of resources) {
      try {
        await api('DELETE', `${group}/namespaces/${name}/${resource}?${query}`);
      } catch (error) {
        // The Gateway API may not be installed. Any other refusal, as by a test's policy, is left to the controller.
        if (error.status !== 404) return void (await api('DELETE', `${NAMESPACES}/${name}`));
      }
    }
  }
  await api('PATCH', `${NAMESPACES}/${name}`, { metadata: { labels: { [FINISHED]: '' } } });
}

/** For a cluster that outlives the tests. */
export async function deleteEmptiedNamespaces(api: Api) {
  const { items } = await api('GET', `${NAMESPACES}?labelSelector=${FINISHED}`);
  // Another run on the same cluster may be first.
  await Promise.allSettled(items.map(({ metadata }) => api('DELETE', `${NAMESPACES}/${metadata.name}`)));
}
