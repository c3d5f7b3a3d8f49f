import { expect, test } from 'vitest';
import { addressOf, keyOf } from '../../../src/kube/objects.js';

const at = (apiVersion, kind) => keyOf({ ...addressOf(kind, 'shop', 'web'), apiVersion });

test('kinds of one name in two API groups are different objects', () => {
  expect(at('gateway.networking.k8s.io/v1', 'Gateway')).not.toBe(at('networking.istio.io/v1', 'Gateway'));
  expect(at('serving.knative.dev/v1', 'Service')).not.toBe(at(undefined, 'Service'));
});

test('the version is no part of what an object is, and a kind that rollout knows needs no group', () => {
  expect(at('autoscaling/v1', 'HorizontalPodAutoscaler')).toBe(at('autoscaling/v2', 'HorizontalPodAutoscaler'));
  expect(at('apps/v1', 'Deployment')).toBe(at(undefined, 'Deployment'));
});
