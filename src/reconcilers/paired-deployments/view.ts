import { observe } from '../../apply/borrowed.js';
import type { Deployment, Service } from '../../kube/kinds.js';
import { LAST_APPLIED } from '../../kube/marks.js';
import { isDeleted, nameOf, titleOf } from '../../kube/objects.js';
import type { ReconcileContext } from '../../model/reconcile-context.js';
import type { Observed, ReleaseFacts } from '../../model/reconciler.js';
import { noteOthersChanges } from '../deployment/patch.js';
import { initialMemory } from '../deployment/state.js';
import { View } from '../deployment/view.js';
import { findLive } from '../workload/view.js';
import type { PairMemory, PairSaved, PairSeen, PairSpec } from './state.js';

/** Both Deployments and their Services at one moment. Each Deployment is a view of its own, with no candidate. */
export class Pair {
  readonly saved: PairSaved;
  readonly seen: PairSeen;
  readonly first?: View;
  readonly second?: View;
  readonly switched: Service[];
  /** A Deployment with the second's name that is not the release's. */
  private readonly hasImpostor: boolean;

  constructor(
    readonly spec: PairSpec,
    readonly release: ReleaseFacts,
    readonly observed: Observed,
    memory: PairMemory,
    readonly ctx: ReconcileContext,
  ) {
    const { saved } = memory;
    this.saved = saved;
    const namesake = observed.Deployment?.find((each) => titleOf(each) === this.secondTitle && !isDeleted(each));
    const second = namesake && this.isSecond(namesake) ? namesake : undefined;
    this.hasImpostor = namesake !== second;
    // A webhook may have stored another template than its dry run showed.
    if (second) saved.second ??= initialMemory({ ...spec.second, before: second });
    else if (saved.sent === 'delete') saved.second = undefined;

    const viewOf = (which: 'first' | 'second', deployment: Deployment | undefined): View | undefined => {
      const own = saved[which];
      if (!deployment || !own) return undefined;
      const remembered = { saved: own, seen: memory.seen?.[which], stopwatches: {} };
      return new View(spec[which], release, deployment, observed, remembered, ctx);
    };
    this.first = viewOf('first', findLive(observed, spec.first.before));
    this.second = viewOf('second', second);
    this.seen = { first: this.first?.seen, second: this.second?.seen };
    this.switched = (observed.Service ?? []).filter((service) => Object.hasOwn(saved.selectors, nameOf(service)));
  }

  get views(): View[] {
    return [this.first, this.second].filter((view) => view !== undefined);
  }

  get secondTitle(): string {
    return titleOf(this.spec.second.before);
  }

  /** The pods that one side needs to serve alone. A side that is to stay never gets fewer than it asks for. */
  get fullSize(): number {
    const { saved, spec } = this;
    if (spec.endsOn === 'first') return saved.first.replicas.own;
    return saved.isSecondScaled && saved.second
      ? saved.second.replicas.own
      : Math.max(saved.first.replicas.own, spec.secondReplicas);
  }

  /** What someone else has done that the release cannot live with. */
  get disturbance(): string | undefined {
    const [ofEither] = this.views.flatMap(({ saved, deployment }) =>
      saved.disturbance
        ? saved.disturbance.replace('its pod template', `the pod template of ${titleOf(deployment)}`)
        : [],
    );
    return this.saved.disturbance ?? ofEither;
  }

  noteOthersChanges(): void {
    const { saved, spec, second, ctx } = this;
    for (const view of this.views) {
      const { replicas } = view.deployment.spec;
      if (observe(view.saved.replicas, replicas)) {
        ctx.tell(`${titleOf(view.deployment)} was scaled to ${replicas} meanwhile, which counts as its own size`);
        if (view === second) saved.isSecondScaled = true;
        if (replicas === 0 && this.fullSize === 0) saved.disturbance ??= `scaled ${titleOf(view.deployment)} to zero`;
      }
      noteOthersChanges(view);
    }
    if (saved.second && !second) saved.disturbance ??= `deleted ${this.secondTitle}`;
    if (this.hasImpostor) saved.disturbance ??= `created ${this.secondTitle}`;
    for (const { name, isNew } of spec.switched) {
      const [service, selector] = [this.switched.find((each) => nameOf(each) === name), saved.selectors[name]];
      if (!service && !isNew) saved.disturbance ??= `deleted service/${name}`;
      if (service && selector && observe(selector, service.spec.selector ?? {}))
        saved.disturbance ??= `changed the selector of service/${name}`;
    }
  }

  private isSecond(deployment: Deployment): boolean {
    const { draft, second } = this.spec;
    if (!draft) return deployment.metadata.uid === second.before.metadata.uid;
    const appliedOf = ({ metadata }: Deployment): string | undefined => metadata.annotations?.[LAST_APPLIED];
    return (
      this.saved.second !== undefined || (this.saved.sent === 'create' && appliedOf(deployment) === appliedOf(draft))
    );
  }
}

/** A pair whose first Deployment is still there. */
export type WholePair = Pair & { first: View };

export function hasFirst(pair: Pair): pair is WholePair {
  return pair.first !== undefined;
}
