import type { Client } from '../../kube/client.js';
import { hasStatus, ignoring } from '../../kube/errors.js';
import { derivedName, shortHash } from '../../kube/marks.js';
import {
  type Deployment,
  isObserved,
  nameOf,
  type Pod,
  type ReplicaSet,
  type Service,
  titleOf,
} from '../../kube/objects.js';
import { isReady } from '../../kube/pods.js';
import { formatSelector } from '../../kube/selectors.js';
import { differences } from '../../kube/writes.js';
import { keepsVersionsApart, usesCandidate, viaOf } from '../../plan/steps.js';
import { Refusal } from '../../refusal.js';
import { chooseServices, refusePinned } from '../../traffic/choice.js';
import { labelsToRemove } from '../../traffic/drain.js';
import { findRoutes } from '../../traffic/gateway/choice.js';
import { servicesFor } from '../../traffic/services.js';
import type { Intent, Prepared } from '../driver.js';
import type { Surroundings } from '../surroundings.js';
import { fingerprint } from '../template.js';
import { initialMemory } from './member.js';
import { findPolicyKeys, findShared } from './neighbours.js';
import { checkCandidate, checkFree, checkLimits, checkOneSideServes } from './refusals.js';
import { hashOf, isScaledUp, mostReady, podsOf, revisionOf, revisionsOf, revisionWith } from './revisions.js';
import { addRouting } from './routing.js';
import type { Subject } from './state.js';
import { warningsFor } from './warnings.js';

export async function prepare(around: Surroundings, before: Deployment, intent: Intent): Promise<Prepared<Subject>> {
  const { client } = around;
  const { namespace } = before.metadata;
  const { template, replicas, cause } = intent;
  checkLimits(before, intent.plan);

  // An autoscaler matters only to a release that sizes the sides itself.
  const isLeftToController = !usesCandidate(intent.plan) && intent.plan.some(({ kind }) => kind === 'replace');
  const labelSelector = formatSelector(before.spec.selector);
  const [replicaSets, pods, all, autoscaler] = await Promise.all([
    client.list('ReplicaSet', namespace, { labelSelector }),
    client.list('Pod', namespace, { labelSelector }),
    around.services(namespace),
    isLeftToController ? undefined : around.autoscalerOf(before),
  ]);
  const selecting = servicesFor(all, before.spec.template.metadata.labels);
  if (!intent.isReplacing) {
    checkFree(before, selecting);
    refusePinned(selecting);
  }

  const via = viaOf(intent.plan);
  const routes = via
    ? await findRoutes(around.list('HTTPRoute', namespace), via, {
        workload: titleOf(before),
        services: selecting,
        isAlone: !intent.isAmongOthers,
      })
    : [];

  const revisions = revisionsOf(before, replicaSets);
  const live = revisions.filter(isScaledUp);
  const oldSide = mostReady(revisions, pods);
  const subject: Subject = {
    before,
    serving: oldSide && { replicaSet: oldSide, ready: podsOf(oldSide, pods).filter(isReady).length },
    template,
    replicas,
    cause,
    services: [],
    addOnly: live.length > 1 || (!isLeftToController && (await around.isAutoscaled(before))),
    policyKeys: [],
  };
  const isSame = fingerprint(template) === fingerprint(before.spec.template) && replicas === undefined;
  const named = intent.isAmongOthers
    ? intent.services.filter((name) => selecting.map(nameOf).includes(name) || !all.map(nameOf).includes(name))
    : intent.services;
  const fallback = usesCandidate(intent.plan) ? reasonForNoCandidate(subject, live, selecting, intent) : undefined;
  if (usesCandidate(intent.plan) && !fallback)
    await addCandidate(
      around,
      subject,
      { ...intent, services: named },
      { all, selecting, revisions, pods, isRouted: routes.length > 0 },
    );
  else chooseServices({ workload: titleOf(before), all, selecting, shared: new Map() }, named, false);
  const routeWarnings = via ? await addRouting(around, subject, via, { routes, selecting }) : [];

  const findings = {
    subject,
    services: selecting,
    autoscaler: typeof autoscaler === 'object' ? titleOf(autoscaler) : undefined,
  };
  return {
    subject,
    entry: { memory: initialMemory(subject), candidate: subject.candidate?.name, previousRevision: revisionOf(before) },
    state: isSame ? (isSettled(before, revisions, pods) ? 'unchanged' : 'unsettled') : 'changed',
    fallback,
    summary: {
      revision: revisionOf(before) ?? null,
      replicas: before.spec.replicas,
      readyPods: before.status?.readyReplicas ?? 0,
    },
    templates: revisions.map(({ spec }) => spec.template),
    warnings: async (plan) => [...routeWarnings, ...(await warningsFor(client, findings, plan))],
  };
}

