import { isDeepStrictEqual } from 'node:util';
import type { AnyObject, Draft, Labels, Pod, Service } from '../kube/kinds.js';
import { RELEASE_LABEL } from '../kube/marks.js';
import { keyOf, nameOf, referenceTo, titleOf } from '../kube/objects.js';
import { create, remove, type Write } from '../kube/writes.js';
import { formatDuration } from '../model/duration.js';
import { fail, type ReconcileContext, waitFor } from '../model/reconcile-context.js';
import type { Observed, Obstacle, ReleaseFacts, Waiting } from '../model/reconciler.js';
import { routeTitle } from '../model/steps.js';
import { endpointsAgree, unpinnedSelector } from '../services/services.js';
import { routesIn } from './registry.js';
import type { Diversion, Route, RouterMemory, Routing } from './router.js';

/** A gateway may hear of a route before it hears of a Service, and object for a moment. */
const REJECTION_MS = 2000;

/** One workload at one moment, as its routes need to know it. */
export interface RoutedWorkload {
  /** It owns the canary Services, which must not go with a record that someone deletes. */
  workload: AnyObject;
  /** What only the new pods have. */
  newLabels: Labels;
  release: ReleaseFacts;
  observed: Observed;
  ctx: ReconcileContext;
}

/**
 * A workload's routes, of whichever routers. It puts a canary Service, which selects only the new pods, beside each
 * Service that they point at, and has them share the requests between the two. It notes its progress in `memory`.
 */
export class RouteSet {
  private readonly routes: Route[];
  private readonly canaries: Service[];
  private readonly title: string;
  private readonly workload: string;

  constructor(
    private readonly routing: Routing,
    private readonly memory: RouterMemory,
    private readonly view: RoutedWorkload,
  ) {
    const { Service = [] } = view.observed;
    this.routes = routesIn(view.observed, routing, view.workload.metadata.namespace, view.release.routers);
    this.canaries = Service.filter((each) => Object.values(routing.twins).includes(nameOf(each)));
    this.title = routing.routes.map(routeTitle).join(' and ');
    this.workload = titleOf(view.workload);
  }

  /** Sends this share to the new pods, which are ready for it, and waits until that has taken effect. */
  send(percent: number, newPods: Pod[]): Obstacle | undefined {
    const { memory, routing, view } = this;
    if (percent === 0 && !routing.header && memory.percent === undefined) return undefined;
    const diversion = this.diversion(percent);
    const divert = (): Waiting | undefined => {
      const writes = this.routes.flatMap((route) => route.divert(this.workload, diversion));
      if (writes.length > 0) Object.assign(memory, { percent, isSettled: false });
      return view.ctx.write(`setting ${this.title} to ${percent}%`, writes);
    };
    const obstacle =
      this.createCanaries(newPods) ??
      divert() ??
      (memory.isSettled ? undefined : (this.awaitAcceptance(percent) ?? this.awaitDrain(`${percent}%`)));
    if (!obstacle) Object.assign(memory, { percent, isSettled: true });
    return obstacle;
  }

  /** Leaves the traffic to the workload's own Services for good, and removes all that it made. */
  withdraw(): Obstacle | undefined {
    const { memory, view } = this;
    memory.isWithdrawing = true;
    const why = `restoring ${this.title}`;
    const writes = this.routes.flatMap((route) => route.free(this.workload, this.diversion(0)));
    const mayBeInUse = memory.percent !== undefined && this.canaries.length > 0;
    return (
      view.ctx.write(why, writes) ??
      (mayBeInUse ? (this.awaitRestored(why) ?? this.awaitDrain('the restored route')) : undefined) ??
      view.ctx.write(
        why,
        this.canaries.flatMap((canary) => this.routes.flatMap((route) => route.revoke?.(canary) ?? [])),
      ) ??
      view.ctx.write(why, this.canaries.map(remove))
    );
  }

  /** The canary Services, while requests may reach the new pods through them. */
  get servicesInUse(): Service[] {
    const isOpen = this.routes.some((route) => route.mentions(this.routing.twins) || route.isAwaited);
    return isOpen ? this.canaries : [];
  }

  /** The percentage that the routes send to the canary Services. */
  get diverted(): number {
    return divertedBy(this.routes, this.routing);
  }

  /** What someone else has done that the release cannot live with. */
  interference(): string | undefined {
    const { memory, routing, view } = this;
    if (memory.isWithdrawing) return undefined;
    const carrying = this.routes.filter((each) =>
      isDeepStrictEqual(each.diversions[this.workload]?.twins, routing.twins),
    );
    memory.changed = [...new Set([...(memory.changed ?? []), ...carrying.map(({ name }) => name)])];
    for (const { name } of carrying.filter((each) => each.isChangedByOthers))
      view.ctx.warn(`someone else changed ${routeTitle(name)} meanwhile; their change is kept`);
    const deleted = routing.routes.find((name) => !this.routes.some((route) => route.name === name));
    if (deleted) return `deleted ${routeTitle(deleted)}`;
    const undone = this.routes.find(
      (route) =>
        (memory.changed?.includes(route.name) && !carrying.includes(route)) ||
        !route.served.some((name) => Object.hasOwn(routing.twins, name)),
    );
    return undone && `changed the backends of ${routeTitle(undone.name)}`;
  }

