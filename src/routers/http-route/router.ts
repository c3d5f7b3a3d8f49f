import { isDeepStrictEqual } from 'node:util';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { type Draft, type HttpRoute, nameOf, type Pod, type Service, titleOf } from '../../kube/objects.js';
import { create, remove } from '../../kube/writes.js';
import { formatDuration } from '../../model/duration.js';
import { fail, waitFor } from '../../model/reconcile-context.js';
import type { Obstacle, Waiting } from '../../model/reconciler.js';
import { endpointsAgree, unpinnedSelector } from '../../services/services.js';
import type { Router, RouterMemory, RouterView, Routing } from '../router.js';
import { isAwaited, objectionTo } from './acceptance.js';
import { HeldRoute } from './held-route.js';
import { type Diversion, Rules } from './rules.js';

/** A gateway may hear of a route before it hears of a Service, and object for a moment. */
const REJECTION_MS = 2000;

/** Moves traffic by the weights of HTTPRoutes, between each Service and a twin of it that selects the new pods. */
export class GatewayRouter implements Router {
  readonly isExact = true;
  private readonly routes: HeldRoute[];
  private readonly twins: Service[];
  private readonly title: string;

  constructor(
    private readonly routing: Routing,
    private readonly memory: RouterMemory,
    private readonly view: RouterView,
  ) {
    const { HTTPRoute = [], Service = [] } = view.observed;
    this.routes = HTTPRoute.filter((each) => routing.routes.includes(nameOf(each))).map((each) => new HeldRoute(each));
    this.twins = Service.filter((each) => Object.values(routing.twins).includes(nameOf(each)));
    this.title = routing.routes.map((name) => `httproute/${name}`).join(' and ');
  }

  send(percent: number, newPods: Pod[]): Obstacle | undefined {
    const { memory, routing, view } = this;
    if (percent === 0 && !routing.header && memory.percent === undefined) return undefined;
    const diversion = this.diversion(percent);
    const divert = (): Waiting | undefined => {
      const writes = this.routes.flatMap((route) => route.divert(view.workload, diversion));
      if (writes.length > 0) Object.assign(memory, { percent, isSettled: false });
      return view.ctx.write(`setting ${this.title} to ${percent}%`, writes);
    };
    const obstacle =
      this.offerTwins(newPods) ??
      divert() ??
      (memory.isSettled ? undefined : (this.awaitAcceptance(percent) ?? this.awaitDrain(`${percent}%`)));
    if (!obstacle) Object.assign(memory, { percent, isSettled: true });
    return obstacle;
  }

  withdraw(): Obstacle | undefined {
    const { memory, view } = this;
    memory.isWithdrawing = true;
    const why = `restoring ${this.title}`;
    const writes = this.routes.flatMap((route) => route.free(view.workload, this.diversion(0)));
    const mayBeInUse = memory.percent !== undefined && this.twins.length > 0;
    return (
      view.ctx.write(why, writes) ??
      (mayBeInUse ? (this.awaitRestored(why) ?? this.awaitDrain('the restored route')) : undefined) ??
      view.ctx.write(why, this.twins.map(remove))
    );
  }

  entrances(): Service[] {
    const isOpen = this.routes.some((held) => held.mentions(this.routing) || isAwaited(held.route));
    return isOpen ? this.twins : [];
  }

  share(ofPods: number): number {
    return combinedShare(divertedBy(this.view.observed.HTTPRoute ?? [], this.routing), ofPods);
  }

