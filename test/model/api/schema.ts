import { isDeepStrictEqual } from 'node:util';
import { matches } from '../objects.js';
import { StatusError } from './resources.js';

/** Go leaves these out when they are empty, zero or false. */
const OMITTED = new Set(
  'labels annotations ownerReferences finalizers data paused minReadySeconds publishNotReadyAddresses'.split(' '),
);

const IMMUTABLE = {
  Deployment: ['selector'],
  ReplicaSet: ['selector'],
  DaemonSet: ['selector'],
  StatefulSet: ['selector', 'serviceName', 'podManagementPolicy', 'volumeClaimTemplates'],
  Job: ['selector', 'template'],
  Service: ['clusterIP'],
  Pod: ['nodeName', 'volumes'],
};

function fill(object, defaults) {
  for (const [key, value] of Object.entries(defaults)) object[key] ??= value;
  return object;
}

function defaultPod(spec) {
  fill(spec, { restartPolicy: 'Always', terminationGracePeriodSeconds: 30, dnsPolicy: 'ClusterFirst' });
  for (const container of [...(spec.initContainers ?? []), ...spec.containers]) {
    fill(container, { resources: {}, imagePullPolicy: 'IfNotPresent' });
    for (const port of container.ports ?? []) port.protocol ??= 'TCP';
  }
}

const DEFAULTS = {
  Pod: ({ spec }) => defaultPod(spec),
  ReplicaSet: ({ spec }) => fill(spec, { replicas: 1 }),
  Deployment({ spec }) {
    fill(spec, { replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600, strategy: {} });
    if (fill(spec.strategy, { type: 'RollingUpdate' }).type !== 'RollingUpdate') return;
    spec.strategy.rollingUpdate = fill(spec.strategy.rollingUpdate ?? {}, { maxSurge: '25%', maxUnavailable: '25%' });
  },
  StatefulSet({ spec }) {
    fill(spec, { replicas: 1, revisionHistoryLimit: 10, podManagementPolicy: 'OrderedReady', updateStrategy: {} });
    if (!spec.updateStrategy.type) fill(spec.updateStrategy, { type: 'RollingUpdate', rollingUpdate: {} });
    if (spec.updateStrategy.rollingUpdate) spec.updateStrategy.rollingUpdate.partition ??= 0;
    spec.persistentVolumeClaimRetentionPolicy ??= {};
    fill(spec.persistentVolumeClaimRetentionPolicy, { whenDeleted: 'Retain', whenScaled: 'Retain' });
  },
  DaemonSet({ spec }) {
    const { updateStrategy: strategy } = fill(spec, { revisionHistoryLimit: 10, updateStrategy: {} });
    if (fill(strategy, { type: 'RollingUpdate' }).type !== 'RollingUpdate') return;
    strategy.rollingUpdate = fill(strategy.rollingUpdate ?? {}, { maxSurge: 0, maxUnavailable: 1 });
  },
  Job: ({ spec }) => fill(spec, { backoffLimit: 6 }),
  Service({ spec }) {
    fill(spec, { type: 'ClusterIP', sessionAffinity: 'None' });
    for (const port of spec.ports ?? []) fill(port, { protocol: 'TCP', targetPort: port.port });
  },
  Secret(secret) {
    for (const [key, text] of Object.entries(secret.stringData ?? {}))
      secret.data = { ...secret.data, [key]: Buffer.from(text).toString('base64') };
    delete secret.stringData;
    secret.type ??= 'Opaque';
  },
  HTTPRoute({ spec }) {
    for (const rule of spec.rules) rule.matches ??= [{ path: { type: 'PathPrefix', value: '/' } }];
    DEFAULTS.GRPCRoute({ spec });
  },
  GRPCRoute({ spec }) {
    for (const { backendRefs = [], matches = [] } of spec.rules) {
      for (const backend of backendRefs) fill(backend, { group: '', kind: 'Service', weight: 1 });
      for (const header of matches.flatMap(({ headers = [] }) => headers)) header.type ??= 'Exact';
    }
  },
};

/** Changes a decoded object into what the API server would store. */
export function applyDefaults(object) {
  const template = object.spec?.template;
  for (const part of [object, object.metadata, object.spec, template?.metadata]) {
    for (const [key, value] of Object.entries(part ?? {}))
      if (value === null || (OMITTED.has(key) && isEmpty(value))) delete part[key];
  }
  if (template) defaultPod(template.spec);
  DEFAULTS[object.kind]?.(object);
}

const isEmpty = (value) => !value || (typeof value === 'object' && Object.keys(value).length === 0);

/** The rules that a release could break. */
export function validate(before, after) {
  const fault = changeFault(before, after) ?? metadataFault(after.metadata) ?? (after.spec && specFault(after));
  if (fault) throw new StatusError(422, `${after.kind} "${after.metadata.name}" is invalid: ${fault}`);
}

function changeFault(before, after) {
  if (before?.immutable && !(after.immutable && isDeepStrictEqual(before.data, after.data)))
    return 'data: Forbidden: field is immutable when `immutable` is set';
  const changed = before && IMMUTABLE[after.kind]?.find((key) => !isDeepStrictEqual(before.spec[key], after.spec[key]));
  return changed && `spec.${changed}: Invalid value: field is immutable`;
}

function metadataFault({ name, labels = {}, ownerReferences = [] }) {
  if (!/^[a-z\d]([a-z\d.-]{0,251}[a-z\d])?$/.test(name)) return 'metadata.name: Invalid value';
  if (!Object.values(labels).every((value) => /^[\w.-]{0,63}$/.test(value))) return 'metadata.labels: Invalid value';
  if (ownerReferences.filter(({ controller }) => controller).length > 1)
    return 'metadata.ownerReferences: Only one reference can have Controller set to true';
}

function specFault({ kind, spec: { replicas, selector, template, strategy, updateStrategy } }) {
  if (replicas < 0) return 'spec.replicas: must be greater than or equal to 0';
  if (selector && template && !matches(template, selector)) return '`selector` does not match template `labels`';
  const { type, rollingUpdate } = strategy ?? updateStrategy ?? {};
  if (!rollingUpdate) return undefined;
  if (type !== 'RollingUpdate' && kind !== 'DaemonSet')
    return `rollingUpdate may not be specified when type is ${type}`;
  if (type !== 'RollingUpdate' || kind === 'StatefulSet') return undefined;
  const given = [rollingUpdate.maxSurge, rollingUpdate.maxUnavailable].filter((each) => Number.parseInt(each, 10) > 0);
  if (given.length === 0) return 'maxUnavailable may not be 0 when maxSurge is 0';
  if (given.length === 2 && kind === 'DaemonSet') return 'maxSurge may not be set when maxUnavailable is non-zero';
}
