import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { denialOf, dryRunWrites } from '../../apply/dry-run.js';
import type { AnyObject, GatewayRoute, Resource, RouteRule, Service } from '../../kube/kinds.js';
import { HELD_ANNOTATION, readAnnotation } from '../../kube/marks.js';
import { addressOf, nameOf } from '../../kube/objects.js';
import type { Write } from '../../kube/writes.js';
import { routeTitle } from '../../model/steps.js';
import { Refusal } from '../../refusal.js';
import { holding, holdSchema, inOrder, releasing, unconditional } from '../hold.js';
import type { CanaryServices, Diversion, Objection, Route, Routing, Scope } from '../router.js';
import { accepted, isAwaited, objectionTo } from './acceptance.js';
import { granting, revoking } from './reference-grant.js';
import { asksFor, Rules, staysWithin } from './rules.js';
import { MAX_WEIGHT } from './weights.js';

const hold = holdSchema.extend({
  /** As its owners want it. */
  spec: z.looseObject({ rules: z.array(z.custom<RouteRule>((rule) => rule instanceof Object)) }),
  /** Version 0.1.0 sets none, and the weights that it wrote must not look like someone else's. */
  maxWeight: z.int().min(1).max(MAX_WEIGHT).optional(),
});

type Hold = z.infer<typeof hold>;

export function resourceOf(kind: string): Resource {
  return { apiVersion: 'gateway.networking.k8s.io/v1', plural: `${kind.toLowerCase()}s` };
}

/**
 * An HTTPRoute or GRPCRoute, and what releases have done to it. Workloads of several namespaces may share it, so its
 * hold knows those of another namespace, and their Services, as `NAMESPACE/NAME`.
 */
export class HeldRoute implements Route {
  readonly name: string;
  readonly isConfirmed = true;
  private readonly resource: Resource;
  private readonly rules: Rules;
  private readonly hold?: Hold;
  private readonly maxWeight?: number;
  private readonly live: RouteRule[];
  /** The rules as we last wrote them. */
  private readonly written: RouteRule[];
  /** What stands before the names of the workload and its Services. */
  private readonly qualifier: string;

  constructor(
    readonly object: GatewayRoute,
    private readonly scope: Scope,
    private readonly grants: readonly AnyObject[] = [],
  ) {
    this.name = scope.prefix + nameOf(object);
    this.resource = resourceOf(object.kind);
    this.qualifier = scope.namespace === scope.routeNamespace ? '' : `${scope.namespace}/`;
    this.hold = readAnnotation(object, HELD_ANNOTATION, hold);
    this.maxWeight = this.hold ? this.hold.maxWeight : MAX_WEIGHT;
    this.rules = new Rules(object, this.maxWeight);
    this.live = object.spec.rules ?? [];
    this.written = this.rules.divert(this.hold?.spec.rules ?? [], Object.values(this.hold?.diversions ?? {}));
  }

  /** Version 0.1.0 knows an HTTPRoute by its bare name, and never makes weights smaller. */
  get fitsFormat1(): boolean {
    return this.scope.prefix === '' && this.ownRules().every((rule) => staysWithin(MAX_WEIGHT, rule));
  }

  get objection(): Objection | undefined {
    return objectionTo(this.object);
  }

  get isAwaited(): boolean {
    return isAwaited(this.object);
  }

  get isChangedByOthers(): boolean {
    return this.hold !== undefined && !isDeepStrictEqual(this.object.spec, { ...this.hold.spec, rules: this.written });
  }

  get diversions(): Record<string, Diversion> {
    const plain = (name: string): string => name.slice(this.qualifier.length);
    const own = Object.entries(this.intact()).filter(([workload]) => workload.startsWith(this.qualifier));
    return Object.fromEntries(own.map(([key, each]) => [plain(key), { ...each, twins: renamed(each.twins, plain) }]));
  }

  get served(): string[] {
    return this.ownRules()
      .flatMap((rule) => this.rules.servedBy(rule))
      .flatMap((name) => (name.startsWith(this.qualifier) ? name.slice(this.qualifier.length) : []));
  }

  mentions(canaries: CanaryServices): boolean {
    return this.live.some((rule) => this.rules.mentions(rule, this.qualified(canaries)));
  }

