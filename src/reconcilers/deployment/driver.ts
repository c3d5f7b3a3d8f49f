import { ignoring } from '../../kube/errors.js';
import type { Deployment } from '../../kube/objects.js';
import { CHANGE_CAUSE, withoutHash } from '../../kube/pod-template.js';
import { formatSelector, widen } from '../../kube/selectors.js';
import { Refusal } from '../../refusal.js';
import { listRoutes, routesIn } from '../../routers/registry.js';
import { lastReleaseOf } from '../workload/annotations.js';
import type { Census, Driver, Revision } from '../workload/driver.js';
import type { WorkloadStatus } from '../workload/status.js';
import { forecast } from './forecast.js';
import { rescue } from './free.js';
import { writeFinalTemplateOfNew } from './originals.js';
import { prepare } from './prepare.js';
import { DeploymentReconciler } from './reconciler.js';
import { podsOf, refusalOf, revisionOf, revisionsOf, revisionWith } from './revisions.js';
import { type Spec, savedSchema, specSchema } from './state.js';
import { routingOf, statusOf } from './status.js';
import { needsFor, podWatchSpecs, watchSpecsOf } from './watches.js';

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
    watchSpecs: podWatchSpecs,
    writeFinalTemplate: writeFinalTemplateOfNew,
    census(deployment, { ReplicaSet = [], Pod = [] }): Census {
      const current = revisionWith(deployment.spec.template, revisionsOf(deployment, ReplicaSet));
      const revision = revisionOf(current) ?? null;
      return {
        wanted: deployment.spec.replicas,
        tally: current,
        refusal: refusalOf(deployment),
        pods: podsOf(current, Pod),
        revision,
      };
    },
  },

  async status(around, deployments, entryOf): Promise<WorkloadStatus[]> {
    const namespace = deployments[0]?.metadata.namespace ?? '';
    const labelSelector = formatSelector(widen(deployments.map(({ spec }) => spec.selector)));
    const names = deployments.flatMap((deployment) => routingOf(entryOf(deployment))?.routes ?? []);
    const [ReplicaSet, Pod, Service, routes] = await Promise.all([
      around.client.list('ReplicaSet', namespace, { labelSelector }),
      around.client.list('Pod', namespace, { labelSelector }),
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
    const labelSelector = formatSelector(deployment.spec.selector);
    const replicaSets = await client.list('ReplicaSet', deployment.metadata.namespace, { labelSelector });
    return revisionsOf(deployment, replicaSets)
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
