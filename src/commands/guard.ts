import { type Environment, inSession } from '../engine/session.js';
import type { GuardOrders } from '../guard/orders.js';
import type { Result } from '../model/result.js';
import { builtIn } from './registry.js';
import { watch } from './watch.js';

export async function guard(
  { namespace, release, objects, options, everyMs }: GuardOrders,
  listeners: Omit<Environment, 'gates'>,
): Promise<{ ended: Result; isOver: boolean }> {
  const ended = await inSession({ ...listeners, namespace, gates: builtIn.gates }, (session) =>
    watch(session, { target: { objects }, id: release.id, options, everyMs }),
  );
  return { ended, isOver: ended.outcome === 'succeeded' || ended.restored };
}
