import { isDeepStrictEqual } from 'node:util';
import { type DryRunWrite, denialOf, dryRunWrites, overwrite, rejected } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import { HASH_LABEL, LAST_RELEASE_ANNOTATION, RELEASE_LABEL, WORKLOAD_LABEL } from '../../kube/marks.js';
import {
  annotate,
  type Deployment,
  type DeploymentStrategy,
  type Draft,
  type Pod,
  type PodTemplate,
  referenceTo,
  type Service,
  titleOf,
} from '../../kube/objects.js';
import { withoutHash } from '../../kube/pod-template.js';
import { create, remove, type Write } from '../../kube/writes.js';
import type { Plan } from '../../model/steps.js';
import { limitsOf, roomFor } from '../../model/weights.js';
import { labelsToRemove } from '../../services/drain.js';
import { describeEnding, holding } from '../workload/annotations.js';
import { candidateFor, type Identity } from './candidate.js';
import { HANDS_OFF } from './patch.js';
import { strategyFor } from './replace.js';
import type { Spec } from './state.js';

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
    strategies.map((strategy) => ({ purpose, write: steering(before, { strategy }) })),
    '`kubectl apply` or `kubectl set image` can make the change without a way back.',
  );
}

/** What no release with a candidate can do without. */
export function dryRunCandidate(client: Client, spec: Spec, identity: Identity): Promise<void> {
  const { before, template, serving } = spec;
  if (!serving) return Promise.resolve();
  const { replicaSet } = serving;
  const title = titleOf(before);
  const emptying = holding(replicaSet, ID, before, (draft) => Object.assign(draft.spec, { replicas: 0 }));
  const dryRuns: DryRunWrite[] = [
    {
      purpose: `pause ${title}, and be able to write its present template back`,
      write: steering(before, { paused: true }),
    },
    { purpose: `set ${title} to Recreate while it is paused`, write: steering(before, { ...HANDS_OFF, template }) },
    {
      purpose: 'create a ReplicaSet for the new pods',
      write: create(candidateFor({ ...spec, candidate: identity }, before, { id: ID, key: ID }, replicaSet, 1)),
    },
    { purpose: `scale the ReplicaSets of ${title}`, write: emptying },
    { purpose: 'be able to delete the ReplicaSet of the new pods', write: remove(replicaSet) },
  ];
  return dryRunWrites(
    client,
    dryRuns,
    'Plain `rollout rolling` leaves the pods to the Deployment, and may be allowed.',
  );
}

/** A rollback has to start again the old pods that the release has stopped. */
export async function dryRunOldPods(client: Client, { before, serving, template }: Spec): Promise<void> {
  if (!serving?.ready) return;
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
}

export function pausing(deployment: Deployment): Write {
  return steering(deployment, { paused: true });
}

/** One old pod stays to the end. */
export function lowering(deployment: Deployment): Write {
  return steering(deployment, { replicas: 1 });
}

export function pinning(service: Service, deployment: Deployment, hash: string): Write {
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

function steering(before: Deployment, fields: Partial<Deployment['spec']>): Write {
  return holding(before, ID, before, (draft) => {
    Object.assign(draft.spec, fields);
    annotate(draft, { [LAST_RELEASE_ANNOTATION]: describeEnding({ id: ID }, 'aborted', { before }) });
  });
}
