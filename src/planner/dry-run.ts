import { describePods, titleFor, titlesAmong } from '../engine/conclusion.js';
import type { EntryWithSpec } from '../engine/entries.js';
import type { Session } from '../engine/session.js';
import { commandFor } from '../engine/suggestions.js';
import { describeAssignments } from '../gates/catalog.js';
import { titleOf } from '../kube/objects.js';
import { hasMovingTag } from '../manifests/image.js';
import { ReconcileContext } from '../model/reconcile-context.js';
import type { Split } from '../model/reconciler.js';
import { objectsOf, type Result, result } from '../model/result.js';
import { describeStep, type Plan, type Step } from '../model/steps.js';
import { announceShare } from '../model/weights.js';
import type { RevisionSpec } from '../reconcilers/app/revision.js';
import { typeOf } from '../reconcilers/registry.js';
import { lastReleaseOf } from '../reconcilers/workload/annotations.js';
import type { PlannedChange } from './planned-changes.js';
import type { Proposal } from './proposal.js';
import { routesOf } from './routing.js';

export interface DryRun extends Result {
  /** Each step, with the pods of each workload at its end. */
  plan: { step: Step; description: string; pods: Record<string, Split> }[];
  /** A line for each check. */
  gates: string[];
  diff: string[];
  warnings: string[];
}

export function alreadyThere(session: Session, { unchanged, warnings }: Proposal): Result {
  for (const warning of warnings) session.emit({ type: 'notice', level: 'warning', ...warning });
  const lines = unchanged.flatMap(({ address, entry, summary }) => {
    const images = Object.values(entry.images).join(', ');
    return summary
      ? `${titleOf(address)} ${images ? `already runs ${images}` : 'is already as wanted'}; ${describePods(summary)}`
      : [];
  });
  const moving = unchanged.filter(({ entry }) => Object.values(entry.images).some(hasMovingTag));
  const hint = moving.length > 0 ? ['If that tag was pushed again, only a restart pulls it.'] : [];
  const last = unchanged.map(({ live }) => live && lastReleaseOf(live))[0];
  return result(
    'unchanged',
    'AlreadyReleased',
    [...lines, ...hint].join('\n') || 'Every object is already as wanted.',
    {
      id: last?.outcome === 'succeeded' ? last.id : null,
      workloads: unchanged.flatMap(({ summary }) => summary ?? []),
      next: moving.map(({ address }) => commandFor('restart', address, session)),
    },
  );
}

export function diffOf(changes: PlannedChange[]): string[] {
  const title = titlesAmong(changes.map(({ entry }) => entry));
  return changes.flatMap(({ entry, diff }) =>
    diff.map((line, index) => (index < 2 ? line.replace(titleFor(entry), title(entry)) : line)),
  );
}

export function dryRunOf({ plan, changes, gating, warnings }: Proposal, remark?: string): DryRun {
  const forecast = dryRun(plan, changes, remark);
  const revision = changes.find(({ entry }) => entry.action === 'record')?.spec as RevisionSpec | undefined;
  return {
    ...forecast,
    app: revision && { name: revision.name, namespace: revision.namespace, revision: revision.version },
    left: revision?.spared.map(({ title }) => title) ?? [],
    workloads: changes.flatMap(({ summary }) => summary ?? []),
    gates: describeAssignments(gating?.assignments ?? []),
    diff: [
      ...diffOf(changes),
      ...(revision?.spared.map(({ title, why }) => `=== ${title} (not pruned, since ${why})`) ?? []),
    ],
    warnings: [...warnings.map(({ workload, text }) => `${workload}: ${text}`), ...forecast.warnings],
  };
}

/** `remark` says what would happen to a release that is under way. */
export function dryRun(plan: Plan, changes: EntryWithSpec[], remark?: string): DryRun {
  const title = titlesAmong(changes.map(({ entry }) => entry));
  const forecasts = changes.map(({ entry, spec }) => ({
    title: title(entry),
    splits: typeOf(entry).forecast(spec, plan),
  }));
  const podsAfter = (index: number): Record<string, Split> =>
    Object.fromEntries(
      forecasts.flatMap(({ title, splits }) => splits.slice(index, index + 1).map((split) => [title, split])),
    );
  const objects = objectsOf(changes.map(({ entry }) => entry));
  return {
    ...result('unchanged', 'DryRun', `Dry run: nothing was changed.${remark ? ` ${remark}` : ''}`, { objects }),
    plan: plan.map((step, index) => ({ step, description: describeStep(step), pods: podsAfter(index) })),
    gates: [],
    diff: [],
    warnings: changes.flatMap((change) => farShares(plan, change).map((text) => `${title(change.entry)}: ${text}`)),
  };
}

/** What the release would say as it comes to a share that its pods cannot make. A route can make any. */
function farShares(plan: Plan, change: EntryWithSpec): string[] {
  const { entry, spec } = change;
  const type = typeOf(entry);
  if (type.movesBy(spec) !== 'shift' || routesOf(change).length > 0) return [];
  const ctx = new ReconcileContext(0, {});
  for (const [index, split] of type.forecast(spec, plan).entries()) {
    const step = plan[index];
    if (step?.kind === 'shift' && step.percent < 100 && split.new > 0)
      announceShare(ctx, step.percent, split, 'its pods allow no nearer share');
  }
  return ctx.notices.filter(({ level }) => level === 'warning').map(({ text }) => text);
}