  private diversion(percent: number): Diversion {
    const { twins, header } = this.routing;
    return { percent, twins, ...(header && { header }) };
  }

  /** A gateway that does not know a backend's endpoints yet answers its share with errors. */
  private createCanaries(newPods: Pod[]): Waiting | undefined {
    const { observed, ctx, release } = this.view;
    const names = Object.values(this.routing.twins).map((name) => `service/${name}`);
    const why = `putting ${names.join(' and ')} in front of the new pods`;
    const missing = Object.entries(this.routing.twins).flatMap(([own, canary]) => {
      const service = observed.Service?.find((each) => nameOf(each) === own);
      return service && !this.canaries.map(nameOf).includes(canary) ? [this.creating(service, canary)] : [];
    });
    const grants = this.canaries.flatMap((canary) => this.routes.flatMap((route) => route.grant?.(canary) ?? []));
    const isListed = this.canaries.every((canary) => endpointsAgree(canary, observed.EndpointSlice ?? [], newPods));
    const isKnown = (): boolean => this.memory.percent !== undefined || ctx.lasted(why, release.settings.drain);
    return (
      ctx.write(why, [...missing, ...grants]) ??
      (isListed ? undefined : waitFor('controller', why)) ??
      (isKnown() ? undefined : waitFor('timer', why))
    );
  }

  /** A load balancer that sends requests to the nodes needs node ports. A quota or a policy may forbid more of those. */
  private creating(service: Service, name: string): Write {
    const { observed, ctx } = this.view;
    const canary = this.canaryOf(service, name);
    if (!service.spec.ports?.some(({ nodePort }) => nodePort)) return create(canary);
    const denial = observed.rejections?.[keyOf(canary)];
    if (!denial)
      return { ...create({ ...canary, spec: { ...canary.spec, type: 'NodePort' } } as Draft), optional: true };
    ctx.warn(`service/${name} gets no node ports, which some load balancers need: ${denial}`);
    return create(canary);
  }

  /** It never takes a load balancer of its own, and so has none of the annotations that could ask for one. */
  private canaryOf(service: Service, name: string): Draft<'Service'> {
    const { release, newLabels, workload } = this.view;
    const { clusterIP, ipFamilies, ipFamilyPolicy, ports = [] } = service.spec;
    return {
      kind: 'Service',
      metadata: {
        name,
        namespace: service.metadata.namespace,
        labels: { [RELEASE_LABEL]: release.key },
        ownerReferences: [referenceTo(workload)],
      },
      spec: {
        selector: { ...unpinnedSelector(service), ...newLabels },
        ports: ports.map(({ nodePort: _, ...port }) => port),
        ipFamilies,
        ipFamilyPolicy,
        ...(clusterIP === 'None' && { clusterIP }),
      },
    };
  }

  private awaitAcceptance(percent: number): Obstacle | undefined {
    for (const { name, objection } of this.routes) {
      if (!objection) continue;
      const failure = {
        reason: 'RouteNotAccepted',
        message: `${routeTitle(name)} is not accepted`,
        detail: objection.text,
        hint: "See the route's status, and the log of the gateway's controller.",
      };
      if (objection.isRejected && this.view.ctx.lasted('rejected', REJECTION_MS))
        return { ...fail(failure), byTheClock: true };
      return waitFor('controller', `waiting for the gateway to accept ${percent}%`, failure);
    }
    return undefined;
  }

  private awaitRestored(why: string): Waiting | undefined {
    const awaited = this.routes.find(({ isAwaited }) => isAwaited);
    if (!awaited) return undefined;
    return waitFor('controller', why, {
      reason: 'RouteNotAccepted',
      message: `the gateway has not taken up the restored ${routeTitle(awaited.name)}, and may still use the new pods`,
      hint: `See the gateway's controller. To go on without it, delete ${this.canaries.map(titleOf).join(' and ')}.`,
    });
  }

  /** A gateway's controller accepts a route before its proxies have it. */
  private awaitDrain(what: string): Waiting | undefined {
    const { ctx, release } = this.view;
    const unconfirmed = this.routes.every(({ isConfirmed }) => isConfirmed) ? '' : ', which no status confirms';
    const why = `giving the gateway ${formatDuration(release.settings.drain)} to follow ${what}${unconfirmed}`;
    return ctx.lasted(why, release.settings.drain) ? undefined : waitFor('timer', why);
  }
}

/** The highest percentage that any of a workload's routes sends to its canary Services. */
export function divertedBy(all: Route[], { routes, twins }: Pick<Routing, 'routes' | 'twins'>): number {
  return Math.max(0, ...all.filter(({ name }) => routes.includes(name)).map((route) => route.shareOf(twins)));
}

/**
 * The new version's share. What the routes do not divert goes to the workload's own Service, which at the end selects
 * new pods too: with 20% diverted and half of that Service's pods new, it is 20 + 80 × 0.5 = 60%.
 */
export function combinedShare(diverted: number, ofPods: number): number {
  return Math.round(10 * (diverted + ((100 - diverted) * ofPods) / 100)) / 10;
}
