import { expect, test } from 'vitest';
import { isNeverDeleted, waveOf } from '../../../src/apply/order.js';
import { WAVES } from '../../../src/model/reconciler.js';

const typed = (text) => ({ apiVersion: text.split(' ')[0], kind: text.split(' ')[1] });

test.for([
  ['v1 Namespace', 'v1 ServiceAccount'],
  ['apiextensions.k8s.io/v1 CustomResourceDefinition', 'example.com/v1 Widget'],
  ['rbac.authorization.k8s.io/v1 ClusterRole', 'rbac.authorization.k8s.io/v1 RoleBinding'],
  ['rbac.authorization.k8s.io/v1 RoleBinding', 'v1 Secret'],
  ['storage.k8s.io/v1 StorageClass', 'v1 PersistentVolumeClaim'],
  ['v1 ConfigMap', 'v1 Service'],
  ['v1 Secret', 'batch/v1 Job'],
  ['v1 Service', 'serving.knative.dev/v1 Service'],
  ['example.com/v1 Widget', 'admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration'],
])('%s is written before %s', ([first, second]) => {
  expect(waveOf(typed(first), false)).toBeLessThan(waveOf(typed(second), false));
});

test.for([
  ['batch/v1 CronJob', false, true],
  ['autoscaling/v1 HorizontalPodAutoscaler', true, true],
  ['v1 PersistentVolumeClaim', true, true],
  ['v1 PersistentVolumeClaim', false, false],
  ['networking.k8s.io/v1 Ingress', true, false],
])('%s (exists: %s) waits for the commit: %s', ([type, exists, isLate]) => {
  expect(waveOf(typed(type), exists) === WAVES.late).toBe(isLate);
});

test.for([
  ['v1 Namespace', true],
  ['v1 PersistentVolume', true],
  ['v1 PersistentVolumeClaim', true],
  ['apiextensions.k8s.io/v1 CustomResourceDefinition', true],
  ['example.com/v1 Namespace', false],
  ['v1 Secret', false],
])('%s outlasts a rollback: %s', ([type, stays]) => {
  expect(isNeverDeleted(typed(type))).toBe(stays);
});
