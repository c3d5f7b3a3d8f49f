import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../group-by.js';
import type { Address, RouteBackend, RouteRule } from '../../kube/kinds.js';
import type { CanaryServices, Diversion } from '../router.js';
import { within } from './weights.js';

/** The Gateway API's limit. */
const HEAVIEST = 1_000_000;

type Header = NonNullable<Diversion['header']>;

/** The rules of a route, with and without diversions. A Service of another namespace goes by `NAMESPACE/NAME`. */
export class Rules {
  constructor(
    private readonly route: Address,
    private readonly maxWeight = HEAVIEST,
  ) {}

  /** The Services that a rule sends requests to. */
  servedBy(rule: RouteRule): string[] {
    return (rule.backendRefs ?? []).flatMap((backend) => (weightOf(backend) > 0 && this.serviceOf(backend)) || []);
  }

  mentions(rule: RouteRule, canaries: CanaryServices): boolean {
    return (rule.backendRefs ?? []).some((backend) => this.originalOf(backend, canaries) !== undefined);
  }

  /** Each rule keeps its place. Those for headers come last, so that they lose a tie with any of the user's. */
  divert(own: RouteRule[], diversions: Diversion[]): RouteRule[] {
    const sharing = diversions.filter(({ percent }) => percent > 0);
    const byHeader = groupBy(diversions, ({ header }) => `${header?.name.toLowerCase()} ${header?.value}`);
    return [
      ...own.map((rule) => this.split(rule, sharing)),
      ...byHeader.flatMap((group) => {
        const [{ header }] = group;
        return header ? own.flatMap((rule) => this.forHeader(rule, header, group)) : [];
      }),
    ];
  }

  /** The `live` rules without the diversions that were made of `own`, and with all that others have changed since. */
  undivert(live: RouteRule[], own: RouteRule[], diversions: Diversion[]): RouteRule[] {
    const written = this.divert(own, diversions).slice(0, own.length);
    return live.flatMap((rule, place) => {
      const involved = diversions.filter(({ twins }) => this.mentions(rule, twins));
      if (involved.length === 0) return [rule];
      if (involved.some((diversion) => this.isForHeader(rule, diversion))) return [];
      const hasOurBackends = (each?: RouteRule): boolean => isDeepStrictEqual(each?.backendRefs, rule.backendRefs);
      const source = [
        written.findIndex((each) => isDeepStrictEqual(each, rule)),
        hasOurBackends(written[place]) ? place : -1,
        written.findIndex(hasOurBackends),
      ].find((index) => index >= 0);
      const backendRefs =
        source === undefined
          ? involved.reduce((backends, { twins }) => this.merge(backends, twins), rule.backendRefs ?? [])
          : own[source]?.backendRefs;
      return [{ ...rule, backendRefs }];
    });
  }

  /** The percentage of the Services' requests that their canary Services get, going by the weights. */
  shareOf(rules: RouteRule[], canaries: CanaryServices): number {
    const shares = rules.flatMap(({ backendRefs = [] }) => {
      const own = backendRefs.filter((backend) => this.canaryOf(backend, canaries));
      const diverted = total(backendRefs.filter((backend) => this.originalOf(backend, canaries)));
      return own.length > 0 && diverted > 0 ? [(100 * diverted) / (diverted + total(own))] : [];
    });
    return Math.max(0, ...shares);
  }

  /**
   * All weights grow by one factor, so that other backends keep their shares. To divert 5% of `web` 90 beside `legacy`
   * 10: in lowest terms they are 9 and 1, times 100 that is 900 and 100, and the 900 is split into 855 and 45.
   */
  private split(rule: RouteRule, diversions: Diversion[]): RouteRule {
    const { backendRefs = [] } = rule;
    const diversionOf = (backend: RouteBackend): Diversion | undefined =>
      diversions.find(({ twins }) => weightOf(backend) > 0 && this.canaryOf(backend, twins));
    if (!backendRefs.some(diversionOf)) return rule;
    const factor = factorFor(backendRefs.map(weightOf));
    const divided = backendRefs.flatMap((backend) => {
      const weight = Math.round(weightOf(backend) * factor);
      const diversion = diversionOf(backend);
      const name = diversion && this.canaryOf(backend, diversion.twins);
      if (!name) return [{ ...backend, weight }];
      const diverted = Math.round((weight * diversion.percent) / 100);
      return [
        { ...backend, weight: weight - diverted },
        { ...backend, name, weight: diverted },
      ];
    });
    const small = within(this.maxWeight, divided.map(weightOf));
    return { ...rule, backendRefs: divided.map((backend, place) => ({ ...backend, weight: small[place] })) };
  }