  shareOf(canaries: CanaryServices): number {
    return this.rules.shareOf(this.live, this.qualified(canaries));
  }

  divert(workload: string, asked: Diversion): Write[] {
    const diversion = { ...asked, twins: this.qualified(asked.twins) };
    return this.rewrite(this.ownRules(diversion), { ...this.intact(), [this.qualifier + workload]: diversion });
  }

  free(workload: string, known?: Diversion): Write[] {
    const key = this.qualifier + workload;
    const { [key]: _, ...others } = this.intact();
    if (this.hold?.diversions[key] || (known && this.mentions(known.twins)))
      return this.rewrite(this.ownRules(known && { ...known, twins: this.qualified(known.twins) }), others);
    return releasing(this.object, this.resource, this.hold);
  }

  grant(canary: Service): Write[] {
    return this.qualifier && this.revoke(canary).length === 0 ? [granting(this.object, canary)] : [];
  }

  revoke(canary: Service): Write[] {
    return revoking(this.object, canary, this.grants);
  }

  async check({ client }: ClusterReader, workload: string, { header, twins }: Routing): Promise<string[]> {
    const title = routeTitle(this.name);
    const route = new HeldRoute(await accepted(client.at(this.resource), this.object, title), this.scope);
    const isOurs = (name: string): boolean => Object.hasOwn(this.qualified(twins), name);
    const rules = route.ownRules().filter((rule) => route.rules.servedBy(rule).some(isOurs));
    if (header && rules.some((rule) => asksFor(rule, header))) {
      throw new Refusal(
        'InvalidOption',
        `${title} already matches on the header ${header.name}, so --route-header needs another.`,
      );
    }
    // The API limits a route's rules, matches and backends, and a policy may limit more.
    for (const write of route.divert(workload, { percent: 1, twins, header })) {
      const denial = await denialOf(client, unconditional(write));
      if (denial) throw new Refusal('Rejected', `The cluster rejects the change to ${title}: ${denial}`);
    }
    const grants = Object.values(this.qualifier ? twins : {}).map((name) => ({
      purpose: `let ${title} point at the new pods`,
      write: granting(this.object, addressOf('Service', this.scope.namespace, name)),
    }));
    await dryRunWrites(client, grants);
    const named = header ? rules.flatMap(({ name }) => name ?? []) : [];
    return named.map(
      (name) =>
        `a policy that is attached to the rule "${name}" of ${title} by name does not cover requests with the header`,
    );
  }

  private qualified(canaries: CanaryServices): CanaryServices {
    return renamed(canaries, (name) => this.qualifier + name);
  }

  /** The hold's diversions, of any namespace, whose backends nobody else has touched. */
  private intact(): Hold['diversions'] {
    const isThere = ({ backendRefs }: RouteRule): boolean =>
      this.live.some((rule) => isDeepStrictEqual(rule.backendRefs, backendRefs));
    const intact = Object.entries(this.hold?.diversions ?? {}).filter(([, { twins }]) =>
      this.written.filter((rule) => this.rules.mentions(rule, twins)).every(isThere),
    );
    return Object.fromEntries(intact);
  }

  /** The rules as they would be without any release. `known` counts even if the annotation has been taken off. */
  private ownRules(known?: Diversion): RouteRule[] {
    const diversions = Object.values(this.hold?.diversions ?? {});
    const unlisted = known && !diversions.some(({ twins }) => isDeepStrictEqual(twins, known.twins)) ? [known] : [];
    const own = this.rules.undivert(this.live, this.hold?.spec.rules ?? [], diversions);
    return this.rules.undivert(own, [], unlisted);
  }

  private rewrite(own: RouteRule[], diversions: Hold['diversions']): Write[] {
    const { spec, metadata } = this.object;
    const owners = this.hold?.owners ?? metadata.managedFields ?? [];
    const next: Hold = { spec: { ...spec, rules: own }, owners, diversions, maxWeight: this.maxWeight };
    return holding(this.object, this.resource, { ...spec, rules: this.rules.divert(own, inOrder(diversions)) }, next);
  }
}

function renamed(canaries: CanaryServices, rename: (name: string) => string): CanaryServices {
  return Object.fromEntries(Object.entries(canaries).map((names) => names.map(rename)));
}
