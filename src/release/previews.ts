import { nameOf, titleOf } from '../kube/objects.js';
import { hasMovingTag } from '../manifests/image.js';
import type { Summary } from '../member/member.js';
import { describeStep, type Step } from '../plan/steps.js';
import { lastReleaseOf } from '../workloads/deployment/annotations.js';
import { diffOf, forecast } from '../workloads/deployment/forecast.js';
import type { Prepared } from '../workloads/deployment/prepare.js';
import { revisionOf } from '../workloads/deployment/revisions.js';
import type { Split } from '../workloads/deployment/weights.js';
import { describePods } from './conclusion.js';
import type { Proposal } from './proposal.js';
import { type Result, result } from './result.js';

export interface DryRun extends Result {
  /** Each step, with the pods of each workload at its end. */
  plan: { step: Step; description: string; pods: Record<string, Split> }[];
  diff: string[];
  warnings: string[];
}

export function alreadyThere({ unchanged }: Proposal): Result {
  const workloads = unchanged.map(summarize);
  const lines = unchanged.map(
    (each) =>
      `${titleOf(each.subject.before)} already runs ${Object.values(each.images).join(', ')}; ${describePods(summarize(each))}`,
  );
  const moving = unchanged.filter(({ images }) => Object.values(images).some(hasMovingTag));
  const hint = moving.length > 0 ? ['If that tag was pushed again, only a restart pulls it.'] : [];
  const last = unchanged.map(({ subject }) => lastReleaseOf(subject.before))[0];
  return result('unchanged', 'AlreadyReleased', [...lines, ...hint].join('\n'), {
    id: last?.outcome === 'succeeded' ? last.id : null,
    workloads,
    next: moving.map(({ subject }) => `kubectl rollout restart ${titleOf(subject.before)}`),
  });
}

/** `remark` says what would happen to a release that is under way. */
export function dryRun({ plan, members, warnings }: Omit<Proposal, 'key' | 'unchanged'>, remark?: string): DryRun {
  const forecasts = members.map(({ subject }) => ({ title: titleOf(subject.before), splits: forecast(subject, plan) }));
  const podsAfter = (index: number): Record<string, Split> =>
    Object.fromEntries(
      forecasts.flatMap(({ title, splits }) => splits.slice(index, index + 1).map((split) => [title, split])),
    );
  return {
    ...result('unchanged', 'DryRun', `Dry run: nothing was changed.${remark ? ` ${remark}` : ''}`, {
      workloads: members.map(summarize),
    }),
    plan: plan.map((step, index) => ({ step, description: describeStep(step), pods: podsAfter(index) })),
    diff: members.flatMap(({ subject }) => diffOf(subject)),
    warnings: warnings.map(({ workload, text }) => `${workload}: ${text}`),
  };
}

function summarize({ subject: { before }, state }: Pick<Prepared, 'subject' | 'state'>): Summary {
  const revision = revisionOf(before) ?? null;
  return {
    kind: before.kind,
    name: nameOf(before),
    namespace: before.metadata.namespace,
    revision,
    previousRevision: revision,
    actualWeight: state === 'changed' ? 0 : 100,
    previewService: null,
    replicas: before.spec.replicas,
    readyPods: before.status?.readyReplicas ?? 0,
    stoppingPods: [],
  };
}
