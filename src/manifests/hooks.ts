import { valueAt } from './manifest.js';

const HELM_HOOK = 'helm.sh/hook';
const ARGO_HOOK = 'argocd.argoproj.io/hook';
const WEIGHTS = ['helm.sh/hook-weight', 'argocd.argoproj.io/sync-wave'];

function annotationOf(object: unknown, key: string): unknown {
  return valueAt(object, ['metadata', 'annotations', key]);
}

function eventsOf(object: unknown, key: string): string[] {
  return String(annotationOf(object, key) ?? '').match(/[\w-]+/g) ?? [];
}

export function helmHookOf(object: unknown): unknown {
  return annotationOf(object, HELM_HOOK);
}

/** A Job that runs on some occasion, and is no lasting part of its app. */
export function isHook(object: { kind: string }): boolean {
  return object.kind === 'Job' && [HELM_HOOK, ARGO_HOOK].some((key) => eventsOf(object, key).length > 0);
}

/** Whether Helm or Argo CD would create it before the rest of an install or an upgrade. */
export function isPreHook(object: unknown): boolean {
  const events = [...eventsOf(object, HELM_HOOK), ...eventsOf(object, ARGO_HOOK)];
  return events.some((event) => ['pre-install', 'pre-upgrade', 'PreSync'].includes(event));
}

/** When a Job runs: before any pod changes, beside the workloads, at the commit, or not in this release. */
export function timingOf(job: unknown, isFirstInstall: boolean): 'before' | 'beside' | 'commit' | 'never' {
  const [argo, helm] = [eventsOf(job, ARGO_HOOK), eventsOf(job, HELM_HOOK)];
  if (argo.includes('PreSync')) return 'before';
  if (helm.length === 0) {
    if (argo.length === 0 || argo.includes('Sync')) return 'beside';
    return argo.includes('PostSync') ? 'commit' : 'never';
  }
  if (!isFirstInstall) return helm.includes('pre-upgrade') ? 'before' : 'never';
  // A migration that is marked so needs the database, which the first install brings.
  return helm.includes('post-install') && !helm.includes('pre-install') ? 'beside' : 'before';
}

/** The lighter of two hooks runs first. */
export function weightOf(job: unknown): number {
  return Number(WEIGHTS.map((key) => annotationOf(job, key)).find(Boolean)) || 0;
}