  /** A copy has no name, since names are unique. */
  private forHeader(rule: RouteRule, header: Header, diversions: Diversion[]): RouteRule[] {
    const { name: _, matches = [], backendRefs = [], ...rest } = rule;
    const canaries: CanaryServices = Object.assign({}, ...diversions.map((each) => each.twins));
    const newSide = backendRefs.flatMap((backend) => {
      const name = this.canaryOf(backend, canaries);
      return name && weightOf(backend) > 0 ? [{ ...backend, name }] : [];
    });
    if (newSide.length === 0 || asksFor(rule, header)) return [];
    // The API server would give an HTTPRoute's match this path, and the rule must be read back as it was written.
    const all = { ...(this.route.kind === 'HTTPRoute' && { path: { type: 'PathPrefix', value: '/' } }), headers: [] };
    const narrowed = (matches.length > 0 ? matches : [all]).map((match) => ({
      ...match,
      headers: [...(match.headers ?? []), { type: 'Exact', ...header }],
    }));
    return [{ ...rest, matches: narrowed, backendRefs: newSide }];
  }

  private isForHeader(rule: RouteRule, { header, twins }: Diversion): boolean {
    const hasOldSide = (rule.backendRefs ?? []).some((backend) => this.canaryOf(backend, twins));
    return header !== undefined && !hasOldSide && asksFor(rule, header);
  }

  /** For weights that someone else has set: each Service gets those of its canary Service. */
  private merge(backends: RouteBackend[], canaries: CanaryServices): RouteBackend[] {
    const merged: RouteBackend[] = [];
    for (const backend of backends) {
      const name = this.originalOf(backend, canaries) ?? backend.name;
      const isOurs = this.originalOf(backend, canaries) ?? this.canaryOf(backend, canaries);
      const service = this.serviceOf({ ...backend, name });
      const same = merged.find((each) => isOurs && this.serviceOf(each) === service && each.port === backend.port);
      if (same) same.weight = Math.min(HEAVIEST, weightOf(same) + weightOf(backend));
      else merged.push({ ...backend, name });
    }
    return merged;
  }

  private serviceOf({ group = '', kind = 'Service', namespace, name }: RouteBackend): string | undefined {
    if (group !== '' || kind !== 'Service') return undefined;
    return namespace && namespace !== this.route.metadata.namespace ? `${namespace}/${name}` : name;
  }

  private canaryOf(backend: RouteBackend, canaries: CanaryServices): string | undefined {
    return Object.entries(canaries)
      .find(([service]) => service === this.serviceOf(backend))?.[1]
      .split('/')
      .at(-1);
  }

  private originalOf(backend: RouteBackend, canaries: CanaryServices): string | undefined {
    return Object.entries(canaries)
      .find(([, canary]) => canary === this.serviceOf(backend))?.[0]
      .split('/')
      .at(-1);
  }
}

/** Whether no share could give one of the rule's backends more than this weight. */
export function staysWithin(max: number, { backendRefs = [] }: RouteRule): boolean {
  const weights = backendRefs.map(weightOf).filter((weight) => weight > 0);
  return weights.every((weight) => weight * factorFor(weights) <= max);
}

/** Whether the rule matches on a header of this name. */
export function asksFor({ matches = [] }: RouteRule, header: Header): boolean {
  return matches.some(({ headers = [] }) =>
    headers.some(({ name }) => name.toLowerCase() === header.name.toLowerCase()),
  );
}

function weightOf({ weight = 1 }: RouteBackend): number {
  return weight;
}

function total(backends: RouteBackend[]): number {
  return backends.reduce((sum, backend) => sum + weightOf(backend), 0);
}

function factorFor(weights: number[]): number {
  return Math.min(100 / weights.reduce(greatestDivisor), HEAVIEST / Math.max(...weights));
}

function greatestDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestDivisor(b, a % b);
}
