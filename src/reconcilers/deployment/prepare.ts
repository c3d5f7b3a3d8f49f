import { isDeepStrictEqual } from 'node:util';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { denialOf } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import type { Deployment, Pod, ReplicaSet, Service } from '../../kube/kinds.js';
import { derivedName, HASH_LABEL, shortHash } from '../../kube/marks.js';
import { isObserved, nameOf, titleOf } from '../../kube/objects.js';
import { fingerprint } from '../../kube/pod-template.js';
import { isReady } from '../../kube/pods.js';
import {
  endsAtFirstWave,
  keepsVersionsApart,
  type Limits,
  type Plan,
  usesCandidate,
  type Via,
  viaOf,
} from '../../model/steps.js';
import { limitsOf, roomFor, roomForShift } from '../../model/weights.js';
import { Refusal } from '../../refusal.js';
import { checkRoute, findRoutes, routingFor } from '../../routers/preflight.js';
import type { Route } from '../../routers/router.js';
import { chooseServices, refusePinned } from '../../services/choice.js';
import { checkPreviewName } from '../../services/preview.js';
import { recordService, servicesFor } from '../../services/services.js';
import { checkNotHeld, holdOn } from '../workload/annotations.js';
import type { Intent, Prepared } from '../workload/driver.js';
import { chooseMoves, dryRunCandidate, dryRunOldPods, dryRunReplacement, patching } from './dry-runs.js';
import { lostHold } from './lost-record.js';
import { findPolicyKeys, findShared } from './neighbours.js';
import { needsNoPull } from './nodes.js';
import { holdsOldPodsForPull } from './replace.js';
import {
  candidateOf,
  hashOf,
  isScaledUp,
  mostReady,
  podsOf,
  revisionOf,
  revisionsOf,
  revisionWith,
} from './revisions.js';
import { initialMemory, type Spec } from './state.js';
import { switchedServices } from './view.js';
import { warningsFor } from './warnings.js';

/** What surrounds the Deployment. `all` are the Services of its namespace, and `selecting` those of its pods. */
type Found = { all: Service[]; selecting: Service[]; revisions: ReplicaSet[]; pods: Pod[]; routes: Route[] };

export async function prepare(reader: ClusterReader, before: Deployment, intent: Intent): Promise<Prepared<Spec>> {
  const { namespace } = before.metadata;
  const { template, replicas, cause } = intent;
  checkLimits(before, intent.plan);

  // An autoscaler matters only to a release that sizes the sides itself.
  const isLeftToController = !usesCandidate(intent.plan) && intent.plan.some(({ kind }) => kind === 'replace');
  const [replicaSets, pods, all, autoscaler] = await Promise.all([
    reader.selectedBy(before, 'ReplicaSet'),
    reader.selectedBy(before, 'Pod'),
    reader.services(namespace),
    isLeftToController ? undefined : reader.autoscalerOf(before),
  ]);
  const selecting = servicesFor(all, before.spec.template.metadata.labels);
  if (!intent.isReplacing) {
    checkFree(before, selecting, replicaSets);
    refusePinned(selecting);
  }

  const via = viaOf(intent.plan);
  const routes = await findRoutes(reader, via, intent.routers, {
    workload: before,
    selecting,
    isAlone: !intent.isAmongOthers,
  });

  const revisions = revisionsOf(before, replicaSets);
  const live = revisions.filter(isScaledUp);
  const mainOldSet = mostReady(revisions, pods);
  const spec: Spec = {
    before,
    serving: mainOldSet && { replicaSet: mainOldSet, ready: podsOf(mainOldSet, pods).filter(isReady).length },
    template,
    finalTemplate: intent.finalTemplate,
    replicas,
    cause,
    services: [],
    addOnly: live.length > 1 || (!isLeftToController && (await reader.isAutoscaled(before))),
    policyKeys: [],
  };
  const isSame = fingerprint(template) === fingerprint(before.spec.template) && replicas === undefined;
  const named = intent.isAmongOthers
    ? intent.services.filter((name) => selecting.map(nameOf).includes(name) || !all.map(nameOf).includes(name))
    : intent.services;
  const fallback = usesCandidate(intent.plan) ? reasonForNoCandidate(spec, live, selecting, intent) : undefined;
  const found = { all, selecting, revisions, pods, routes };
  const hasCandidate = usesCandidate(intent.plan) && !fallback;
  const scaler = typeof autoscaler === 'object' ? titleOf(autoscaler) : 'an autoscaler';
  const othersScale = live.length > 1 ? 'an earlier rollout has not finished' : `${scaler} sets its replicas`;
  const findings = { spec, services: selecting, addOnlyBecause: spec.addOnly ? othersScale : undefined };
  if (!hasCandidate) chooseServices({ workload: titleOf(before), all, selecting, shared: new Map() }, named, false);
  const moveWarnings = hasCandidate ? await addCandidate(reader, spec, { ...intent, services: named }, found) : [];
  const [canStartOldPods, hasImages] = isSame
    ? []
    : await Promise.all([
        dryRunRest(reader.client, spec, intent.plan, routes.length > 0),
        holdsOldPodsForPull(spec, intent.plan) && needsNoPull(reader, template.spec),
      ]);
  const routeWarnings = via ? await addRouting(reader, spec, via, found) : [];

  const memory = initialMemory(spec);
  if (hasImages && canStartOldPods) memory.passed.push('pulled');
  return {
    spec,
    entry: { memory, candidate: spec.candidate?.name, previousRevision: revisionOf(before) },
    state: isSame ? (isSettled(before, revisions, pods) ? 'unchanged' : 'unsettled') : 'changed',
    fallback,
    summary: {
      revision: revisionOf(before) ?? null,
      replicas: before.spec.replicas,
      readyPods: before.status?.readyReplicas ?? 0,
    },
    templates: revisions.map(({ spec }) => spec.template),
    warnings: async (plan) => [...moveWarnings, ...routeWarnings, ...(await warningsFor(reader, findings, plan))],
  };
}

