import { expect, test } from 'vitest';
import { managerOf } from '../../../src/apply/gitops.js';

const KUSTOMIZATION = { 'kustomize.toolkit.fluxcd.io/name': 'shop' };
const DISABLED = { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' };

test.each([
  [KUSTOMIZATION, {}, 'Flux'],
  [KUSTOMIZATION, { 'kustomize.toolkit.fluxcd.io/reconcile': 'enabled' }, 'Flux'],
  [KUSTOMIZATION, DISABLED, undefined],
  [{ ...KUSTOMIZATION, ...DISABLED }, {}, undefined],
  [KUSTOMIZATION, { 'kustomize.toolkit.fluxcd.io/ssa': 'IfNotPresent' }, undefined],
  [{ 'helm.toolkit.fluxcd.io/name': 'shop' }, DISABLED, 'Flux'],
  [{ 'helm.toolkit.fluxcd.io/name': 'shop' }, { 'helm.toolkit.fluxcd.io/driftDetection': 'disabled' }, 'Flux'],
  [KUSTOMIZATION, { ...DISABLED, 'argocd.argoproj.io/tracking-id': 'shop' }, 'Argo CD'],
  [{}, { 'configmanagement.gke.io/managed': 'enabled' }, 'Config Sync'],
  [{}, { 'configmanagement.gke.io/managed': 'disabled' }, undefined],
])('with the labels %j and the annotations %j, the manager is %s', (labels, annotations, controller) => {
  expect(managerOf({ kind: 'Deployment', metadata: { labels, annotations } })?.controller).toBe(controller);
});
