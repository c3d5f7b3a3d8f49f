import type { Session } from '../engine/session.js';
import { groupBy } from '../group-by.js';
import type { Address, WorkloadKind } from '../kube/kinds.js';
import { isWorkload } from '../kube/objects.js';
import { missingPermissions, type Need, needsOf } from '../kube/permissions.js';
import type { Plan } from '../model/steps.js';
import { drivers } from '../reconcilers/registry.js';
import { Refusal } from '../refusal.js';

/** What is needed in the namespace of one object. */
export interface Demand {
  address: Address;
  needs: Need[];
}

/** The lock, and the record or its anchor. */
const BESIDE_WORKLOADS = needsOf({ ConfigMap: ['get', 'list', 'create', 'update', 'delete'] });
const FOR_THE_RECORD = [...BESIDE_WORKLOADS, ...needsOf({ Secret: ['get', 'create', 'delete'] })];

export function demandOf(workload: Address, plan: Plan): Demand {
  return { address: workload, needs: drivers[workload.kind as WorkloadKind].needs(plan) };
}

/** Names all that is missing at once, before a release could get stuck half-way for want of it. */
export async function checkPermissions({ client }: Session, home: string, demands: Demand[]): Promise<void> {
  const all = [
    ...demands.flatMap(({ address, needs }) =>
      [...needs, ...(isWorkload(address) ? BESIDE_WORKLOADS : [])].map((need) => ({
        ...need,
        namespace: need.namespace ?? address.metadata.namespace ?? home,
      })),
    ),
    ...FOR_THE_RECORD.map((need) => ({ ...need, namespace: home })),
  ];
  const lines = await Promise.all(
    groupBy(all, ({ namespace }) => namespace).map(async (needs) => {
      const [{ namespace }] = needs;
      const missing = await missingPermissions(client, namespace, needs);
      return missing.length > 0 ? [`These rights are missing in namespace "${namespace}": ${missing.join(', ')}.`] : [];
    }),
  );
  if (lines.flat().length === 0) return;
  throw new Refusal(
    'Forbidden',
    `${lines.flat().join('\n')} The stock "edit" role has all that workloads, Services and configuration need.`,
  );
}
