import { ignoring } from '../../kube/errors.js';
import type { Deployment } from '../../kube/objects.js';
import { nameOf } from '../../kube/objects.js';
import { type Need, needsOf } from '../../kube/permissions.js';
import { CHANGE_CAUSE, withoutHash } from '../../kube/pod-template.js';
import type { WatchSpec } from '../../kube/watch.js';
import { type Plan, usesCandidate, viaOf } from '../../model/steps.js';
import { Refusal } from '../../refusal.js';
import { listRoutes, routeNeeds, routesIn, routeWatchSpecs } from '../../routers/registry.js';
import { previewName } from '../../services/preview.js';
import { slicesOf } from '../../services/services.js';
import { lastReleaseOf } from '../workload/annotations.js';
import type { Census, Driver, Revision } from '../workload/driver.js';
import type { WorkloadStatus } from '../workload/status.js';
import { FOLLOW, listSelected, podWatchSpecs, strayWatchSpec } from '../workload/watches.js';
import { forecast } from './forecast.js';
import { rescue } from './free.js';
import { writeFinalTemplateOfNew } from './originals.js';
import { prepare } from './prepare.js';
import { DeploymentReconciler } from './reconciler.js';
import { podsOf, refusalOf, revisionOf, revisionsOf, revisionWith } from './revisions.js';
import { type Spec, savedSchema, specSchema } from './state.js';
import { routingOf, statusOf } from './status.js';

export const deploymentDriver: Driver<Deployment, Spec> = {
  stored: { spec: specSchema, saved: savedSchema },
  reconciler: (spec, release) => new DeploymentReconciler(spec, release),
  watchSpecs: watchSpecsOf,
  movesBy: ({ candidate }) => (candidate ? 'shift' : 'replace'),
  forecast,
  routes: ({ routing }) => routing?.routes ?? [],
  needs: needsFor,
  prepare,
  rescue,

  describe(deployment, snapshot, entry): WorkloadStatus {
    const routes = routesIn(snapshot);
    return statusOf(deployment, snapshot, entry, routes.length > 0 ? routes : undefined);
  },

  install: {
    watchSpecs: (deployments, namespace) => podWatchSpecs('Deployment', 'ReplicaSet', deployments, namespace),
    writeFinalTemplate: writeFinalTemplateOfNew,
    census(deployment, { ReplicaSet = [], Pod = [] }): Census {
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

  async status(around, deployments, entryOf): Promise<WorkloadStatus[]> {
    const namespace = deployments[0]?.metadata.namespace ?? '';

    const names = deployments.flatMap((deployment) => routingOf(entryOf(deployment))?.routes ?? []);
    const [ReplicaSet, Pod, Service, routes] = await Promise.all([
      listSelected(around.client, 'ReplicaSet', deployments),
      listSelected(around.client, 'Pod', deployments),
      around.services(namespace),
      listRoutes(around, names, namespace).catch((error) =>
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
  const routes = withCandidate.flatMap(({ routing }) => routing?.routes ?? []);
  // Without a candidate no pod is drained, and most releases need no pull check either.
  const isEmptyUntilWritten = isNew && withCandidate.length === 0;
  return [
    ...podWatchSpecs('Deployment', 'ReplicaSet', deployments, namespace),
    { ...strayWatchSpec(namespace, key), ...(isEmptyUntilWritten && { isEmptyUntilWritten }) },
    ...(services.length > 0 ? [{ kind: 'Service', namespace } as const, slicesOf(services, namespace)] : []),
    ...routeWatchSpecs(routes, namespace),
  ];
}

export function needsFor(plan: Plan): Need[] {
  const all = [...FOLLOW, 'create', 'patch', 'delete'];
  return [
    ...needsOf({ Deployment: [...FOLLOW, 'patch'], Event: ['list', 'watch'] }),
    ...routeNeeds(viaOf(plan)?.routes),
    ...needsOf(
      usesCandidate(plan)
        ? { ReplicaSet: all, Pod: all, Service: all, EndpointSlice: ['list', 'watch'] }
        : { ReplicaSet: [...FOLLOW, 'patch'], Pod: [...FOLLOW, 'create', 'delete'], Service: ['list'] },
    ),
  ];
}
