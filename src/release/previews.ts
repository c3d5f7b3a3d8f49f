import type { Part } from '../application/parts.js';
import { describeAssignments } from '../gates/assignments.js';
import { titleOf } from '../kube/objects.js';
import { hasMovingTag } from '../manifests/image.js';
import type { Split } from '../member/member.js';
import { Turn } from '../member/turn.js';
import { describeStep, type Plan, type Step } from '../plan/steps.js';
import { lastReleaseOf } from '../workloads/annotations.js';
import { announceShare } from '../workloads/weights.js';
import { commandFor } from './commands.js';
import { describePods, titleFor, titlesAmong } from './conclusion.js';
import { type Listed, typeOf } from './members.js';
import type { Proposal } from './proposal.js';
import { objectsOf, type Result, result } from './result.js';
import { routesOf } from './routing.js';
import type { Session } from './session.js';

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

export function diffOf(members: Part[]): string[] {
  const title = titlesAmong(members.map(({ entry }) => entry));
  return members.flatMap(({ entry, diff }) =>
    diff.map((line, index) => (index < 2 ? line.replace(titleFor(entry), title(entry)) : line)),
  );
}

export function dryRunOf({ plan, members, gating, warnings }: Proposal, remark?: string): DryRun {
  const forecast = dryRun(plan, members, remark);
  return {
    ...forecast,
    workloads: members.flatMap(({ summary }) => summary ?? []),
    gates: describeAssignments(gating?.assignments ?? []),
    diff: diffOf(members),
    warnings: [...warnings.map(({ workload, text }) => `${workload}: ${text}`), ...forecast.warnings],
  };
}

/** `remark` says what would happen to a release that is under way. */
export function dryRun(plan: Plan, members: Listed[], remark?: string): DryRun {
  const title = titlesAmong(members.map(({ entry }) => entry));
  const forecasts = members.map(({ entry, subject }) => ({
    title: title(entry),
    splits: typeOf(entry).forecast(subject, plan),
  }));
  const podsAfter = (index: number): Record<string, Split> =>
    Object.fromEntries(
      forecasts.flatMap(({ title, splits }) => splits.slice(index, index + 1).map((split) => [title, split])),
    );
  const objects = objectsOf(members.map(({ entry }) => entry));
  return {
    ...result('unchanged', 'DryRun', `Dry run: nothing was changed.${remark ? ` ${remark}` : ''}`, { objects }),
    plan: plan.map((step, index) => ({ step, description: describeStep(step), pods: podsAfter(index) })),
    gates: [],
    diff: [],
    warnings: members.flatMap((member) => farShares(plan, member).map((text) => `${title(member.entry)}: ${text}`)),
  };
}

/** What the release would say as it comes to a share that its pods cannot make. A route can make any. */
function farShares(plan: Plan, member: Listed): string[] {
  const { entry, subject } = member;
  const type = typeOf(entry);
  if (type.movesBy(subject) !== 'shift' || routesOf(member).length > 0) return [];
  const turn = new Turn(0, {});
  for (const [index, split] of type.forecast(subject, plan).entries()) {
    const step = plan[index];
    if (step?.kind === 'shift' && step.percent < 100 && split.new > 0)
      announceShare(turn, step.percent, split, 'its pods allow no nearer share');
  }
  return turn.notices.filter(({ level }) => level === 'warning').map(({ text }) => text);
}
