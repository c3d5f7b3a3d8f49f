import type { Client } from '../../kube/client.js';
import { hasStatus, ignoring } from '../../kube/errors.js';
import { derivedName, shortHash } from '../../kube/marks.js';
import {
  annotate,
  type Deployment,
  isObserved,
  nameOf,
  type Pod,
  type PodTemplate,
  type ReplicaSet,
  type Service,
  titleOf,
} from '../../kube/objects.js';
import { containersOf, isReady } from '../../kube/pods.js';
import { formatSelector } from '../../kube/selectors.js';
import { differences } from '../../kube/writes.js';
import { assignImages, type ImageChange } from '../../manifests/image.js';
import { type Plan, usesCandidate } from '../../plan/steps.js';
import { Refusal } from '../../refusal.js';
import { chooseServices, refusePinned } from '../../traffic/choice.js';
import { labelsToRemove } from '../../traffic/drain.js';
import { servicesFor } from '../../traffic/services.js';
import { findPolicyKeys, findShared } from './neighbours.js';
import { checkCandidate, checkFree, checkLimits, checkNotManaged, checkOneSideServes } from './refusals.js';
import {
  CHANGE_CAUSE,
  fingerprint,
  hashOf,
  isScaledUp,
  mostReady,
  podsOf,
  revisionsOf,
  revisionWith,
} from './revisions.js';
import type { Subject } from './state.js';

export interface Intent {
  key: string;
  strategy: string;
  plan: Plan;
  changes: ImageChange[];
  message?: string;
  services: string[];
  allowGitops: boolean;
  /** One of several workloads, which gets a rolling update if the strategy cannot serve it. */
  isAmongOthers: boolean;
  /** A release that is to be aborted first still holds the workload. */
  isReplacing: boolean;
}

export interface Prepared {
  subject: Subject;
  /** The images as they were asked for, by container. */
  images: Record<string, string>;
  /** Whether it has that template already, and if so whether its pods are all there. */
  state: 'changed' | 'unchanged' | 'unsettled';
  /** Why a strategy that runs two versions falls back to a rolling update. */
  fallback?: string;
  autoscaler?: string;
  services: Service[];
}

