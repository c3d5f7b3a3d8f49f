import type { PodSpec, PodTemplate, ServicePort } from '../kube/kinds.js';
import { Refusal } from '../refusal.js';

type Named = string | number;

function isTcp({ protocol = 'TCP' }: { protocol?: string }): boolean {
  return protocol === 'TCP';
}

function declaredIn({ containers, initContainers = [] }: PodSpec): { name?: string; containerPort: number }[] {
  return [...containers, ...initContainers].flatMap(({ ports = [] }) => ports).filter(isTcp);
}

export function numberOf(port: Named, spec: PodSpec): number | undefined {
  if (/^\d+$/.test(String(port))) return Number(port) >= 1 && Number(port) <= 65535 ? Number(port) : undefined;
  return declaredIn(spec).find(({ name }) => name === port)?.containerPort;
}

export function targetOf(port: ServicePort, spec: PodSpec): number | undefined {
  return isTcp(port) ? numberOf(port.targetPort ?? port.port, spec) : undefined;
}

/** The ports that the pods are known to have, the likeliest to serve HTTP first. */
function knownPorts(spec: PodSpec, served: ServicePort[]): number[] {
  const isHttp = ({ name = '', appProtocol, port }: ServicePort): boolean =>
    /^(http|web)(-|$)/.test(appProtocol ?? name) || port === 80;
  const probed = spec.containers.flatMap(
    ({ readinessProbe: probe }) => probe?.httpGet?.port ?? probe?.tcpSocket?.port ?? [],
  );
  const ports = [
    ...[...served.filter(isHttp), ...served].map((port) => targetOf(port, spec)),
    ...declaredIn(spec).map(({ containerPort }) => containerPort),
    ...probed.map((port) => numberOf(port, spec)),
  ];
  return [...new Set(ports.filter((port) => port !== undefined))];
}

/** The port that checks go to. Of the `asked` ones the last counts. */
export function portOf(spec: PodSpec, served: ServicePort[], asked: string[]): number | undefined {
  const port = asked.at(-1);
  return port === undefined ? knownPorts(spec, served)[0] : numberOf(port, spec);
}

/** Pods that declare no port at all are taken at the user's word. */
export function requirePort(
  {
    template: { spec },
    workload,
  }: { template: PodTemplate; workload: { kind: string; name: string; ports: ServicePort[] } },
  asked: string[],
): void {
  const known = knownPorts(spec, workload.ports);
  const port = portOf(spec, workload.ports, asked);
  if (port !== undefined && (known.length === 0 || known.includes(port))) return;
  const pods = `The pods of ${workload.kind.toLowerCase()}/${workload.name}`;
  if (asked.length === 0) throw new Refusal('PortNotFound', `${pods} declare no port, so name one with --check-port.`);
  const names = declaredIn(spec).flatMap(({ name }) => name ?? []);
  const choices = known.length > 0 ? ` They have: ${[...known, ...names].join(', ')}.` : '';
  const remedy = port === undefined ? '' : ' If they do listen on it, declare it as a containerPort.';
  throw new Refusal('PortNotFound', `${pods} have no port ${JSON.stringify(asked.at(-1))}.${choices}${remedy}`);
}
