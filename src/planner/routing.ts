import { isDeepStrictEqual } from 'node:util';
import { titleFor } from '../engine/conclusion.js';
import type { EntryWithSpec } from '../engine/entries.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { type Plan, routed, routeTitle, viaOf } from '../model/steps.js';
import { typeOf } from '../reconcilers/registry.js';
import { Refusal } from '../refusal.js';
import type { ReleaseRecord } from '../store/record.js';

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
      `There is no ${routeTitle(unused)} that points at a Service of these workloads.`,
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
      'The release under way began with another --route, --route-header or --trust-route, or none. To change them, abort it first.',
    );
  }
  checkShares(plan, entries);
  return routed(plan, kept);
}

/** Refuses a run that lacks the plugin of one of the release's routers. */
export function checkRoutersGiven(record: ReleaseRecord, session: Session): void {
  const { id, plan } = record.state;
  const missing = viaOf(plan)?.routers?.find(({ name }) => !session.routers.some((each) => each.name === name));
  if (!missing) return;
  const message = `Release ${id} moves its traffic by a plugin's router, "${missing.name}". Give its --plugin again.`;
  throw new Refusal('RouterMissing', message, [command('abort', record, session)]);
}

export function routesOf({ entry, spec }: EntryWithSpec): string[] {
  return typeOf(entry).routes?.(spec) ?? [];
}