/** Reads all that a release of one Deployment depends on, and refuses what cannot work. It writes nothing. */
export async function prepare(client: Client, before: Deployment, intent: Intent): Promise<Prepared> {
  const { name, namespace } = before.metadata;
  const title = titleOf(before);
  const images = assignImages(intent.changes, before.spec.template.spec, title);
  const cause =
    intent.message ??
    `rollout ${intent.strategy} ${Object.entries(images)
      .map((pair) => `--image ${pair.join('=')}`)
      .join(' ')}`;
  checkLimits(before, intent.plan);
  if (!intent.allowGitops) checkNotManaged(before);

  const labelSelector = formatSelector(before.spec.selector);
  const [replicaSets, pods, all, autoscalers, template] = await Promise.all([
    client.list('ReplicaSet', namespace, { labelSelector }),
    client.list('Pod', namespace, { labelSelector }),
    client.list('Service', namespace),
    client.list('HorizontalPodAutoscaler', namespace).catch(ignoring(403, 404)),
    finishedTemplate(client, before, images, cause),
  ]);
  const selecting = servicesFor(all, before.spec.template.metadata.labels);
  if (!intent.isReplacing) {
    checkFree(before, selecting);
    refusePinned(selecting);
  }

  const revisions = revisionsOf(before, replicaSets);
  const live = revisions.filter(isScaledUp);
  const oldSide = mostReady(revisions, pods);
  const autoscaler = autoscalers?.find(
    ({ spec: { scaleTargetRef } }) => scaleTargetRef.kind === 'Deployment' && scaleTargetRef.name === name,
  );
  const subject: Subject = {
    before,
    serving: oldSide && { replicaSet: oldSide, ready: podsOf(oldSide, pods).filter(isReady).length },
    template,
    cause,
    services: [],
    addOnly: autoscaler !== undefined || live.length > 1 || wasScaledByController(before, autoscalers === undefined),
    policyKeys: [],
  };
  const isSame = fingerprint(template) === fingerprint(before.spec.template);
  const state = isSame ? (isSettled(before, revisions, pods) ? 'unchanged' : 'unsettled') : 'changed';
  const prepared: Prepared = {
    subject,
    images,
    state,
    autoscaler: autoscaler && titleOf(autoscaler),
    services: selecting,
  };

  const findings = { workload: title, all, selecting, shared: new Map<Service, string>() };
  const fallback = usesCandidate(intent.plan) ? reasonForNoCandidate(prepared, live, intent) : undefined;
  if (!usesCandidate(intent.plan) || fallback) {
    chooseServices(findings, intent.services, false);
    return { ...prepared, fallback };
  }
  checkCandidate(before, intent, { all, selecting, hasHash: live.every(hashOf) });
  const [shared, policyKeys] = await Promise.all([
    findShared(client, before, selecting, revisions),
    findPolicyKeys(client, before),
  ]);
  const isStaged = intent.plan.some(({ kind }) => kind === 'stage');
  const switched = chooseServices({ ...findings, shared }, intent.services, isStaged);
  const ready = live.flatMap((each) => podsOf(each, pods)).filter(isReady);
  if (isStaged) checkOneSideServes(subject, ready.length);
  if (ready[0] && (!isStaged || switched.length < selecting.length))
    await tryDetaching(client, ready[0], selecting, policyKeys);
  const hash = shortHash(`${intent.key} ${before.metadata.uid}`);
  subject.candidate = { name: derivedName(name, hash), hash };
  subject.policyKeys = policyKeys;
  subject.services = selecting.map((service) => ({
    name: nameOf(service),
    switched: switched.includes(service),
    managedFields: service.metadata.managedFields,
  }));
  return prepared;
}

/** A dry run of the real update, so that defaults and webhooks are in the template, and refusals come first. */
async function finishedTemplate(
  client: Client,
  deployment: Deployment,
  images: Record<string, string>,
  cause: string,
): Promise<PodTemplate> {
  const operations = differences(deployment, (draft) => {
    for (const container of containersOf(draft.spec.template.spec)) {
      if (Object.hasOwn(images, container.name)) container.image = images[container.name];
    }
  });
  if (operations.length === 0) return deployment.spec.template;
  const withCause = differences(deployment, (draft) => annotate(draft, { [CHANGE_CAUSE]: cause }));
  // Nothing is stored, so there is nothing for a precondition to protect.
  const changes = [...operations, ...withCause].filter(({ op }) => op !== 'test');
  try {
    return (await client.patch(deployment, changes, { dryRun: true })).spec.template;
  } catch (error) {
    if (!hasStatus(error, 400, 403, 413, 422)) throw error;
    throw new Refusal('Rejected', `The cluster rejects this change to ${titleOf(deployment)}: ${error.message}`);
  }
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

/** Without the right to list autoscalers, one still shows in who set the replicas. */
function wasScaledByController({ metadata }: Deployment, isBlind: boolean): boolean {
  return (
    isBlind &&
    (metadata.managedFields ?? []).some(
      ({ manager, subresource }) => subresource === 'scale' && manager === 'kube-controller-manager',
    )
  );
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
  { subject, state, services }: Prepared,
  live: ReplicaSet[],
  intent: Intent,
): string | undefined {
  if (state !== 'changed') return 'it already has this template';
  if (subject.before.spec.replicas === 0 || live.length === 0) return 'it has no pods';
  if (revisionWith(subject.template, live)) return 'some of its pods already run this version';
  const needsService = intent.plan.some(
    (step) => step.kind === 'stage' || (step.kind === 'shift' && step.percent < 100) || step.kind === 'pause',
  );
  return services.length === 0 && (intent.isAmongOthers || !needsService) ? 'no Service selects its pods' : undefined;
}
