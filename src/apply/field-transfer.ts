import type { Operation } from 'fast-json-patch';
import type { AnyObject, ManagedFields } from '../kube/kinds.js';
import { KUBECTL_MANAGER } from '../kube/marks.js';
import { expect, type Write } from '../kube/writes.js';

/** The field manager that will write an object next, and would conflict with the fields that kubectl's name owns. */
export type NextFieldManager = Pick<ManagedFields, 'manager' | 'operation'>;

export const KUBECTL_SERVER_SIDE: NextFieldManager = { manager: 'kubectl', operation: 'Apply' };

/** The write that gives kubectl's fields to the next manager: none if it has some already. */
export function transferFields(object: AnyObject, heir: NextFieldManager): Write[] {
  const { managedFields = [] } = object.metadata;
  const hasFields = managedFields.some(
    ({ manager, operation }) => manager === heir.manager && operation === heir.operation,
  );
  if (hasFields || !managedFields.some(({ manager }) => manager === KUBECTL_MANAGER)) return [];
  return [{ verb: 'patch', object, operations: [expect(object, 'resourceVersion'), fieldTransfer(object, heir)] }];
}

/** Renames the entry, as kubectl does when it moves an object to server-side apply. */
export function fieldTransfer({ metadata: { managedFields = [] } }: AnyObject, heir: NextFieldManager): Operation {
  const value = managedFields.map((entry) => (entry.manager === KUBECTL_MANAGER ? { ...entry, ...heir } : entry));
  return { op: 'add', path: '/metadata/managedFields', value };
}
