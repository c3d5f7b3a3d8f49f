import type { AnyObject, Labels } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { Refusal } from '../refusal.js';

/** The labels, annotations and field managers by which each controller is known. */
const GITOPS_SIGNS: Record<string, RegExp> = {
  'Argo CD': /^argocd\.argoproj\.io\/(instance|tracking-id)$|^argocd-(application-)?controller$/,
  Flux: /^(kustomize|helm)\.toolkit\.fluxcd\.io\/name$/,
  'Config Sync': /^configmanagement\.gke\.io\/managed$/,
  Fleet: /^fleetagent$/,
};

/** By sign: the labels or annotations that tell its controller to leave this one object as it finds it. */
const EXEMPTIONS: Record<string, Labels> = {
  'kustomize.toolkit.fluxcd.io/name': {
    'kustomize.toolkit.fluxcd.io/reconcile': 'disabled',
    'kustomize.toolkit.fluxcd.io/ssa': 'ifnotpresent',
  },
  'configmanagement.gke.io/managed': { 'configmanagement.gke.io/managed': 'disabled' },
};

/** The GitOps controller that manages the object, and the sign of it. */
export function managerOf({ metadata }: AnyObject): { controller: string; sign: string } | undefined {
  const { labels = {}, annotations = {}, managedFields = [] } = metadata;
  const marks = [...Object.entries(labels), ...Object.entries(annotations)];
  const signs = [...marks.map(([key]) => key), ...managedFields.map(({ manager = '' }) => manager)];
  const isExempt = (sign: string): boolean =>
    marks.some(([key, value]) => EXEMPTIONS[sign]?.[key] === value.toLowerCase());
  return Object.entries(GITOPS_SIGNS).flatMap(([controller, pattern]) =>
    signs.filter((sign) => pattern.test(sign) && !isExempt(sign)).map((sign) => ({ controller, sign })),
  )[0];
}

export function checkNotManaged(object: AnyObject): void {
  const manager = managerOf(object);
  if (!manager) return;
  const remedy = 'Change it in Git, or suspend the sync and pass --allow-gitops.';
  throw new Refusal(
    'ManagedByGitOps',
    `${manager.controller} manages ${titleOf(object)} (${manager.sign}) and may revert this release. ${remedy}`,
  );
}
