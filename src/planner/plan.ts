import type { EntryWithSpec } from '../engine/entries.js';
import { parseOptions } from '../model/options.js';
import { checkPlan } from '../model/plan-check.js';
import {
  commit,
  endsAtFirstWave,
  type Plan,
  replace,
  routed,
  type Step,
  usesCandidate,
  verify,
  viaOf,
} from '../model/steps.js';
import { typeOf } from '../reconcilers/registry.js';
import { pluginsFor } from '../routers/registry.js';
import { type ReleaseArgs, settingsOf } from './args.js';

/** `isGated` says that gates will judge the new pods. */
export function planOf(args: ReleaseArgs, isGated = false): Plan {
  settingsOf(args);
  const { strategy, options } = args;
  const plan = withRouters(checkPlan(strategy.plan(parseOptions(strategy.options, options)), strategy.name), args);
  return isGated ? withFirstWave(plan) : plan;
}

/** The plan describes the plugins' routers that it uses, so that a run without those plugins can free their routes. */
function withRouters(plan: Plan, args: ReleaseArgs): Plan {
  const via = viaOf(plan);
  const routers = pluginsFor(via?.routes ?? [], args.routers);
  return via && routers.length > 0 ? routed(plan, { ...via, routers }) : plan;
}

/** A rolling update would replace every old pod before the first gate runs. */
function withFirstWave(plan: Plan): Plan {
  const [first] = plan;
  const isRolling =
    first?.kind === 'replace'
      ? first.method === 'rolling'
      : first?.kind === 'shift' && first.percent === 100 && first.limits;
  return isRolling ? [{ ...first, isFirstWave: true } as Step, verify(), ...plan] : plan;
}

/** Fits a strategy's plan to what is released. */
export function fitPlan(plan: Plan, all: EntryWithSpec[], joinsRunningApp = false): Plan {
  const arranged = arrange(withoutIdleFirstWave(plan, all), all, joinsRunningApp);
  return all.reduce((fitted, { entry, spec }) => typeOf(entry).fit?.(fitted, spec) ?? fitted, arranged);
}

/** Where the first wave leaves no old pod, as of a single replica, the gates would only judge the same pods twice. */
function withoutIdleFirstWave(plan: Plan, all: EntryWithSpec[]): Plan {
  if (!plan.some(endsAtFirstWave)) return plan;
  const sparesOldPods = all.some(({ entry, spec }) => typeOf(entry).forecast(spec, plan)[0]?.old);
  return sparesOldPods ? plan : plan.slice(2);
}

/**
 * Workloads that cannot follow the plan get a rolling update just before the commit.
 * If none can, the plan's pauses come first, so that nothing goes live without the approval that they ask for.
 * A first install pauses with its pods up instead: it replaces nothing, and there would be nothing to test.
 */
function arrange(plan: Plan, all: EntryWithSpec[], joinsRunningApp: boolean): Plan {
  const moves = new Set(all.map(({ entry, spec }) => typeOf(entry).movesBy(spec)));
  const pauses = moves.has('shift') ? [] : plan.filter(({ kind }) => kind === 'pause');
  const onlyCreates = all.every(
    ({ entry }) => entry.role === 'install' || ['create', 'record', 'hook'].includes(entry.action ?? ''),
  );
  if (onlyCreates && !joinsRunningApp && all.some(({ entry }) => entry.role === 'install'))
    return [{ kind: 'apply' }, verify(), ...pauses, commit()];
  const opening: Plan = moves.has('apply') ? [...pauses, { kind: 'apply' }] : pauses;
  if (!moves.has('shift') && !moves.has('replace')) {
    const hasPods = all.some(({ entry }) => entry.role !== 'object');
    return [...opening, ...(hasPods ? [verify()] : []), commit()];
  }
  if (!usesCandidate(plan) || !moves.has('replace')) return [...opening, ...plan];
  const limits = plan.findLast((step) => step.kind === 'shift')?.limits;
  return [...opening, ...(moves.has('shift') ? plan.slice(0, -1) : []), replace('rolling', limits), verify(), commit()];
}
