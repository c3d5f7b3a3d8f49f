import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { denialOf } from '../../apply/dry-run.js';
import { ignoring, messageOf, quietly } from '../../kube/errors.js';
import type { AnyObject } from '../../kube/kinds.js';
import { HELD_ANNOTATION, readAnnotation } from '../../kube/marks.js';
import { nameOf } from '../../kube/objects.js';
import { send, type Write } from '../../kube/writes.js';
import { isMap, valueAt } from '../../manifests/manifest.js';
import type { RouterPlugin, StoredRouter } from '../../model/router-plugin.js';
import { Refusal } from '../../refusal.js';
import { holding, holdSchema, inOrder, releasing, unconditional } from '../hold.js';
import type { CanaryServices, Diversion, Route, Routing } from '../router.js';
import { undo, withoutCanaries } from './undo.js';

/** `spec` is as its owners want it, and `written` as we last wrote it. With both, it can be freed without the plugin. */
const hold = holdSchema.extend({ spec: z.unknown(), written: z.unknown() });
type Hold = z.infer<typeof hold>;

/** A route of a plugin's kind. Only `divert` and `check` need the plugin, so no fault of it can stop a rollback. */
export class PluginRoute implements Route {
  readonly name: string;
  readonly diversions: Hold['diversions'];
  private readonly hold?: Hold;
  private readonly live: unknown;
  /** The `spec` as it would be without any release. */
  private readonly own: unknown;

  constructor(
    readonly object: AnyObject,
    private readonly router: StoredRouter,
    private readonly plugin?: RouterPlugin,
  ) {
    this.name = `${router.name}/${nameOf(object)}`;
    this.hold = readAnnotation(object, HELD_ANNOTATION, hold);
    this.live = valueAt(object, ['spec']);
    const { spec, written, diversions = {} } = this.hold ?? {};
    let isIntact = true;
    const undone = undo(this.live, written, spec, () => {
      isIntact = false;
    });
    this.own = withoutCanaries(undone, Object.assign({}, ...inOrder(diversions).map(({ twins }) => twins)));
    this.diversions = isIntact ? diversions : {};
  }

  /** Without a word from the plugin, any text in it may be the name of a Service. */
  get served(): string[] {
    return quietly(() => this.services()) ?? JSON.stringify(this.own).split(/[^\w-]+/);
  }

  get isChangedByOthers(): boolean {
    return this.hold !== undefined && !isDeepStrictEqual(this.live, this.hold.written);
  }

  mentions(canaries: CanaryServices): boolean {
    return names(this.live, canaries);
  }

  shareOf(canaries: CanaryServices): number {
    return inOrder(this.diversions).find(({ twins }) => isDeepStrictEqual(twins, canaries))?.percent ?? 0;
  }

  divert(workload: string, diversion: Diversion): Write[] {
    const diversions = { ...this.diversions, [workload]: diversion };
    return this.rewrite(this.own, this.diverted(diversions), diversions);
  }

  /** While other workloads hold the route, this one's share goes to its own Service under the canary's weight. */
  free(workload: string, known?: Diversion): Write[] {
    const twins = this.hold?.diversions[workload]?.twins ?? (known && this.mentions(known.twins) && known.twins);
    if (!twins) return releasing(this.object, this.router.resource, this.hold);
    const { [workload]: _, ...others } = this.diversions;
    const own = withoutCanaries(this.own, twins);
    return this.rewrite(own, Object.keys(others).length > 0 ? withoutCanaries(this.live, twins) : own, others);
  }

  async check({ client }: ClusterReader, workload: string, { twins, header }: Routing): Promise<string[]> {
    if (header && !this.plugin?.takesHeader)
      throw new Refusal('InvalidOption', `The router "${this.router.name}" does not take --route-header.`);
    this.services();
    const diversion = { percent: 1, twins, header };
    const spec = this.diverted({ ...this.diversions, [workload]: diversion });
    if (!names(spec, twins)) throw this.fault('its divert gives no share to a canary Service');
    for (const write of this.divert(workload, diversion).map(unconditional)) {
      const denial = await denialOf(client, write);
      if (denial) throw new Refusal('Rejected', `The cluster rejects the change to ${this.name}: ${denial}`);
      // What the server added would later look like someone else's change.
      const stored = await send(write, client, { dryRun: true }).catch(ignoring(403));
      if (stored && !isDeepStrictEqual(valueAt(stored, ['spec']), spec))
        throw this.fault('the server changes what its divert gives, which must spell out all defaults');
    }
    return [];
  }

  private services(): string[] {
    return this.ask(this.own, (plugin, route) => [...plugin.services(route)]);
  }

  private diverted(diversions: Hold['diversions']): unknown {
    return inOrder(diversions).reduce((spec, { percent, twins: canaries, header }) => {
      const share = structuredClone({ percent, canaries, header });
      const next = this.ask(spec, (plugin, route) => JSON.parse(JSON.stringify(plugin.divert(route, share) ?? null)));
      if (!isMap(next)) throw this.fault('its divert returns no spec');
      return next;
    }, this.own);
  }

  private ask<T>(spec: unknown, question: (plugin: RouterPlugin, route: AnyObject & { spec: unknown }) => T): T {
    if (!this.plugin) throw this.fault('its --plugin was not given');
    try {
      return question(this.plugin, structuredClone({ ...this.object, spec }));
    } catch (error) {
      throw this.fault(messageOf(error));
    }
  }

  private fault(cause: string): Refusal {
    return new Refusal('InvalidPlugin', `The router "${this.router.name}" has failed on ${this.name}: ${cause}`);
  }

  private rewrite(spec: unknown, written: unknown, diversions: Hold['diversions']): Write[] {
    const owners = this.hold?.owners ?? this.object.metadata.managedFields ?? [];
    return holding(this.object, this.router.resource, written, { spec, written, owners, diversions });
  }
}

function names(spec: unknown, canaries: CanaryServices): boolean {
  return Object.values(canaries).some((canary) => JSON.stringify(spec ?? {}).includes(canary));
}
