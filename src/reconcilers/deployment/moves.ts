import { denialOf, rejected } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import { type Pod, type Service, titleOf } from '../../kube/objects.js';
import type { Plan } from '../../model/steps.js';
import { roomForShift } from '../../model/weights.js';
import { isHeadless, publishesUnready } from '../../services/services.js';
import { draining, lowering, pinning } from './dry-runs.js';
import type { Spec } from './state.js';
import { lackOfRoom } from './warnings.js';

export interface Findings {
  /** The Services that select the pods, and those among them that are the workload's alone. */
  selecting: Service[];
  own: Service[];
  oldPod?: Pod;
  hash: string;
  /** A stage or a route needs the Services kept to the old pods. */
  isStaged: boolean;
  isRouted: boolean;
  hasOneRevision: boolean;
}

/** How a release with a candidate moves its pods, given what the cluster allows. */
export interface Moves extends Pick<Spec, 'addOnly' | 'resizesApart'> {
  switched: Service[];
  warnings: string[];
}

/**
 * A pod leaves a Service either by a pin or by losing labels, and the old side either shrinks or stays whole. Where
 * a policy denies one way, the release takes the other, and it is refused only if none is left.
 */
export async function chooseMoves(client: Client, spec: Spec, plan: Plan, found: Findings): Promise<Moves> {
  const { before, policyKeys } = spec;
  const { selecting, oldPod, isStaged, isRouted } = found;
  const { switched, warnings } = await pinnable(client, spec, found);
  const isAllSwitched = switched.length === selecting.length;
  const sharesByPods = !isStaged && !isRouted;
  const drains = oldPod && selecting.length > 0 ? draining(oldPod, selecting, policyKeys) : [];
  const lowers = sharesByPods && !spec.addOnly && before.spec.replicas > 1;
  const [loweringDenial, ...drainDenials] = await Promise.all([
    lowers ? denialOf(client, lowering(before)) : undefined,
    ...drains.map(({ write }) => denialOf(client, write)),
  ]);

  const mayAdd = sharesByPods && !isSurgeFixed(spec, plan);
  const mayPin = mayAdd && isAllSwitched && found.hasOneRevision;
  const beside = (cause: string, resizesApart?: true): Moves => {
    const warning = `${cause}, so new pods are added beside the old ones, whatever the surge`;
    return { switched, addOnly: true, resizesApart, warnings: [...warnings, warning] };
  };
  const denied = drainDenials.findIndex(Boolean);
  if (denied >= 0) {
    const purpose = drains[denied]?.purpose ?? '';
    // A stage drains single pods only in a rollback that finds the old side gone, and that can wait for all of it.
    if (isStaged && isAllSwitched) return { switched, addOnly: spec.addOnly, resizesApart: true, warnings };
    if (mayPin) return beside(`the cluster does not let the release ${purpose}`, true);
    const remedy = "`rollout blue-green` and plain `rollout rolling` change no pod's labels.";
    throw rejected(purpose, drainDenials[denied] ?? '', remedy);
  }
  // Pods that find each other through a headless Service may need it in order to get ready.
  const publishing = selecting.find((service) => publishesUnready(service) && !isHeadless(service));
  if (publishing && mayPin && (await lackOfRoom(client, spec, before.spec.replicas)).length === 0)
    return beside(`${titleOf(publishing)} publishes pods that are not ready`, true);
  if (!loweringDenial) return { switched, addOnly: spec.addOnly, warnings };
  if (mayAdd) return beside('the cluster does not let the release lower its replicas');
  throw rejected(`lower the replicas of ${titleOf(before)}`, loweringDenial, 'Plain `rollout rolling` does not.');
}

async function pinnable(
  client: Client,
  { before }: Spec,
  { own, hash, isStaged, isRouted }: Findings,
): Promise<Pick<Moves, 'switched' | 'warnings'>> {
  const denials = await Promise.all(own.map((service) => denialOf(client, pinning(service, before, hash))));
  const warnings = own.flatMap((service, index) => {
    const denial = denials[index];
    if (!denial) return [];
    if (isStaged || isRouted)
      throw rejected(
        `change the selector of ${titleOf(service)}`,
        denial,
        '`rollout canary` without --route does not.',
      );
    return [`the cluster does not let the release change ${titleOf(service)}, so pods leave it one by one`];
  });
  return { switched: own.filter((_, index) => !denials[index]), warnings };
}

/** The user has asked for a surge, or has no room for any. */
function isSurgeFixed({ before: { spec } }: Spec, plan: Plan): boolean {
  return plan.some(
    (step) =>
      step.kind === 'shift' &&
      (step.limits?.maxSurge !== undefined || roomForShift(spec.strategy, step.limits, spec.replicas).surge === 0),
  );
}