async function addCandidate(
  around: Surroundings,
  subject: Subject,
  intent: Intent,
  found: { all: Service[]; selecting: Service[]; revisions: ReplicaSet[]; pods: Pod[]; isRouted: boolean },
): Promise<void> {
  const { before } = subject;
  const { all, selecting, revisions, pods, isRouted } = found;
  const live = revisions.filter(isScaledUp);
  checkCandidate(before, intent, { all, selecting, hasHash: live.every(hashOf) });
  const [shared, policyKeys, existing] = await Promise.all([
    findShared(around.client, before, selecting, revisions),
    findPolicyKeys(around, before),
    around.list('Service', before.metadata.namespace),
  ]);
  const isStaged = intent.plan.some(({ kind }) => kind === 'stage');
  const switched = chooseServices({ workload: titleOf(before), all, selecting, shared }, intent.services, isStaged);
  const ready = live.flatMap((each) => podsOf(each, pods)).filter(isReady);
  if (isStaged || isRouted) checkOneSideServes(subject, ready.length);
  if (ready[0] && (!isStaged || switched.length < selecting.length))
    await tryDetaching(around.client, ready[0], selecting, policyKeys);
  const hash = shortHash(`${intent.key} ${before.metadata.uid}`);
  subject.candidate = { name: derivedName(nameOf(before), hash), hash };
  subject.policyKeys = policyKeys;
  subject.services = selecting.map((service) => {
    const stored = existing.find((each) => nameOf(each) === nameOf(service));
    const { managedFields } = (stored ?? service).metadata;
    return { name: nameOf(service), switched: switched.includes(service), isNew: !stored, managedFields };
  });
}

/** A policy that demands labels would stop a drain half-way, and the rollback's drain with it. */
async function tryDetaching(client: Client, pod: Pod, services: Service[], policyKeys: string[]): Promise<void> {
  const labels = labelsToRemove(pod.metadata.labels ?? {}, services, policyKeys);
  const removals = differences(pod, ({ metadata }) => {
    for (const key of labels) delete metadata.labels?.[key];
  }).filter(({ op }) => op !== 'test');
  try {
    await client.patch(pod, removals, { dryRun: true }).catch(ignoring(404));
  } catch (error) {
    if (!hasStatus(error, 400, 403, 422)) throw error;
    const problem = `A pod drains by losing the labels ${labels.join(', ')}, and the cluster rejects that: ${error.message}`;
    throw new Refusal(
      'Rejected',
      `${problem}\n\`rollout blue-green\` and plain \`rollout rolling\` change no pod's labels.`,
    );
  }
}

function isSettled(deployment: Deployment, revisions: ReplicaSet[], pods: Pod[]): boolean {
  const current = revisionWith(deployment.spec.template, revisions);
  const available = Math.min(current?.status?.availableReplicas ?? 0, podsOf(current, pods).filter(isReady).length);
  return (
    isObserved(deployment) &&
    available >= deployment.spec.replicas &&
    revisions.every((each) => each === current || !isScaledUp(each))
  );
}

function reasonForNoCandidate(
  { before, template, replicas = before.spec.replicas }: Subject,
  live: ReplicaSet[],
  services: Service[],
  intent: Intent,
): string | undefined {
  if (fingerprint(template) === fingerprint(before.spec.template)) return 'it already has this template';
  if (replicas === 0 || before.spec.replicas === 0 || live.length === 0) return 'it has no pods';
  if (revisionWith(template, live)) return 'some of its pods already run this version';
  const mayDoWithout = intent.isAmongOthers || !keepsVersionsApart(intent.plan);
  return services.length === 0 && mayDoWithout ? 'no Service selects its pods' : undefined;
}
