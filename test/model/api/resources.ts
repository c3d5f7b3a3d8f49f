const KINDS = {
  v1: 'Namespace Node Pod Service ConfigMap Secret Event ServiceAccount ResourceQuota PersistentVolumeClaim',
  'apps/v1': 'Deployment ReplicaSet StatefulSet DaemonSet ControllerRevision',
  'batch/v1': 'Job CronJob',
  'autoscaling/v2': 'HorizontalPodAutoscaler',
  'policy/v1': 'PodDisruptionBudget',
  'coordination.k8s.io/v1': 'Lease',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'networking.k8s.io/v1': 'NetworkPolicy Ingress IngressClass',
  'gateway.networking.k8s.io/v1': 'HTTPRoute GRPCRoute',
  'gateway.networking.k8s.io/v1beta1': 'ReferenceGrant',
  'traefik.io/v1alpha1': 'IngressRoute TraefikService',
};

/** What the model serves, as discovery lists it. */
export const RESOURCES = Object.entries(KINDS).flatMap(([apiVersion, kinds]) =>
  kinds.split(' ').map((kind) => ({
    apiVersion,
    kind,
    name: `${kind.toLowerCase().replace(/cy$/, 'cie').replace(/ss$/, 'sse')}s`,
    namespaced: !['Namespace', 'Node', 'IngressClass'].includes(kind),
  })),
);

export const resourceOf = (kind) => RESOURCES.find((resource) => resource.kind === kind);

export function pathOf({ kind, metadata: { namespace, name } }) {
  const { apiVersion, name: plural, namespaced } = resourceOf(kind);
  const parts = [
    apiVersion === 'v1' ? 'api' : 'apis',
    apiVersion,
    namespaced && `namespaces/${namespace}`,
    plural,
    name,
  ];
  return `/${parts.filter(Boolean).join('/')}`;
}

/** An answer of the API server other than success. */
export class StatusError extends Error {
  constructor(
    readonly status,
    message,
  ) {
    super(message);
  }
}