/** Resolves to warnings. */
async function addCandidate(reader: ClusterReader, spec: Spec, intent: Intent, found: Found): Promise<string[]> {
  const { before } = spec;
  const { all, selecting, revisions, pods } = found;
  const isRouted = found.routes.length > 0;
  const live = revisions.filter(isScaledUp);
  checkCandidate(before, intent, found);
  const [shared, policyKeys, existing] = await Promise.all([
    findShared(reader, before, selecting, revisions),
    findPolicyKeys(reader, before),
    reader.list('Service', before.metadata.namespace),
  ]);
  const isStaged = intent.plan.some(({ kind }) => kind === 'stage');
  const own = chooseServices({ workload: titleOf(before), all, selecting, shared }, intent.services, isStaged);
  const ready = live.flatMap((each) => podsOf(each, pods)).filter(isReady);
  if (isStaged || isRouted) checkOneSideServes(spec, ready.length);
  const hash = shortHash(`${intent.key} ${before.metadata.uid}`);
  spec.candidate = { name: derivedName(nameOf(before), hash), hash };
  spec.policyKeys = policyKeys;
  await dryRunCandidate(reader.client, spec);
  const { switched, warnings, ...sizing } = await chooseMoves(reader, spec, intent.plan, {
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
  reader: ClusterReader,
  spec: Spec,
  via: Via,
  { routes, selecting }: Found,
): Promise<string[]> {
  const { candidate, before: workload } = spec;
  if (routes.length === 0)
    return candidate ? ['no --route points at its Services, so its share is the ratio of pods'] : [];
  const routing = routingFor(routes, via, switchedServices(spec, { Service: selecting }), candidate?.hash ?? '');
  spec.routing = routing;
  if (routes.some((route) => route.usesStoppingPods)) spec.usesStoppingPods = true;
  if (!candidate) return [];
  return (await Promise.all(routes.map((route) => checkRoute(reader, route, routing, { workload, selecting })))).flat();
}

/** Resolves to whether old pods that it stops can surely be started again. */
async function dryRunRest(client: Client, spec: Spec, plan: Plan, isRouted: boolean): Promise<boolean> {
  const { candidate, addOnly, before, finalTemplate } = spec;
  const keepsOldPods = candidate && (addOnly || isRouted || plan.some(({ kind }) => kind === 'stage'));
  const [, canStartOldPods] = await Promise.all([
    candidate ? undefined : dryRunReplacement(client, spec, plan),
    !keepsOldPods && dryRunOldPods(client, spec),
  ]);
  // A template that goes on naming a copy, or gates that come late, are better than no release.
  const wouldPause = !candidate && (finalTemplate || plan.some(endsAtFirstWave));
  if (wouldPause && (await denialOf(client, patching(before, { paused: true }))))
    Object.assign(spec, { finalTemplate: undefined, mayNotPause: plan.some(endsAtFirstWave) || undefined });
  return canStartOldPods;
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

/** A hold on a Deployment that is not paused may be an old copy, and counts only if it has something to give back. */
function checkFree(deployment: Deployment, services: Service[], replicaSets: ReplicaSet[]): void {
  const { name, namespace } = deployment.metadata;
  const title = titleOf(deployment);
  const { paused, replicas, strategy } = deployment.spec;
  const own = lostHold(deployment, []);
  const isOwed = own && ((own.replicas ?? 0) > replicas || !isDeepStrictEqual(own.strategy, strategy));
  const candidate = candidateOf(deployment, replicaSets);
  const hold = [...(paused || isOwed ? [deployment] : []), ...services, ...(candidate ? [candidate] : [])]
    .map(holdOn)
    .find((each) => each?.workload === title);
  checkNotHeld(deployment, hold);
  if (paused) {
    const resume = `kubectl rollout resume deployment/${name} -n ${namespace}`;
    throw new Refusal('Paused', `Someone paused ${title}. To resume it, run: ${resume}`);
  }
}

function checkLimits(deployment: Deployment, plan: Plan): void {
  const given = plan.flatMap((step): Limits[] => ('limits' in step && step.limits ? [step.limits] : []));
  for (const limits of given) {
    const { maxSurge, maxUnavailable } = limitsOf(deployment.spec.strategy, limits);
    const [surge, unavailable] = [maxSurge, maxUnavailable].map((amount) => Number.parseInt(String(amount), 10));
    if (surge === 0 && unavailable === 0) {
      throw new Refusal(
        'InvalidOption',
        `--max-surge and --max-unavailable would both be 0 for ${titleOf(deployment)}, so no pod could be replaced.`,
      );
    }
    if (typeof maxUnavailable === 'string' && Number(unavailable) > 100) {
      throw new Refusal('InvalidOption', `--max-unavailable "${maxUnavailable}" is more than 100%.`);
    }
  }
}

/** Without a Service every pod that runs does work, so the new pods cannot be kept from it. */
function needsService(plan: Plan): boolean {
  return plan.some((step) => step.kind === 'stage' || (step.kind === 'shift' && step.percent === 0));
}

/** What running two versions side by side needs. */
function checkCandidate(deployment: Deployment, { plan, template: wanted }: Intent, found: Found): void {
  const title = titleOf(deployment);
  const { replicas, strategy, template } = deployment.spec;
  if (found.selecting.length === 0 && needsService(plan)) {
    const labels = Object.entries(template.metadata.labels).map((pair) => pair.join('='));
    const remedy = 'Create one, or use `rollout canary` or `rollout rolling`.';
    throw new Refusal(
      'NoService',
      `No Service selects the pods of ${title} (${labels.join(',')}), so there is no traffic to switch. ${remedy}`,
    );
  }
  const blind = found.selecting.find((service) => servicesFor([service], wanted.metadata.labels).length === 0);
  if (blind) {
    throw new Refusal(
      'ServiceChanged',
      `${titleOf(blind)} would not select the new pods of ${title}, since their labels differ. Select on labels that both versions have.`,
    );
  }
  if (!found.revisions.filter(isScaledUp).every(hashOf)) {
    throw new Refusal(
      'NoRevisionLabel',
      `The pods of ${title} lack the label ${HASH_LABEL}, so a Service cannot tell them from new ones. Use \`rollout rolling\` once.`,
    );
  }
  checkPreviewName(deployment, found.all, plan);
  if (
    replicas === 1 &&
    plan.some((step) => step.kind === 'shift' && roomForShift(strategy, step.limits, replicas).surge === 0)
  ) {
    throw new Refusal(
      'InvalidOption',
      `${title} has one replica, which cannot be drained without a surge. Pass --max-surge 1.`,
    );
  }
}

/** A pin keeps one revision, which in the middle of a rollout may be too few pods to serve alone. */
export function checkOneSideServes({ before, serving }: Spec, readyPods: number): void {
  const { replicas, strategy } = before.spec;
  const enough = Math.min(readyPods, replicas - roomFor(limitsOf(strategy), replicas).unavailable);
  if ((serving?.ready ?? 0) >= enough) return;
  const problem = `${titleOf(before)} is in the middle of a rollout, and only ${serving?.ready} of its ${readyPods} ready pods could keep serving`;
  throw new Refusal(
    'RolloutUnderWay',
    `${problem}. Let that rollout end, or use \`rollout canary\` without --route, or \`rollout rolling\`.`,
  );
}
