import { RELEASE_LABEL } from '../../kube/marks.js';
import type { Deployment } from '../../kube/objects.js';
import type { Rights } from '../../kube/rights.js';
import { widen } from '../../kube/selectors.js';
import type { Interest } from '../../kube/watch.js';
import { type Plan, usesCandidate, viaOf } from '../../plan/steps.js';
import { previewName } from '../../traffic/preview.js';
import { SLICE_OWNER_LABEL } from '../../traffic/services.js';
import { podEvents } from '../scene.js';
import type { Subject } from './state.js';

/** What must be watched to release these Deployments. The number of watches does not grow with theirs. */
export function interestsOf(subjects: Subject[], namespace: string, key: string, isNew: boolean): Interest[] {
  const services = subjects.flatMap((subject) =>
    subject.candidate
      ? [
          ...subject.services.map(({ name }) => name),
          ...Object.values(subject.routing?.twins ?? {}),
          previewName(subject.before.metadata.name),
        ]
      : [],
  );
  const traffic: Interest[] = [
    { kind: 'Service', namespace },
    {
      kind: 'EndpointSlice',
      namespace,
      labels: { matchExpressions: [{ key: SLICE_OWNER_LABEL, operator: 'In', values: services }] },
    },
  ];
  // Without a candidate no pod is drained, and most releases need no pull check either.
  const isEmptyUntilWritten = isNew && subjects.every(({ candidate }) => !candidate);
  return [
    ...podInterests(
      subjects.map(({ before }) => before),
      namespace,
    ),
    {
      kind: 'Pod',
      namespace,
      labels: { matchLabels: { [RELEASE_LABEL]: key } },
      ...(isEmptyUntilWritten && { isEmptyUntilWritten }),
    },
    ...(services.length > 0 ? traffic : []),
    ...routeInterests(
      subjects.flatMap(({ candidate, routing }) => (candidate && routing?.routes) || []),
      namespace,
    ),
  ];
}

export function routeInterests(routes: string[], namespace: string): Interest[] {
  const [name, ...more] = new Set(routes);
  return name ? [{ kind: 'HTTPRoute', namespace, name: more.length === 0 ? name : undefined }] : [];
}

export function podInterests(deployments: Deployment[], namespace: string): Interest[] {
  const labels = widen(deployments.map(({ spec }) => spec.selector));
  return [
    { kind: 'Deployment', namespace, name: deployments.length === 1 ? deployments[0]?.metadata.name : undefined },
    { kind: 'ReplicaSet', namespace, labels },
    { kind: 'Pod', namespace, labels },
    podEvents(namespace),
  ];
}

export function rightsFor(plan: Plan): Rights {
  const follow = ['get', 'list', 'watch'];
  const common: Rights = { Deployment: [...follow, 'patch'], Event: ['list', 'watch'] };
  if (!usesCandidate(plan))
    return { ...common, ReplicaSet: [...follow, 'patch'], Pod: [...follow, 'create', 'delete'], Service: ['list'] };
  const all = [...follow, 'create', 'patch', 'delete'];
  const routes: Rights = viaOf(plan) ? { HTTPRoute: [...follow, 'patch'] } : {};
  return { ...common, ...routes, ReplicaSet: all, Pod: all, Service: all, EndpointSlice: ['list', 'watch'] };
}
