import type { Address, Draft, Labels, Service } from '../kube/kinds.js';
import { derivedName } from '../kube/marks.js';
import { nameOf } from '../kube/objects.js';
import type { Plan } from '../model/steps.js';
import { Refusal } from '../refusal.js';
import { isPreview } from './services.js';

/** A Service's name is stricter than a workload's: no dots, a letter first, and 63 characters. */
export function previewName(workload: string): string {
  return derivedName(workload.replaceAll('.', '-').replace(/^(?=\d)/, 'x-'), 'preview', 63);
}

export function previewOf(workload: Address, services: readonly Service[] = []): Service | undefined {
  return services.find((service) => isPreview(service) && nameOf(service) === previewName(nameOf(workload)));
}

export function checkPreviewName(workload: Address, services: Service[], plan: Plan): void {
  if (plan.some((step) => step.kind === 'stage' && step.preview)) checkPreviewIsFree(nameOf(workload), services);
}

export function checkPreviewIsFree(workload: string, services: Service[]): void {
  const name = previewName(workload);
  if (services.some((service) => nameOf(service) === name && !isPreview(service)))
    throw new Refusal('PreviewNameTaken', `service/${name} exists already, and the preview Service needs that name.`);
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
