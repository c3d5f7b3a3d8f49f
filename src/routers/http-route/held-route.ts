import { isDeepStrictEqual } from 'node:util';
import stringify from 'safe-stable-stringify';
import { z } from 'zod';
import { HELD_ANNOTATION } from '../../kube/marks.js';
import { annotate, type HttpRoute, type ManagedFields, type RouteRule } from '../../kube/objects.js';
import { edit, returnFields, type Write } from '../../kube/writes.js';
import { type Diversion, Rules } from './rules.js';

const NOTE = 'Changed by a release under way. To free it, run `rollout abort` for each workload in `diversions`.';

/** Kept on the route itself, so that releases can share it, and so that it can be freed without a record. */
const hold = z.object({
  /** As its owners want it. */
  spec: z.looseObject({ rules: z.array(z.custom<RouteRule>((rule) => rule instanceof Object)) }),
  owners: z.array(z.custom<ManagedFields>()),
  /** By workload. */
  diversions: z.record(
    z.string(),
    z.object({
      percent: z.number(),
      twins: z.record(z.string(), z.string()),
      header: z.object({ name: z.string(), value: z.string() }).optional(),
    }),
  ),
});

type Hold = z.infer<typeof hold>;

/** An HTTPRoute, and what releases have done to it. */
export class HeldRoute {
  readonly rules: Rules;
  private readonly hold?: Hold;
  private readonly live: RouteRule[];
  /** The rules as we last wrote them. */
  private readonly written: RouteRule[];

  constructor(readonly route: HttpRoute) {
    this.rules = new Rules(route.metadata.namespace);
    this.hold = readHold(route);
    this.live = route.spec.rules ?? [];
    this.written = this.rules.divert(this.hold?.spec.rules ?? [], Object.values(this.hold?.diversions ?? {}));
  }

  get isChangedByOthers(): boolean {
    return this.hold !== undefined && !isDeepStrictEqual(this.route.spec, { ...this.hold.spec, rules: this.written });
  }

  /** The diversions whose backends and weights nobody else has touched, by workload. */
  get diversions(): Record<string, Diversion> {
    const isThere = ({ backendRefs }: RouteRule): boolean =>
      this.live.some((rule) => isDeepStrictEqual(rule.backendRefs, backendRefs));
    const intact = Object.entries(this.hold?.diversions ?? {}).filter(([, { twins }]) =>
      this.written.filter((rule) => this.rules.mentions(rule, twins)).every(isThere),
    );
    return Object.fromEntries(intact);
  }

  /** The Services that it would send requests to without any release. */
  get served(): string[] {
    return this.ownRules().flatMap((rule) => this.rules.servedBy(rule));
  }

  /** The rules as they would be without any release. `known` counts even if the annotation has been taken off. */
  ownRules(known?: Diversion): RouteRule[] {
    const diversions = Object.values(this.hold?.diversions ?? {});
    const unlisted = known && !diversions.some(({ twins }) => isDeepStrictEqual(twins, known.twins)) ? [known] : [];
    const own = this.rules.undivert(this.live, this.hold?.spec.rules ?? [], diversions);
    return this.rules.undivert(own, [], unlisted);
  }

  mentions({ twins }: Pick<Diversion, 'twins'>): boolean {
    return this.live.some((rule) => this.rules.mentions(rule, twins));
  }

  divert(workload: string, diversion: Diversion): Write[] {
    return this.rewrite(this.ownRules(diversion), { ...this.diversions, [workload]: diversion });
  }

  /** The next write that rids it of this workload's diversion. */
  free(workload: string, known?: Diversion): Write[] {
    const { [workload]: _, ...others } = this.diversions;
    if (this.hold?.diversions[workload] || (known && this.mentions(known)))
      return this.rewrite(this.ownRules(known), others);
    return this.hold && Object.keys(this.hold.diversions).length === 0 ? this.releaseDeployment(this.hold) : [];
  }

  private rewrite(own: RouteRule[], diversions: Hold['diversions']): Write[] {
    const owners = this.hold?.owners ?? this.route.metadata.managedFields ?? [];
    const next: Hold = { spec: { ...this.route.spec, rules: own }, owners, diversions };
    // The annotation is written with sorted keys, and must give the same rules when it is read.
    const inOrder = Object.keys(diversions)
      .sort()
      .flatMap((workload) => diversions[workload] ?? []);
    return edit(this.route, (draft) => {
      draft.spec.rules = this.rules.divert(own, inOrder);
      annotate(draft, { [HELD_ANNOTATION]: stringify({ ...next, note: NOTE }) });
    });
  }

  /** Taking a field away makes nobody its owner, so the owners can come back in the write that removes their record. */
  private releaseDeployment({ owners }: Hold): Write[] {
    const writes = [
      ...edit(this.route, (draft) => annotate(draft, { [HELD_ANNOTATION]: undefined })),
      ...returnFields(this.route, owners),
    ];
    const operations = writes.flatMap((write) => (write.verb === 'patch' ? write.operations : []));
    return [{ verb: 'patch', object: this.route, operations }];
  }
}

/** Anyone may edit an annotation, and one that makes no sense counts as none. */
function readHold({ metadata }: HttpRoute): Hold | undefined {
  try {
    return hold.parse(JSON.parse(metadata.annotations?.[HELD_ANNOTATION] ?? ''));
  } catch {
    return undefined;
  }
}
