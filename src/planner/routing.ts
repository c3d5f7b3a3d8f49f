import { isDeepStrictEqual } from 'node:util';
import { titleFor } from '../engine/conclusion.js';
import type { EntryWithSpec } from '../engine/entries.js';
import { type Plan, routed, routeTitle, viaOf } from '../model/steps.js';
import { typeOf } from '../reconcilers/registry.js';
import { Refusal } from '../refusal.js';
import { routerOf } from '../routers/registry.js';

/** What no single workload can tell. `changes` are the `members` and the workloads that are already as wanted. */
export function checkRouting(plan: Plan, members: EntryWithSpec[], changes: EntryWithSpec[]): void {
  const moved = members.filter(({ entry }) => entry.role !== 'object' && entry.role !== 'install');
  if (moved.length === 0) return;
  const unused = viaOf(plan)?.routes.find((name) => !changes.some((planned) => routesOf(planned).includes(name)));
  const unroutable = moved.find(({ entry }) => !typeOf(entry).routes);
  if (unused && unroutable) {
    const { entry } = unroutable;
    const what = `${titleFor(entry)}${entry.role === 'pair' ? ' and a second Deployment' : ''}`;
    throw new Refusal(
      'NotRoutable',
      `${routeTitle(unused)} cannot move the traffic of ${what}: --route takes a Deployment that is released by itself.`,
    );
  }
  if (unused) {
    throw new Refusal(
      'RouteMismatch',
      `No ${routerOf(unused).kind} "${unused}" points at a Service of these workloads, in their own namespace.`,
    );
  }
  checkShares(plan, members);
}

function checkShares(plan: Plan, members: EntryWithSpec[]): void {
  const byPods = members.find(
    (member) => routesOf(member).length === 0 && typeOf(member.entry).movesBy(member.spec) === 'shift',
  );
  if (byPods && plan.some((step) => step.kind === 'shift' && step.percent === 0)) {
    throw new Refusal(
      'InvalidOption',
      `A share of 0% needs a --route for ${titleFor(byPods.entry)}: without one, every new pod gets traffic.`,
    );
  }
}

/** A new plan for a release under way. Its routes and header stay, and need not be given again. */
export function keepRouting(plan: Plan, earlier: Plan, members: EntryWithSpec[]): Plan {
  const [asked, kept] = [viaOf(plan), viaOf(earlier)];
  if (asked && !isDeepStrictEqual({ ...kept, ...asked }, kept)) {
    throw new Refusal(
      'ReleaseUnderWay',
      'The release under way began with another --route or --route-header, or none. To change them, abort it first.',
    );
  }
  checkShares(plan, members);
  return routed(plan, kept);
}

export function routesOf({ entry, spec }: EntryWithSpec): string[] {
  return typeOf(entry).routes?.(spec) ?? [];
}
