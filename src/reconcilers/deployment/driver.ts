import { ignoring } from '../../kube/errors.js';
import type { Deployment } from '../../kube/kinds.js';
import { nameOf } from '../../kube/objects.js';
import { type Need, needsOf } from '../../kube/permissions.js';
import { CHANGE_CAUSE, withoutHash } from '../../kube/pod-template.js';
import type { WatchSpec } from '../../kube/watch.js';
import type { Split } from '../../model/reconciler.js';
import { endsAtFirstWave, type Plan, type Step, usesCandidate, viaOf } from '../../model/steps.js';
import { limitsOf, roomFor, roomForShift, splitBeside, splitFor, splitsAlong } from '../../model/weights.js';
import { Refusal } from '../../refusal.js';
import { listRoutes, routeNeeds, routesIn, routeWatchSpecs } from '../../routers/registry.js';
import { previewName } from '../../services/preview.js';
import { slicesOf } from '../../services/services.js';
import { lastReleaseOf } from '../workload/annotations.js';
import type { CurrentPods, Driver, Revision } from '../workload/driver.js';
import { reconcilerOf } from '../workload/reconciler.js';
import type { WorkloadStatus } from '../workload/status.js';
import { FOLLOW, listSelected, orphanWatchSpec, podWatchSpecs } from '../workload/watches.js';
import { writeFinalTemplateOfNew } from './commit.js';
import { firstWaveOf } from './first-wave.js';
import { rescue } from './lost-record.js';
import { prepare } from './prepare.js';
import { deploymentMachine } from './reconciler.js';
import { podsOf, refusalOf, revisionOf, revisionsOf, revisionWith } from './revisions.js';
import { splitByRouter } from './shift.js';
import { type Spec, savedSchema, specSchema } from './state.js';
import { routingOf, statusOf } from './status.js';

export const deploymentDriver: Driver<Deployment, Spec> = {
  stored: { spec: specSchema, saved: savedSchema },
  reconciler: reconcilerOf(deploymentMachine),
  watchSpecs: watchSpecsOf,
  movesBy: ({ candidate }) => (candidate ? 'shift' : 'replace'),
  forecast: (spec, plan) => splitsAlong(plan, spec.before.spec.replicas, (...at) => splitAfter(spec, ...at)),
  routes: ({ routing }) => routing?.routes ?? [],
  needsFormat2: ({ routing }) => routing?.needsFormat2 ?? false,
  needs: needsFor,
  prepare,
  rescue,

  describe(deployment, snapshot, entry): WorkloadStatus {
    const routes = routesIn(snapshot, routingOf(entry), deployment.metadata.namespace);
    return statusOf(deployment, snapshot, entry, routes.length > 0 ? routes : undefined);
  },

  install: {
    watchSpecs: (deployments, namespace) => podWatchSpecs('Deployment', 'ReplicaSet', deployments, namespace),
    writeFinalTemplate: writeFinalTemplateOfNew,
    currentPods(deployment, { ReplicaSet = [], Pod = [] }): CurrentPods {
      const current = revisionWith(deployment.spec.template, revisionsOf(deployment, ReplicaSet));
      return {
        wanted: deployment.spec.replicas,
        tally: current,
        refusal: refusalOf(deployment),
        pods: podsOf(current, Pod),
        revision: revisionOf(current),
      };
    },
  },

  async status(reader, deployments, entryOf): Promise<WorkloadStatus[]> {
    const namespace = deployments[0]?.metadata.namespace ?? '';
    const routings = deployments.flatMap((deployment) => routingOf(entryOf(deployment)) ?? []);
    const [ReplicaSet, Pod, Service, routes] = await Promise.all([
      listSelected(reader.client, 'ReplicaSet', deployments),
      listSelected(reader.client, 'Pod', deployments),
      reader.services(namespace),
      listRoutes(reader, routings, namespace).catch((error) =>
        error instanceof Refusal ? undefined : ignoring(403)(error),
      ),
    ]);
    return deployments.map((deployment) =>
      statusOf(deployment, { ReplicaSet, Pod, Service }, entryOf(deployment), routes),
    );
  },

  async revisions(client, deployment): Promise<Revision[]> {
    return revisionsOf(deployment, await listSelected(client, 'ReplicaSet', [deployment]))
      .map((replicaSet) => ({
        number: revisionOf(replicaSet) ?? 0,
        createdAt: replicaSet.metadata.creationTimestamp ?? '',
        cause: replicaSet.metadata.annotations?.[CHANGE_CAUSE] ?? null,
        template: withoutHash(replicaSet.spec.template),
        lastRelease: lastReleaseOf(replicaSet),
      }))
      .filter(({ number }) => number > 0)
      .reverse();
  },
};

