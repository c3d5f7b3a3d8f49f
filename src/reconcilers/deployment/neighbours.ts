import type { ClusterReader } from '../../apply/cluster-reader.js';
import { ignoring } from '../../kube/errors.js';
import type { Deployment, Pod, ReplicaSet, Service } from '../../kube/kinds.js';
import { derivedName, HASH_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import { controllerOf, titleOf } from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { formatSelector, keysOf, matches } from '../../kube/selectors.js';
import { servicesFor, unpinnedSelector } from '../../services/services.js';

/**
 * For each of these Services that also selects another workload, the title of that workload or of one of its pods.
 * One that has no pods now may get some at any moment. `kin` are the Deployments that count as the same.
 */
export async function findShared(
  reader: ClusterReader,
  deployment: Deployment,
  services: Service[],
  revisions: ReplicaSet[],
  kin: Deployment[] = [],
): Promise<Map<Service, string>> {
  if (services.length === 0) return new Map();
  const { name, namespace, uid } = deployment.metadata;
  const isOwn = (pod: Pod): boolean => {
    const owner = controllerOf(pod);
    const { [HASH_LABEL]: hash = '', [WORKLOAD_LABEL]: origin } = pod.metadata.labels ?? {};
    return (
      origin === uid ||
      owner?.name === derivedName(name, hash) ||
      revisions.some((each) => each.metadata.uid === owner?.uid)
    );
  };
  const family = [deployment, ...kin].map(titleOf);
  const others = (await reader.workloads(namespace)).filter((each) => !family.includes(titleOf(each)));
  const found = services.map(async (service): Promise<[Service, string][]> => {
    const labelSelector = formatSelector({ matchLabels: unpinnedSelector(service) });
    const stranger =
      others.find(({ spec }) => servicesFor([service], spec.template.metadata?.labels ?? {}).length > 0) ??
      (await reader.client.list('Pod', namespace, { labelSelector })).find((pod) => isLive(pod) && !isOwn(pod));
    return stranger ? [[service, titleOf(stranger)]] : [];
  });
  return new Map((await Promise.all(found)).flat());
}

/** The label keys by which NetworkPolicies select the Deployment's pods, as their subject or as a peer. */
export async function findPolicyKeys(reader: ClusterReader, { metadata, spec }: Deployment): Promise<string[]> {
  const policies = (await reader.list('NetworkPolicy', metadata.namespace).catch(ignoring(403))) ?? [];
  const selectors = policies.flatMap(({ spec: policy }) => {
    // client-node's types call the field `_from`; on the wire it is `from`.
    const ingress = (policy.ingress ?? []) as { from?: NonNullable<typeof policy.ingress>[number]['_from'] }[];
    const peers = [
      ...ingress.flatMap((rule) => rule.from ?? []),
      ...(policy.egress ?? []).flatMap((rule) => rule.to ?? []),
    ];
    return [policy.podSelector ?? {}, ...peers.map((peer) => peer.podSelector ?? {})];
  });
  return [...new Set(selectors.filter((selector) => matches(selector, spec.template.metadata.labels)).flatMap(keysOf))];
}
