import { derivedName } from '../kube/marks.js';
import type { Draft, Labels, Service } from '../kube/objects.js';

/** A Service's name is stricter than a workload's: no dots, a letter first, and 63 characters. */
export function previewName(workload: string): string {
  return derivedName(workload.replaceAll('.', '-').replace(/^(?=\d)/, 'x-'), 'preview', 63);
}

/** A Service inside the cluster with the ports of the given ones. It never takes a node port or a load balancer. */
export function previewService(
  metadata: Draft['metadata'],
  selector: Labels,
  services: readonly Service[],
): Draft<'Service'> {
  const all = services.flatMap((service) => service.spec.ports ?? []);
  const distinct = all.filter(
    (each, index) => all.findIndex(({ port, protocol }) => port === each.port && protocol === each.protocol) === index,
  );
  const ports = distinct.map(({ name, port, protocol, targetPort, appProtocol }, index) => {
    const isUsable = name && distinct.findIndex((other) => other.name === name) === index;
    return { name: isUsable ? name : `${protocol?.toLowerCase()}-${port}`, port, protocol, targetPort, appProtocol };
  });
  return { kind: 'Service', metadata, spec: { selector, ports, ...(ports.length === 0 && { clusterIP: 'None' }) } };
}