/** The number of watches does not grow with that of the Deployments. */
function watchSpecsOf(specs: Spec[], namespace: string, key: string, isNew: boolean): WatchSpec[] {
  const withCandidate = specs.filter(({ candidate }) => candidate);
  const services = withCandidate.flatMap(({ services, routing, before }) => [
    ...services.map(({ name }) => name),
    ...Object.values(routing?.twins ?? {}),
    previewName(nameOf(before)),
  ]);
  const deployments = specs.map(({ before }) => before);
  const routings = withCandidate.flatMap(({ routing }) => routing ?? []);
  // Without a candidate no pod is drained, and most releases need no pull check either.
  const isEmptyUntilWritten = isNew && withCandidate.length === 0;
  return [
    ...podWatchSpecs('Deployment', 'ReplicaSet', deployments, namespace),
    { ...orphanWatchSpec(namespace, key), ...(isEmptyUntilWritten && { isEmptyUntilWritten }) },
    ...(services.length > 0 ? [{ kind: 'Service', namespace } as const, slicesOf(services, namespace)] : []),
    ...routeWatchSpecs(routings, namespace),
  ];
}

export function needsFor(plan: Plan): Need[] {
  const all = [...FOLLOW, 'create', 'patch', 'delete'];
  return [
    ...needsOf({ Deployment: [...FOLLOW, 'patch'], Event: ['list', 'watch'] }),
    ...routeNeeds(viaOf(plan)),
    ...needsOf(
      usesCandidate(plan)
        ? { ReplicaSet: all, Pod: all, Service: all, EndpointSlice: ['list', 'watch'] }
        : { ReplicaSet: [...FOLLOW, 'patch'], Pod: [...FOLLOW, 'create', 'delete'], Service: ['list'] },
    ),
  ];
}

function splitAfter(spec: Spec, step: Step, earlier: Split): Split {
  const { before, candidate, addOnly, replicas = before.spec.replicas } = spec;
  const { strategy } = before.spec;
  const isOwnMove = step.kind === (candidate ? 'shift' : 'replace') && 'limits' in step;
  if (isOwnMove && endsAtFirstWave(step) && !spec.mayNotPause && replicas > 1)
    return firstWaveOf(replicas, roomFor(limitsOf(strategy, step.limits), replicas));
  if (step.kind === 'commit' || (step.kind === 'replace' && !candidate)) return { old: 0, new: replicas };
  if (!candidate) return earlier;
  if (step.kind === 'stage') return { old: earlier.old, new: replicas };
  if (step.kind !== 'shift') return earlier;
  if (spec.routing) return { ...splitByRouter(step.percent, replicas), old: earlier.old };
  const { surge } = roomForShift(strategy, step.limits, replicas);
  if (step.percent < 100)
    return addOnly ? splitBeside(step.percent, replicas, replicas) : splitFor(step.percent, replicas, surge);
  if (addOnly || earlier.new >= replicas) return { old: earlier.old, new: replicas };
  return { old: Math.min(earlier.old, Math.max(1, surge)), new: surge > 0 ? replicas : replicas - 1 };
}
