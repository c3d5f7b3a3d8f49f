/**
 * For routers that change the route itself. Its own state is kept in an annotation on it, so that releases can share
 * it, and so that it can be freed without a record.
 */
import stringify from 'safe-stable-stringify';
import { z } from 'zod';
import type { AnyObject, ManagedFields, Resource } from '../kube/kinds.js';
import { HELD_ANNOTATION } from '../kube/marks.js';
import { annotating, edit, returnFields, type Write } from '../kube/writes.js';
import { type Diversion, diversionSchema } from './router.js';

const NOTE = 'Changed by a release under way. To free it, run `rollout abort` for each workload in `diversions`.';

export const holdSchema = z.object({
  owners: z.array(z.custom<ManagedFields>()),
  /** By workload. */
  diversions: z.record(z.string(), diversionSchema),
});
type Hold = z.infer<typeof holdSchema>;

/** The write that gives the route this `spec` and this hold. */
export function holding<H extends Hold>(route: AnyObject, resource: Resource, spec: unknown, hold: H): Write[] {
  const marks = { [HELD_ANNOTATION]: stringify({ ...hold, note: NOTE }) };
  return asOne(
    route,
    resource,
    edit(route, (draft) => Object.assign(draft, { spec }), marks),
  );
}

/**
 * The write that takes off a hold that has no diversion left. Taking a field away makes nobody its owner, so the owners
 * can come back in the write that removes their record.
 */
export function releasing(route: AnyObject, resource: Resource, hold: Hold | undefined): Write[] {
  if (!hold || Object.keys(hold.diversions).length > 0) return [];
  const unmarking = annotating(route, { [HELD_ANNOTATION]: undefined });
  return asOne(route, resource, [...unmarking, ...returnFields(route, hold.owners)]);
}

/** The annotation is written with sorted keys, and must give the same route when it is read. */
export function inOrder(diversions: Hold['diversions']): Diversion[] {
  return Object.keys(diversions)
    .sort()
    .flatMap((workload) => diversions[workload] ?? []);
}

/** For a dry run, which must not fail because a controller has written the status meanwhile. */
export function unconditional(write: Write): Write {
  return write.verb === 'patch' ? { ...write, operations: write.operations.filter(({ op }) => op !== 'test') } : write;
}

function asOne(object: AnyObject, resource: Resource, writes: Write[]): Write[] {
  const operations = writes.flatMap((write) => (write.verb === 'patch' ? write.operations : []));
  return operations.length > 0 ? [{ verb: 'patch', object, resource, operations, movesTraffic: true }] : [];
}