  interference(): string | undefined {
    const { memory, routing, view } = this;
    if (memory.isWithdrawing) return undefined;
    const carrying = this.routes.filter((each) =>
      isDeepStrictEqual(each.diversions[view.workload]?.twins, routing.twins),
    );
    const names = carrying.map(({ route }) => nameOf(route));
    memory.changed = [...new Set([...(memory.changed ?? []), ...names])];
    for (const { route } of carrying.filter((each) => each.isChangedByOthers))
      view.ctx.warn(`someone else changed ${titleOf(route)} meanwhile; their change is kept`);
    const deleted = routing.routes.find((name) => !this.routes.some(({ route }) => nameOf(route) === name));
    if (deleted) return `deleted httproute/${deleted}`;
    const undone = this.routes.find(
      (held) =>
        (memory.changed?.includes(nameOf(held.route)) && !carrying.includes(held)) ||
        !held.served.some((name) => Object.hasOwn(routing.twins, name)),
    );
    return undone && `changed the backends of ${titleOf(undone.route)}`;
  }

  private diversion(percent: number): Diversion {
    const { twins, header } = this.routing;
    return { percent, twins, ...(header && { header }) };
  }

  /** A gateway that does not know a backend's endpoints yet answers its share with errors. */
  private offerTwins(newPods: Pod[]): Waiting | undefined {
    const { observed, ctx, release } = this.view;
    const names = Object.values(this.routing.twins).map((name) => `service/${name}`);
    const why = `putting ${names.join(' and ')} in front of the new pods`;
    const missing = Object.entries(this.routing.twins).flatMap(([own, twin]) => {
      const service = observed.Service?.find((each) => nameOf(each) === own);
      return service && !this.twins.map(nameOf).includes(twin) ? [this.twinOf(service, twin)] : [];
    });
    const isListed = this.twins.every((twin) => endpointsAgree(twin, observed.EndpointSlice ?? [], newPods));
    const isKnown = (): boolean => this.memory.percent !== undefined || ctx.lasted(why, release.settings.drain);
    return (
      ctx.write(why, missing.map(create)) ??
      (isListed ? undefined : waitFor('controller', why)) ??
      (isKnown() ? undefined : waitFor('timer', why))
    );
  }

  /** It never takes a node port or a load balancer, and so has none of the annotations that could ask for one. */
  private twinOf(service: Service, name: string): Draft<'Service'> {
    const { release, newLabels, owner } = this.view;
    const { clusterIP, ipFamilies, ipFamilyPolicy, ports = [] } = service.spec;
    return {
      kind: 'Service',
      metadata: {
        name,
        namespace: service.metadata.namespace,
        labels: { [RELEASE_LABEL]: release.key },
        ownerReferences: [owner],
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
    for (const { route } of this.routes) {
      const objection = objectionTo(route);
      if (!objection) continue;
      const failure = {
        reason: 'RouteNotAccepted',
        message: `${titleOf(route)} is not accepted`,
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
    const awaited = this.routes.find(({ route }) => isAwaited(route));
    if (!awaited) return undefined;
    return waitFor('controller', why, {
      reason: 'RouteNotAccepted',
      message: `the gateway has not taken up the restored ${titleOf(awaited.route)}, and may still use the new pods`,
      hint: `See the gateway's controller. To go on without it, delete ${this.twins.map(titleOf).join(' and ')}.`,
    });
  }

  /** A gateway's controller accepts a route before its proxies have it. */
  private awaitDrain(what: string): Waiting | undefined {
    const { ctx, release } = this.view;
    const why = `giving the gateway ${formatDuration(release.settings.drain)} to follow ${what}`;
    return ctx.lasted(why, release.settings.drain) ? undefined : waitFor('timer', why);
  }
}

/** The highest percentage that any of a workload's routes sends to its twins. */
export function divertedBy(all: readonly HttpRoute[], { routes, twins }: Pick<Routing, 'routes' | 'twins'>): number {
  const shares = all
    .filter((route) => routes.includes(nameOf(route)))
    .map(({ metadata, spec }) => new Rules(metadata.namespace).shareOf(spec.rules ?? [], twins));
  return Math.max(0, ...shares);
}

/** What a route does not divert goes to the workload's own Service, which at the end selects the new pods too. */
export function combinedShare(diverted: number, ofPods: number): number {
  return Math.round(10 * (diverted + ((100 - diverted) * ofPods) / 100)) / 10;
}
