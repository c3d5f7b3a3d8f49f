import type { Service } from '../kube/kinds.js';
import { HASH_LABEL } from '../kube/marks.js';
import { nameOf, titleOf } from '../kube/objects.js';
import { Refusal, suggest } from '../refusal.js';
import { pinOf } from './services.js';

export interface ServiceFindings {
  workload: string;
  /** Every Service in the namespace, and those that select the workload's pods. */
  all: Service[];
  selecting: Service[];
  /** For each Service that selects other pods too, the title of one of them or of their workload. */
  shared: Map<Service, string>;
}

/**
 * The Services to pin. One that also selects other workloads never is, since a pin would cut them off: old
 * pods leave it one by one instead. That cannot keep a staged version from traffic, so the user must say so.
 */
export function chooseServices(
  { workload, all, selecting, shared }: ServiceFindings,
  named: string[],
  isStaged: boolean,
): Service[] {
  for (const name of named) {
    if (selecting.some((service) => nameOf(service) === name)) continue;
    const problem = all.some((service) => nameOf(service) === name)
      ? `does not select the pods of ${workload}`
      : 'does not exist';
    throw new Refusal('ServiceNotFound', `service/${name} ${problem}. ${suggest(name, selecting.map(nameOf))}`);
  }
  const chosen = named.length > 0 ? selecting.filter((service) => named.includes(nameOf(service))) : selecting;
  const conflict = chosen.find((service) => shared.has(service));
  if (conflict && isStaged) {
    const own = selecting.filter((service) => !shared.has(service)).map((service) => `--service ${nameOf(service)}`);
    const remedy =
      own.length > 0
        ? `Name what to switch: ${own.join(' ')}`
        : 'Give the workload a Service of its own and name it with --service';
    const problem = `${titleOf(conflict)} also selects pods that are not of ${workload}, such as ${shared.get(conflict)}`;
    throw new Refusal(
      'SharedService',
      `${problem}, and switching it would cut them off. ${remedy}, or use \`rollout canary\`.`,
    );
  }
  return chosen.filter((service) => !shared.has(service));
}

/** A Service that its owner has tied to one revision would select nothing after any release. */
export function refusePinned(selecting: Service[]): void {
  const pinned = selecting.find((service) => pinOf(service) !== undefined);
  if (!pinned) return;
  throw new Refusal(
    'ServicePinned',
    `${titleOf(pinned)} selects on ${HASH_LABEL}, so it would never select the new pods. Take that label out of its selector.`,
  );
}
