import type { ClusterReader } from '../apply/cluster-reader.js';
import type { Session } from '../engine/session.js';
import { addressOf, titleOf } from '../kube/objects.js';
import { type Plan, usesCandidate } from '../model/steps.js';
import { Refusal } from '../refusal.js';
import type { ReleaseArgs } from './args.js';
import { findPairing, type Pairing } from './pairing.js';
import type { ResolvedTarget } from './target.js';

/** The Deployment that `--with` names is read and locked with the target, as one in the manifests is. */
export function withSecond({ namespace }: Session, args: ReleaseArgs): ReleaseArgs {
  const { target, change } = args;
  if (change.second === undefined) return args;
  const objects = [addressOf('Deployment', namespace, change.second), ...(target.objects ?? [])];
  return { ...args, target: { ...target, objects } };
}

/** The user's own pair, if the command is about one. Only a plan that runs two versions side by side has a use for it. */
export async function pairingOf(
  around: ClusterReader,
  { change, strategy }: ReleaseArgs,
  { named }: ResolvedTarget,
  plan: Plan,
): Promise<Pairing | undefined> {
  const { second, manifests, images } = change;
  const isPossible = usesCandidate(plan) && plan.every((step) => !('limits' in step));
  // Without a pair, images give a target that is not in the manifests a meaning of its own.
  if (!isPossible && second === undefined && images.length > 0) return undefined;
  const pairing = await findPairing(around, { named, second, located: manifests?.located ?? [] });
  if (!pairing || isPossible) return pairing;
  const [first, other] = [titleOf(pairing.first), titleOf(pairing.second)];
  const alone = second === undefined ? `, or leave out the target to release ${other} by itself` : '';
  throw new Refusal(
    'InvalidOption',
    `\`rollout ${strategy.name}\` replaces the pods of one Deployment, and cannot move from ${first} to ${other}. Use \`rollout blue-green\` or \`rollout canary\`${alone}.`,
  );
}
