import { isDeepStrictEqual } from 'node:util';
import { titleFor } from '../engine/conclusion.js';
import type { EntryWithSpec } from '../engine/entries.js';
import { type Plan, routed, routeTitle, viaOf } from '../model/steps.js';
import { typeOf } from '../reconcilers/registry.js';
import { Refusal } from '../refusal.js';
import { routerOf } from '../routers/registry.js';

/** What no single workload can tell. `all` has the release's `entries`, and the workloads that are already as wanted. */
export function checkRouting(plan: Plan, entries: EntryWithSpec[], all: EntryWithSpec[]): void {
  const moved = entries.filter(({ entry }) => entry.role !== 'object' && entry.role !== 'install');
  if (moved.length === 0) return;
  const unused = viaOf(plan)?.routes.find((name) => !all.some((planned) => routesOf(planned).includes(name)));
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
  checkShares(plan, entries);
}

function checkShares(plan: Plan, entries: EntryWithSpec[]): void {
  const byPods = entries.find(
    (each) => routesOf(each).length === 0 && typeOf(each.entry).movesBy(each.spec) === 'shift',
  );
  if (byPods && plan.some((step) => step.kind === 'shift' && step.percent === 0)) {
    throw new Refusal(
      'InvalidOption',
      `A share of 0% needs a --route for ${titleFor(byPods.entry)}: without one, every new pod gets traffic.`,
    );
  }
}

/** A new plan for a release under way. Its routes and header stay, and need not be given again. */
export function keepRouting(plan: Plan, earlier: Plan, entries: EntryWithSpec[]): Plan {
  const [asked, kept] = [viaOf(plan), viaOf(earlier)];
  if (asked && !isDeepStrictEqual({ ...kept, ...asked }, kept)) {
    throw new Refusal(
      'ReleaseUnderWay',
      'The release under way began with another --route or --route-header, or none. To change them, abort it first.',
    );
  }
  checkShares(plan, entries);
  return routed(plan, kept);
}

export function routesOf({ entry, spec }: EntryWithSpec): string[] {
  return typeOf(entry).routes?.(spec) ?? [];
}
