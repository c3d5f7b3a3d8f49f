import type { Client } from '../../kube/client.js';
import { ignoring } from '../../kube/errors.js';
import { derivedName, HASH_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import { controllerOf, type Deployment, nameOf, type Pod, type ReplicaSet, type Service } from '../../kube/objects.js';
import { isLive } from '../../kube/pods.js';
import { formatSelector, keysOf, matches } from '../../kube/selectors.js';
import { unpinnedSelector } from '../../traffic/services.js';
import type { Surroundings } from '../surroundings.js';

/** For each of these Services that also selects another workload's pods, the name of one such pod. */
export async function findShared(
  client: Client,
  deployment: Deployment,
  services: Service[],
  revisions: ReplicaSet[],
): Promise<Map<Service, string>> {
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
  const found = services.map(async (service): Promise<[Service, string][]> => {
    const pods = await client.list('Pod', namespace, {
      labelSelector: formatSelector({ matchLabels: unpinnedSelector(service) }),
    });
    const stranger = pods.find((pod) => isLive(pod) && !isOwn(pod));
    return stranger ? [[service, nameOf(stranger)]] : [];
  });
  return new Map((await Promise.all(found)).flat());
}

/** The label keys by which NetworkPolicies select the Deployment's pods, as their subject or as a peer. */
export async function findPolicyKeys(around: Surroundings, { metadata, spec }: Deployment): Promise<string[]> {
  const policies = (await around.list('NetworkPolicy', metadata.namespace).catch(ignoring(403))) ?? [];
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
