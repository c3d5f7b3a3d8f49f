import { isDeepStrictEqual } from 'node:util';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { type DryRunWrite, denialOf, dryRunWrites, overwrite, rejected } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import type { Deployment, DeploymentStrategy, Draft, Pod, PodTemplate, Service } from '../../kube/kinds.js';
import { HASH_LABEL, LAST_RELEASE_ANNOTATION, RELEASE_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import { annotate, referenceTo, titleOf } from '../../kube/objects.js';
import { withoutHash } from '../../kube/pod-template.js';
import { create, remove, type Write } from '../../kube/writes.js';
import type { Plan } from '../../model/steps.js';
import { limitsOf, roomFor, roomForShift } from '../../model/weights.js';
import { labelsToRemove } from '../../services/drain.js';
import { isHeadless, publishesUnready } from '../../services/services.js';
import { describeEnding, holding } from '../workload/annotations.js';
import { candidateFor } from './candidate.js';
import { HANDS_OFF } from './patch.js';
import { strategyFor } from './replace.js';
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
export async function chooseMoves(reader: ClusterReader, spec: Spec, plan: Plan, found: Findings): Promise<Moves> {
  const { client } = reader;
  const { before, policyKeys } = spec;
  const { selecting, oldPod, isStaged, isRouted } = found;
  const { switched, warnings } = await pinnable(client, spec, found);
  const isAllSwitched = switched.length === selecting.length;
  const sharesByPods = !isStaged && !isRouted;
  const drains = oldPod && selecting.length > 0 ? draining(oldPod, selecting, policyKeys) : [];
  const lowers = sharesByPods && !spec.addOnly && before.spec.replicas > 1;
  const [loweringDenial, ...drainDenials] = await Promise.all([
    // One old pod stays to the end.
    lowers ? denialOf(client, patching(before, { replicas: 1 })) : undefined,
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
  if (publishing && mayPin && (await lackOfRoom(reader, spec, before.spec.replicas)).length === 0)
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

const ID = 'rehearsal';

/** Each strategy that the controller will be given, beside the old template, which a rollback writes with it. */
export function dryRunReplacement(client: Client, { before }: Spec, plan: Plan): Promise<void> {
  const step = plan.findLast((each) => each.kind === 'replace' || each.kind === 'shift');
  const method = step?.kind === 'replace' ? step.method : 'rolling';
  const limits = limitsOf(before.spec.strategy, step?.limits);
  const isGuarded = method === 'rolling' && roomFor(limits, before.spec.replicas).surge > 0;
  const asked = strategyFor(method, limits);
  const strategies: DeploymentStrategy[] = [
    ...(isGuarded ? [strategyFor(method, { ...limits, maxUnavailable: 0 })] : []),
    ...(isGuarded && isDeepStrictEqual(asked, before.spec.strategy) ? [] : [asked]),
  ];
  const purpose = `annotate ${titleOf(before)}, set its strategy, and be able to write its present template back`;
  return dryRunWrites(
    client,
    strategies.map((strategy) => ({ purpose, write: patching(before, { strategy }) })),
    '`kubectl apply` or `kubectl set image` can make the change without a way back.',
  );
}

/** What no release with a candidate can do without. */
export async function dryRunCandidate(client: Client, spec: Spec): Promise<void> {
  const { before, template, serving, candidate } = spec;
  if (!serving || !candidate) return;
  const { replicaSet } = serving;
  const title = titleOf(before);
  const emptying = holding(replicaSet, ID, before, (draft) => Object.assign(draft.spec, { replicas: 0 }));
  const dryRuns: DryRunWrite[] = [
    {
      purpose: `pause ${title}, and be able to write its present template back`,
      write: patching(before, { paused: true }),
    },
    { purpose: `set ${title} to Recreate while it is paused`, write: patching(before, { ...HANDS_OFF, template }) },
    {
      purpose: 'create a ReplicaSet for the new pods',
      write: create(candidateFor({ ...spec, candidate }, before, { id: ID, key: ID }, replicaSet, 1)),
    },
    { purpose: `scale the ReplicaSets of ${title}`, write: emptying },
    { purpose: 'be able to delete the ReplicaSet of the new pods', write: remove(replicaSet) },
  ];
  await dryRunWrites(client, dryRuns, 'Plain `rollout rolling` leaves the pods to the Deployment, and may be allowed.');
}

/** A rollback has to start again the old pods that the release has stopped. Resolves to whether it surely can. */
export async function dryRunOldPods(client: Client, { before, serving, template }: Spec): Promise<boolean> {
  if (!serving?.ready) return false;
  const denialFor = async ({ metadata, spec }: PodTemplate): Promise<string | undefined> => {
    const { name, namespace } = serving.replicaSet.metadata;
    const ownerReferences = [{ ...referenceTo(serving.replicaSet), controller: true }];
    const marks = { name: '', generateName: `${name}-`, namespace, ownerReferences };
    const pod: Draft<'Pod'> = { kind: 'Pod', metadata: { ...metadata, ...marks }, spec };
    const denial = await denialOf(client, create(pod));
    // The quota is asked last, and has room once other pods have stopped.
    return denial && !/exceeded quota/.test(denial) ? denial : undefined;
  };
  const denial = await denialFor(withoutHash(serving.replicaSet.spec.template));
  // What denies both versions may be meant for us and not for the controller. If not, no old pod is stopped.
  if (denial && !(await denialFor(template)))
    throw rejected(
      `be able to start the present pods of ${titleOf(before)} again`,
      denial,
      '`rollout blue-green` keeps them running until the new ones have passed.',
    );
  return !denial;
}

function pinning(service: Service, deployment: Deployment, hash: string): Write {
  return holding(service, ID, deployment, (draft) => {
    draft.spec.selector = { ...draft.spec.selector, [HASH_LABEL]: hash };
  });
}

/** The writes that drain one pod. */
export function draining(pod: Pod, services: Service[], policyKeys: string[]): DryRunWrite[] {
  const labels = labelsToRemove(pod.metadata.labels ?? {}, services, policyKeys);
  const detaching = overwrite(pod, ({ metadata }) => {
    metadata.labels = { ...metadata.labels, [RELEASE_LABEL]: ID, [WORKLOAD_LABEL]: ID };
    for (const key of labels) delete metadata.labels[key];
  });
  return [
    { purpose: `drain a pod by taking off its labels ${labels.join(', ')}`, write: detaching },
    { purpose: 'delete a pod that has drained', write: remove(pod) },
  ];
}

export function patching(before: Deployment, fields: Partial<Deployment['spec']>): Write {
  return holding(before, ID, before, (draft) => {
    Object.assign(draft.spec, fields);
    annotate(draft, { [LAST_RELEASE_ANNOTATION]: describeEnding({ id: ID }, 'aborted', { before }) });
  });
}
