import type { Client } from '../../kube/client.js';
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
import { keepsVersionsApart, type Plan, usesCandidate, viaOf } from '../../plan/steps.js';
import { chooseServices, refusePinned } from '../../traffic/choice.js';
import { findRoutes } from '../../traffic/gateway/choice.js';
import { servicesFor } from '../../traffic/services.js';
import type { Intent, Prepared } from '../driver.js';
import { denialOf } from '../rehearsal.js';
import type { Surroundings } from '../surroundings.js';
import { fingerprint } from '../template.js';
import { initialMemory } from './member.js';
import { chooseMoves } from './moves.js';
import { findPolicyKeys, findShared } from './neighbours.js';
import { checkCandidate, checkFree, checkLimits, checkOneSideServes, needsService } from './refusals.js';
import { pausing, rehearseCandidate, rehearseOldPods, rehearseReplacement } from './rehearsals.js';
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
    checkFree(before, selecting, replicaSets);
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
    finalTemplate: intent.finalTemplate,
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
  const found = { all, selecting, revisions, pods, isRouted: routes.length > 0 };
  const hasCandidate = usesCandidate(intent.plan) && !fallback;
  const scaler = typeof autoscaler === 'object' ? titleOf(autoscaler) : 'an autoscaler';
  const othersScale = live.length > 1 ? 'an earlier rollout has not finished' : `${scaler} sets its replicas`;
  const findings = { subject, services: selecting, addOnlyBecause: subject.addOnly ? othersScale : undefined };
  if (!hasCandidate) chooseServices({ workload: titleOf(before), all, selecting, shared: new Map() }, named, false);
  const moveWarnings = hasCandidate ? await addCandidate(around, subject, { ...intent, services: named }, found) : [];
  if (!isSame) await rehearseRest(client, subject, intent.plan, found.isRouted);
  const routeWarnings = via ? await addRouting(around, subject, via, { routes, selecting }) : [];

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
    warnings: async (plan) => [...moveWarnings, ...routeWarnings, ...(await warningsFor(client, findings, plan))],
  };
}

/** Resolves to warnings. */
async function addCandidate(
  around: Surroundings,
  subject: Subject,
  intent: Intent,
  found: { all: Service[]; selecting: Service[]; revisions: ReplicaSet[]; pods: Pod[]; isRouted: boolean },
): Promise<string[]> {
  const { before } = subject;
  const { all, selecting, revisions, pods, isRouted } = found;
  const live = revisions.filter(isScaledUp);
  checkCandidate(before, intent, { all, selecting, hasHash: live.every(hashOf) });
  const [shared, policyKeys, existing] = await Promise.all([
    findShared(around, before, selecting, revisions),
    findPolicyKeys(around, before),
    around.list('Service', before.metadata.namespace),
  ]);
  const isStaged = intent.plan.some(({ kind }) => kind === 'stage');
  const own = chooseServices({ workload: titleOf(before), all, selecting, shared }, intent.services, isStaged);
  const ready = live.flatMap((each) => podsOf(each, pods)).filter(isReady);
  if (isStaged || isRouted) checkOneSideServes(subject, ready.length);
  const hash = shortHash(`${intent.key} ${before.metadata.uid}`);
  subject.candidate = { name: derivedName(nameOf(before), hash), hash };
  subject.policyKeys = policyKeys;
  await rehearseCandidate(around.client, subject, subject.candidate);
  const { switched, warnings, ...sizing } = await chooseMoves(around.client, subject, intent.plan, {
    ...{ selecting, own, hash, isStaged, isRouted },
    oldPod: ready[0] ?? podsOf(live[0], pods)[0],
    hasOneRevision: live.length === 1,
  });
  Object.assign(subject, sizing);
  subject.services = selecting.map((service) => {
    const stored = existing.find((each) => nameOf(each) === nameOf(service));
    const { managedFields } = (stored ?? service).metadata;
    return { name: nameOf(service), switched: switched.includes(service), isNew: !stored, managedFields };
  });
  return warnings;
}

async function rehearseRest(client: Client, subject: Subject, plan: Plan, isRouted: boolean): Promise<void> {
  const { candidate, addOnly, before, finalTemplate } = subject;
  const keepsOldPods = candidate && (addOnly || isRouted || plan.some(({ kind }) => kind === 'stage'));
  await Promise.all([
    candidate ? undefined : rehearseReplacement(client, subject, plan),
    keepsOldPods ? undefined : rehearseOldPods(client, subject),
  ]);
  // A template that goes on naming a copy is better than no release.
  if (!candidate && finalTemplate && (await denialOf(client, pausing(before)))) subject.finalTemplate = undefined;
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
  const mayDoWithout = needsService(intent.plan) ? intent.isAmongOthers : !keepsVersionsApart(intent.plan);
  return services.length === 0 && mayDoWithout ? 'no Service selects its pods' : undefined;
}
