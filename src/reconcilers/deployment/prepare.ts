import type { ClusterReader } from '../../apply/cluster-reader.js';
import { denialOf } from '../../apply/dry-run.js';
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
import { fingerprint } from '../../kube/pod-template.js';
import { isReady } from '../../kube/pods.js';
import { keepsVersionsApart, type Plan, usesCandidate, type Via, viaOf } from '../../model/steps.js';
import { checkRoute, findRoutes, routingFor } from '../../routers/preflight.js';
import type { Route } from '../../routers/router.js';
import { chooseServices, refusePinned } from '../../services/choice.js';
import { recordService, servicesFor } from '../../services/services.js';
import type { Intent, Prepared } from '../workload/driver.js';
import { listSelected } from '../workload/watches.js';
import { dryRunCandidate, dryRunOldPods, dryRunReplacement, pausing } from './dry-runs.js';
import { chooseMoves } from './moves.js';
import { findPolicyKeys, findShared } from './neighbours.js';
import { initialMemory } from './reconciler.js';
import { checkCandidate, checkFree, checkLimits, checkOneSideServes, needsService } from './refusals.js';
import { hashOf, isScaledUp, mostReady, podsOf, revisionOf, revisionsOf, revisionWith } from './revisions.js';
import type { Spec } from './state.js';
import { switchedServices } from './view.js';
import { warningsFor } from './warnings.js';

export async function prepare(around: ClusterReader, before: Deployment, intent: Intent): Promise<Prepared<Spec>> {
  const { client } = around;
  const { namespace } = before.metadata;
  const { template, replicas, cause } = intent;
  checkLimits(before, intent.plan);

  // An autoscaler matters only to a release that sizes the sides itself.
  const isLeftToController = !usesCandidate(intent.plan) && intent.plan.some(({ kind }) => kind === 'replace');

  const [replicaSets, pods, all, autoscaler] = await Promise.all([
    listSelected(client, 'ReplicaSet', [before]),
    listSelected(client, 'Pod', [before]),
    around.services(namespace),
    isLeftToController ? undefined : around.autoscalerOf(before),
  ]);
  const selecting = servicesFor(all, before.spec.template.metadata.labels);
  if (!intent.isReplacing) {
    checkFree(before, selecting, replicaSets);
    refusePinned(selecting);
  }

  const via = viaOf(intent.plan);
  const routes = await findRoutes(around, via?.routes ?? [], {
    workload: before,
    selecting,
    isAlone: !intent.isAmongOthers,
  });

  const revisions = revisionsOf(before, replicaSets);
  const live = revisions.filter(isScaledUp);
  const oldSide = mostReady(revisions, pods);
  const spec: Spec = {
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
  const fallback = usesCandidate(intent.plan) ? reasonForNoCandidate(spec, live, selecting, intent) : undefined;
  const found = { all, selecting, revisions, pods, isRouted: routes.length > 0 };
  const hasCandidate = usesCandidate(intent.plan) && !fallback;
  const scaler = typeof autoscaler === 'object' ? titleOf(autoscaler) : 'an autoscaler';
  const othersScale = live.length > 1 ? 'an earlier rollout has not finished' : `${scaler} sets its replicas`;
  const findings = { spec, services: selecting, addOnlyBecause: spec.addOnly ? othersScale : undefined };
  if (!hasCandidate) chooseServices({ workload: titleOf(before), all, selecting, shared: new Map() }, named, false);
  const moveWarnings = hasCandidate ? await addCandidate(around, spec, { ...intent, services: named }, found) : [];
  if (!isSame) await dryRunRest(client, spec, intent.plan, found.isRouted);
  const routeWarnings = via ? await addRouting(client, spec, via, routes, selecting) : [];

  return {
    spec,
    entry: { memory: initialMemory(spec), candidate: spec.candidate?.name, previousRevision: revisionOf(before) },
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
  around: ClusterReader,
  spec: Spec,
  intent: Intent,
  found: { all: Service[]; selecting: Service[]; revisions: ReplicaSet[]; pods: Pod[]; isRouted: boolean },
): Promise<string[]> {
  const { before } = spec;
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
  if (isStaged || isRouted) checkOneSideServes(spec, ready.length);
  const hash = shortHash(`${intent.key} ${before.metadata.uid}`);
  spec.candidate = { name: derivedName(nameOf(before), hash), hash };
  spec.policyKeys = policyKeys;
  await dryRunCandidate(around.client, spec, spec.candidate);
  const { switched, warnings, ...sizing } = await chooseMoves(around.client, spec, intent.plan, {
    ...{ selecting, own, hash, isStaged, isRouted },
    oldPod: ready[0] ?? podsOf(live[0], pods)[0],
    hasOneRevision: live.length === 1,
  });
  Object.assign(spec, sizing);
  spec.services = selecting.map((each) => ({ ...recordService(each, existing), switched: switched.includes(each) }));
  return warnings;
}

/** Gives the spec its routes, once its Services are chosen. Resolves to warnings. */
async function addRouting(
  client: Client,
  spec: Spec,
  via: Via,
  routes: Route[],
  selecting: Service[],
): Promise<string[]> {
  const { candidate, before: workload } = spec;
  if (routes.length === 0)
    return candidate ? ['no --route points at its Services, so its share is the ratio of pods'] : [];
  const routing = routingFor(routes, via.header, switchedServices(spec, { Service: selecting }), candidate?.hash ?? '');
  spec.routing = routing;
  if (!candidate) return [];
  return (await Promise.all(routes.map((route) => checkRoute(client, route, routing, { workload, selecting })))).flat();
}

async function dryRunRest(client: Client, spec: Spec, plan: Plan, isRouted: boolean): Promise<void> {
  const { candidate, addOnly, before, finalTemplate } = spec;
  const keepsOldPods = candidate && (addOnly || isRouted || plan.some(({ kind }) => kind === 'stage'));
  await Promise.all([
    candidate ? undefined : dryRunReplacement(client, spec, plan),
    keepsOldPods ? undefined : dryRunOldPods(client, spec),
  ]);
  // A template that goes on naming a copy is better than no release.
  if (!candidate && finalTemplate && (await denialOf(client, pausing(before)))) spec.finalTemplate = undefined;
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
  { before, template, replicas = before.spec.replicas }: Spec,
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
