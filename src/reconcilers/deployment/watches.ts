import { RELEASE_LABEL } from '../../kube/marks.js';
import type { Deployment } from '../../kube/objects.js';
import { type Need, needsOf } from '../../kube/permissions.js';
import { widen } from '../../kube/selectors.js';
import type { WatchSpec } from '../../kube/watch.js';
import { type Plan, usesCandidate, viaOf } from '../../model/steps.js';
import { routeNeeds, routeWatchSpecs } from '../../routers/registry.js';
import { previewName } from '../../services/preview.js';
import { SLICE_OWNER_LABEL } from '../../services/services.js';
import { podEvents } from '../workload/view.js';
import type { Spec } from './state.js';

/** What must be watched to release these Deployments. The number of watches does not grow with theirs. */
export function watchSpecsOf(specs: Spec[], namespace: string, key: string, isNew: boolean): WatchSpec[] {
  const services = specs.flatMap((spec) =>
    spec.candidate
      ? [
          ...spec.services.map(({ name }) => name),
          ...Object.values(spec.routing?.twins ?? {}),
          previewName(spec.before.metadata.name),
        ]
      : [],
  );
  const traffic: WatchSpec[] = [
    { kind: 'Service', namespace },
    {
      kind: 'EndpointSlice',
      namespace,
      labels: { matchExpressions: [{ key: SLICE_OWNER_LABEL, operator: 'In', values: services }] },
    },
  ];
  // Without a candidate no pod is drained, and most releases need no pull check either.
  const isEmptyUntilWritten = isNew && specs.every(({ candidate }) => !candidate);
  return [
    ...podWatchSpecs(
      specs.map(({ before }) => before),
      namespace,
    ),
    {
      kind: 'Pod',
      namespace,
      labels: { matchLabels: { [RELEASE_LABEL]: key } },
      ...(isEmptyUntilWritten && { isEmptyUntilWritten }),
    },
    ...(services.length > 0 ? traffic : []),
    ...routeWatchSpecs(
      specs.flatMap(({ candidate, routing }) => (candidate && routing?.routes) || []),
      namespace,
    ),
  ];
}

export function podWatchSpecs(deployments: Deployment[], namespace: string): WatchSpec[] {
  const labels = widen(deployments.map(({ spec }) => spec.selector));
  return [
    { kind: 'Deployment', namespace, name: deployments.length === 1 ? deployments[0]?.metadata.name : undefined },
    { kind: 'ReplicaSet', namespace, labels },
    { kind: 'Pod', namespace, labels },
    podEvents(namespace),
  ];
}

export function needsFor(plan: Plan): Need[] {
  const follow = ['get', 'list', 'watch'];
  const all = [...follow, 'create', 'patch', 'delete'];
  return [
    ...needsOf({ Deployment: [...follow, 'patch'], Event: ['list', 'watch'] }),
    ...routeNeeds(viaOf(plan)?.routes),
    ...needsOf(
      usesCandidate(plan)
        ? { ReplicaSet: all, Pod: all, Service: all, EndpointSlice: ['list', 'watch'] }
        : { ReplicaSet: [...follow, 'patch'], Pod: [...follow, 'create', 'delete'], Service: ['list'] },
    ),
  ];
}
