import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { dryRunWrites } from '../../apply/dry-run.js';
import type { Service } from '../../kube/kinds.js';
import { derivedName, HELD_ANNOTATION, readAnnotation, shortHash } from '../../kube/marks.js';
import { isDeleted, nameOf, referenceTo } from '../../kube/objects.js';
import { create, edit, remove, type Write } from '../../kube/writes.js';
import { type CanaryServices, type Diversion, diversionSchema, type Route, type Routing } from '../router.js';
import {
  canarySpec,
  INGRESSES,
  type Ingress,
  inheritedAnnotations,
  NGINX,
  pathsOf,
  weightAnnotations,
} from './canary-ingress.js';
import { checkClass, checkIngress } from './preflight.js';

/** On a canary Ingress. */
const hold = z.object({ ingress: z.string(), workload: z.string(), diversion: diversionSchema });
type Canary = z.infer<typeof hold> & { object: Ingress };

/** An Ingress, which is never written, and the canary Ingress that each workload has beside it. */
export class IngressRoute implements Route {
  readonly name: string;
  /** Traefik 3.7.1 does, when it stands in for ingress-nginx. */
  readonly usesStoppingPods = true;
  private readonly canaries: Canary[];

  constructor(
    readonly object: Ingress,
    prefix: string,
    private readonly all: readonly Ingress[],
    private readonly services: readonly Service[] = [],
  ) {
    this.name = prefix + nameOf(object);
    this.canaries = all.flatMap((each) => {
      const held = readAnnotation(each, HELD_ANNOTATION, hold);
      return held?.ingress === nameOf(object) ? [{ ...held, object: each }] : [];
    });
  }

  get served(): string[] {
    return pathsOf(this.object).map(({ service }) => service);
  }

  get isChangedByOthers(): boolean {
    return this.canaries.some(
      ({ object, diversion }) => !isDeepStrictEqual(object.spec.rules, canarySpec(this.object, diversion.twins).rules),
    );
  }

  get diversions(): Record<string, Diversion> {
    const isIntact = ({ object, diversion }: Canary): boolean => {
      const own = Object.entries(object.metadata.annotations ?? {}).filter(([key]) => key.startsWith(`${NGINX}canary`));
      return !isDeleted(object) && isDeepStrictEqual(Object.fromEntries(own), weightAnnotations(diversion));
    };
    return Object.fromEntries(this.canaries.filter(isIntact).map(({ workload, diversion }) => [workload, diversion]));
  }

  mentions(canaries: CanaryServices): boolean {
    return this.pointingAt(canaries).length > 0;
  }

  shareOf(canaries: CanaryServices): number {
    const weights = this.pointingAt(canaries).map(({ metadata }) => metadata.annotations?.[`${NGINX}canary-weight`]);
    return Math.max(0, ...weights.map((weight) => Number(weight) || 0));
  }

  divert(workload: string, diversion: Diversion): Write[] {
    const { name: ingress, namespace } = this.object.metadata;
    const name = this.canaryName(workload);
    const spec = canarySpec(this.object, diversion.twins);
    const annotations = {
      ...inheritedAnnotations(this.object),
      ...weightAnnotations(diversion),
      [HELD_ANNOTATION]: JSON.stringify({ ingress, workload, diversion }),
    };
    const existing = this.all.find((each) => nameOf(each) === name);
    if (existing) return edit(existing, (draft) => Object.assign(draft.spec, spec), annotations).map(ofIngress);
    // The canary Services own it, so it goes with them even if the main Ingress is deleted.
    const owners = this.services.filter((each) => Object.values(diversion.twins).includes(nameOf(each)));
    const marks = { labels: owners[0]?.metadata.labels, annotations, ownerReferences: owners.map(referenceTo) };
    const draft = { apiVersion: INGRESSES.apiVersion, kind: 'Ingress', metadata: { name, namespace, ...marks }, spec };
    return [ofIngress(create(draft))];
  }

  free(workload: string): Write[] {
    const own = this.all.filter((each) => nameOf(each) === this.canaryName(workload) && !isDeleted(each));
    return own.map(remove).map(ofIngress);
  }

  async check(reader: ClusterReader, workload: string, routing: Routing): Promise<string[]> {
    const { twins, header, isTrusted } = routing;
    if (!isTrusted) await checkClass(reader, this.object);
    // What `--replace` is about to abort is in nobody's way.
    const isOwn = (each: Ingress): boolean => readAnnotation(each, HELD_ANNOTATION, hold)?.workload === workload;
    const warnings = checkIngress(
      this.object,
      this.all.filter((each) => !isOwn(each)),
      routing,
    );
    const creating = this.divert(workload, { percent: 1, twins, header }).filter(({ verb }) => verb === 'create');
    const purpose = `create a canary Ingress beside ${this.name}`;
    await dryRunWrites(
      reader.client,
      creating.map((write) => ({ purpose, write })),
    );
    return warnings;
  }

  private canaryName(workload: string): string {
    return derivedName(nameOf(this.object), `new-${shortHash(workload)}`);
  }

  private pointingAt(canaries: CanaryServices): Ingress[] {
    const isCanaryService = ({ service }: { service: string }): boolean => Object.values(canaries).includes(service);
    return this.canaries.map(({ object }) => object).filter((each) => pathsOf(each).some(isCanaryService));
  }
}

function ofIngress(write: Write): Write {
  return { ...write, resource: INGRESSES, movesTraffic: true };
}
