import { isDeepStrictEqual } from 'node:util';
import type { Operation } from 'fast-json-patch';
import stringify from 'safe-stable-stringify';
import { z } from 'zod';
import type { HttpRoute, ManagedFields, RouteRule } from '../../kube/kinds.js';
import { HELD_ANNOTATION, readAnnotation } from '../../kube/marks.js';
import { nameOf } from '../../kube/objects.js';
import { annotating, edit, returnFields, type Write } from '../../kube/writes.js';
import { type CanaryServices, type Diversion, diversionSchema, type Objection, type Route } from '../router.js';
import { isAwaited, objectionTo } from './acceptance.js';
import { Rules } from './rules.js';

const NOTE = 'Changed by a release under way. To free it, run `rollout abort` for each workload in `diversions`.';

/** Kept on the route itself, so that releases can share it, and so that it can be freed without a record. */
const hold = z.object({
  /** As its owners want it. */
  spec: z.looseObject({ rules: z.array(z.custom<RouteRule>((rule) => rule instanceof Object)) }),
  owners: z.array(z.custom<ManagedFields>()),
  /** By workload. */
  diversions: z.record(z.string(), diversionSchema),
});

type Hold = z.infer<typeof hold>;

/** An HTTPRoute, and what releases have done to it. */
export class HeldRoute implements Route {
  readonly name: string;
  readonly rules: Rules;
  private readonly hold?: Hold;
  private readonly live: RouteRule[];
  /** The rules as we last wrote them. */
  private readonly written: RouteRule[];

  constructor(readonly object: HttpRoute) {
    this.name = nameOf(object);
    this.rules = new Rules(object.metadata.namespace);
    this.hold = readAnnotation(object, HELD_ANNOTATION, hold);
    this.live = object.spec.rules ?? [];
    this.written = this.rules.divert(this.hold?.spec.rules ?? [], Object.values(this.hold?.diversions ?? {}));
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
    const isThere = ({ backendRefs }: RouteRule): boolean =>
      this.live.some((rule) => isDeepStrictEqual(rule.backendRefs, backendRefs));
    const intact = Object.entries(this.hold?.diversions ?? {}).filter(([, { twins }]) =>
      this.written.filter((rule) => this.rules.mentions(rule, twins)).every(isThere),
    );
    return Object.fromEntries(intact);
  }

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

  mentions(canaries: CanaryServices): boolean {
    return this.live.some((rule) => this.rules.mentions(rule, canaries));
  }

  shareOf(canaries: CanaryServices): number {
    return this.rules.shareOf(this.live, canaries);
  }

  divert(workload: string, diversion: Diversion): Write[] {
    return this.rewrite(this.ownRules(diversion), { ...this.diversions, [workload]: diversion });
  }

  free(workload: string, known?: Diversion): Write[] {
    const { [workload]: _, ...others } = this.diversions;
    if (this.hold?.diversions[workload] || (known && this.mentions(known.twins)))
      return this.rewrite(this.ownRules(known), others);
    return this.hold && Object.keys(this.hold.diversions).length === 0 ? this.release(this.hold) : [];
  }

  private rewrite(own: RouteRule[], diversions: Hold['diversions']): Write[] {
    const owners = this.hold?.owners ?? this.object.metadata.managedFields ?? [];
    const next: Hold = { spec: { ...this.object.spec, rules: own }, owners, diversions };
    // The annotation is written with sorted keys, and must give the same rules when it is read.
    const inOrder = Object.keys(diversions)
      .sort()
      .flatMap((workload) => diversions[workload] ?? []);
    const rules = this.rules.divert(own, inOrder);
    const marks = { [HELD_ANNOTATION]: stringify({ ...next, note: NOTE }) };
    return this.patch(edit(this.object, ({ spec }) => Object.assign(spec, { rules }), marks));
  }

  /** Taking a field away makes nobody its owner, so the owners can come back in the write that removes their record. */
  private release({ owners }: Hold): Write[] {
    const unmarking = annotating(this.object, { [HELD_ANNOTATION]: undefined });
    return this.patch([...unmarking, ...returnFields(this.object, owners)]);
  }

  /** These writes as one. */
  private patch(writes: Write[]): Write[] {
    const operations = writes.flatMap(operationsOf);
    if (operations.length === 0) return [];
    return [{ verb: 'patch', object: this.object, operations, movesTraffic: true }];
  }
}

export function operationsOf(write: Write): Operation[] {
  return write.verb === 'patch' ? write.operations : [];
}
