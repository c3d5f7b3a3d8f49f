import { addressOf } from '../kube/objects.js';
import type { ReleaseOrder } from './proposal.js';
import type { Session } from './session.js';

/** The Deployment that `--with` names is surveyed and locked with the target, as one in the manifests is. */
export function withSecond({ namespace }: Session, order: ReleaseOrder): ReleaseOrder {
  const { target, change } = order;
  if (change.second === undefined) return order;
  const objects = [addressOf('Deployment', namespace, change.second), ...(target.objects ?? [])];
  return { ...order, target: { ...target, objects } };
}
