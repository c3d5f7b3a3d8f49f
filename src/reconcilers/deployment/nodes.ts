import type { ClusterReader } from '../../apply/cluster-reader.js';
import { ignoring } from '../../kube/errors.js';
import type { ClusterNode, PodSpec } from '../../kube/kinds.js';
import { containersOf } from '../../kube/pods.js';
import { matches } from '../../kube/selectors.js';
import { splitImage } from '../../manifests/image.js';

/** A node's description is large, and an image is seldom on all of so many. */
const MOST_NODES_WITH_IMAGES = 50;

/** Those that the pod's node selector and tolerations allow. */
export function usableBy(pod: PodSpec, nodes: ClusterNode[]): ClusterNode[] {
  const tolerated = (key: string): boolean => pod.tolerations?.some((each) => !each.key || each.key === key) ?? false;
  return nodes.filter(
    (node) =>
      matches({ matchLabels: pod.nodeSelector }, node.metadata?.labels) &&
      (node.spec?.taints ?? []).every((taint) => taint.effect === 'PreferNoSchedule' || tolerated(taint.key)),
  );
}

/** Whether the pod would start without a registry on whichever node it gets. */
export async function needsNoPull(reader: ClusterReader, pod: PodSpec): Promise<boolean> {
  const containers = containersOf(pod);
  if (containers.some(({ imagePullPolicy }) => imagePullPolicy === 'Always')) return false;
  const nodes = usableBy(pod, (await reader.nodes(MOST_NODES_WITH_IMAGES).catch(ignoring(403, 404))) ?? []);
  return nodes.length > 0 && nodes.every((node) => containers.every(({ image = '' }) => hasImage(node, image)));
}

function hasImage({ status }: ClusterNode, image: string): boolean {
  const spelledOut = (reference: string): string => {
    const { repository, tag = 'latest', digest } = splitImage(reference);
    return digest ? `${repository}@${digest}` : `${repository}:${tag}`;
  };
  return (status?.images ?? []).some(({ names }) => names?.map(spelledOut).includes(spelledOut(image)));
}
