import type { Address } from '../kube/kinds.js';
import { groupOf } from '../kube/objects.js';
import { WAVES } from '../model/reconciler.js';

const BY_KIND: Record<string, keyof typeof WAVES> = {
  '/Namespace': 'prerequisite',
  'apiextensions.k8s.io/CustomResourceDefinition': 'prerequisite',
  '/ServiceAccount': 'permissions',
  'rbac.authorization.k8s.io/Role': 'permissions',
  'rbac.authorization.k8s.io/ClusterRole': 'permissions',
  'rbac.authorization.k8s.io/RoleBinding': 'binding',
  'rbac.authorization.k8s.io/ClusterRoleBinding': 'binding',
  '/ConfigMap': 'configuration',
  '/Secret': 'configuration',
  '/PersistentVolume': 'configuration',
  'storage.k8s.io/StorageClass': 'configuration',
  'scheduling.k8s.io/PriorityClass': 'configuration',
  '/LimitRange': 'configuration',
  '/Service': 'service',
  // It would run the new version, or scale a workload, in the middle of a canary.
  'batch/CronJob': 'late',
  'autoscaling/HorizontalPodAutoscaler': 'late',
  // Until their pods are up, these fail other requests.
  'admissionregistration.k8s.io/ValidatingWebhookConfiguration': 'late',
  'admissionregistration.k8s.io/MutatingWebhookConfiguration': 'late',
  'apiregistration.k8s.io/APIService': 'late',
};

/** Deleting one of these takes data with it. */
const NEVER_DELETED = [
  '/Namespace',
  'apiextensions.k8s.io/CustomResourceDefinition',
  '/PersistentVolumeClaim',
  '/PersistentVolume',
];

type Typed = Pick<Address, 'apiVersion' | 'kind'>;

/** Such as `batch/Job`, or `/Service` for the core group. */
export function typeOf({ apiVersion = '', kind }: Typed): string {
  return `${groupOf(apiVersion)}/${kind}`;
}

export function waveOf(object: Typed, exists: boolean): number {
  // A claim that has grown cannot be put back.
  if (exists && typeOf(object) === '/PersistentVolumeClaim') return WAVES.late;
  return WAVES[BY_KIND[typeOf(object)] ?? 'other'];
}

/** Kubernetes' own groups have no domain, or are directly under k8s.io. */
export function isCustom({ apiVersion = '' }: Typed): boolean {
  return !/^([a-z]*|([a-z]+|rbac\.authorization|flowcontrol\.apiserver)\.k8s\.io)$/.test(groupOf(apiVersion));
}

export function isNeverDeleted(object: Typed): boolean {
  return NEVER_DELETED.includes(typeOf(object));
}
