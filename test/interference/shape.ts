import { awkward, webDeployment, webService } from '../support/manifests.js';
import { configMap, secret } from '../support/objects.js';

/** What the admission policy denies, as the resource that it judges and the expression that must hold. */
const POLICIES = {
  pausing: ['deployments', 'UPDATE', '!has(object.spec.paused) || !object.spec.paused'],
  'selector changes': ['services', 'UPDATE', 'object.spec.selector == oldObject.spec.selector'],
  'label changes': ['pods', 'UPDATE', 'object.metadata.labels == oldObject.metadata.labels'],
  'pods without a probe': ['pods', 'CREATE', 'object.spec.containers.all(c, has(c.readinessProbe))'],
};

/** The application and its surroundings. A choice that is listed twice is twice as likely. */
export function drawShape({ pick, below }) {
  const rarely = (...choices) => (below(6) === 0 ? pick(choices) : undefined);
  const affinity = rarely('required', 'preferred');
  return {
    // Required anti-affinity fills both nodes.
    replicas: affinity === 'required' ? 2 : pick([1, 2, 2, 2, 3]),
    service: pick(['plain', 'plain', 'plain', 'publishNotReadyAddresses', 'shared', 'headless', 'second', 'none']),
    affinity,
    quota: rarely('one more pod', 'twice the pods'),
    autoscaler: rarely(true),
    policyDenies: rarely(...Object.keys(POLICIES)),
    configuration: pick([undefined, 'ConfigMap', 'ConfigMap', 'Secret']),
    historyLimit: rarely(0, 1),
    installer: pick(['kubectl', 'kubectl', 'kubectl --server-side', 'helm']),
  };
}

export type Shape = ReturnType<typeof drawShape> & { isNamed: boolean };

/** What differs from one edition of the manifests to the next. */
export interface Edition {
  tag: string;
  /** The value `crash` makes the app crash. */
  setting: string;
}

export const FIRST_EDITION: Edition = { tag: 'v1', setting: 'first' };

/** The objects that the application's own pipeline applies. */
export function manifestsOf(shape: Shape, edition: Edition) {
  return [...configurationOf(shape, edition), ...servicesOf(shape), deploymentOf(shape, edition)];
}

export function configurationOf({ configuration }: Shape, { setting }: Edition) {
  const make = { ConfigMap: configMap, Secret: secret }[configuration];
  return make ? [make('settings', { SETTING: setting, ...(setting === 'crash' && { MODE: 'crash' }) })] : [];
}

export function servicesOf({ service }: Shape) {
  const web = (spec = {}) => webService('web', { app: 'web' }, spec);
  return {
    plain: [web()],
    publishNotReadyAddresses: [web({ publishNotReadyAddresses: true })],
    shared: [webService('web', { tier: 'shop' })],
    headless: [web({ clusterIP: 'None' })],
    second: [web(), webService('shop', { tier: 'shop' })],
    none: [],
  }[service];
}

export function deploymentOf(shape: Shape, { tag }: Edition) {
  const term = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'web' } } };
  const podAntiAffinity = {
    required: { requiredDuringSchedulingIgnoredDuringExecution: [term] },
    preferred: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: term }] },
  }[shape.affinity];
  const source = { ConfigMap: 'configMapRef', Secret: 'secretRef' }[shape.configuration];
  const rollingUpdate =
    shape.affinity === 'required' ? { maxSurge: 0, maxUnavailable: 1 } : { maxSurge: 1, maxUnavailable: 0 };
  return webDeployment({
    image: `lab/web:${tag}`,
    labels: { app: 'web', tier: 'shop' },
    metadata: { annotations: { 'example.com/note': awkward(tag) } },
    spec: {
      replicas: shape.autoscaler ? undefined : shape.replicas,
      strategy: { type: 'RollingUpdate', rollingUpdate },
      revisionHistoryLimit: shape.historyLimit,
    },
    pod: { affinity: podAntiAffinity && { podAntiAffinity } },
    container: { envFrom: source && [{ [source]: { name: 'settings' } }] },
  });
}

/** The objects that other people have put around the application. */
export function surroundingsOf(shape: Shape, namespace: string) {
  const { replicas, quota, autoscaler, service, policyDenies } = shape;
  const pods = { 'one more pod': replicas + 1, 'twice the pods': 2 * replicas }[quota];
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  return [
    quota && { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'pods' }, spec: { hard: { pods } } },
    autoscaler && {
      ...{ apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler', metadata: { name: 'web' } },
      spec: { scaleTargetRef, minReplicas: replicas, maxReplicas: 10 },
    },
    service === 'shared' &&
      webDeployment({ name: 'neighbour', replicas: 0, labels: { app: 'neighbour', tier: 'shop' } }),
    ...(policyDenies ? policyOf(policyDenies, namespace) : []),
  ].filter(Boolean);
}

function policyOf(denied: string, namespace: string) {
  const [resource, operation, expression] = POLICIES[denied];
  const common = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: namespace } };
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    resourceRules: [{ apiGroups: ['', 'apps'], apiVersions: ['v1'], operations: [operation], resources: [resource] }],
  };
  const validations = [{ expression, message: `the policy denies ${denied}` }];
  return [
    { ...common, kind: 'ValidatingAdmissionPolicy', spec: { matchConstraints, validations } },
    {
      ...common,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName: namespace, validationActions: ['Deny'] },
    },
  ];
}
