import { type AnyObject, titleOf } from '../kube/objects.js';
import { Refusal } from '../refusal.js';

/** The labels, annotations and field managers by which each controller is known. */
const GITOPS_SIGNS: Record<string, RegExp> = {
  'Argo CD': /^argocd\.argoproj\.io\/(instance|tracking-id)$|^argocd-(application-)?controller$/,
  Flux: /^(kustomize|helm)\.toolkit\.fluxcd\.io\/name$/,
  'Config Sync': /^configmanagement\.gke\.io\/managed$/,
  Fleet: /^fleetagent$/,
};

/** The GitOps controller that manages the object, and the sign of it. */
export function managerOf({ metadata }: AnyObject): { controller: string; sign: string } | undefined {
  const { labels = {}, annotations = {}, managedFields = [] } = metadata;
  const signs = [
    ...Object.keys(labels),
    ...Object.keys(annotations),
    ...managedFields.map(({ manager = '' }) => manager),
  ];
  return Object.entries(GITOPS_SIGNS).flatMap(([controller, pattern]) =>
    signs.filter((sign) => pattern.test(sign)).map((sign) => ({ controller, sign })),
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
