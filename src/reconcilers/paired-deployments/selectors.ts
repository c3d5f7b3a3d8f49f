import { intend } from '../../apply/borrowed.js';
import type { Labels, Pod, Service } from '../../kube/kinds.js';
import { HELD_ANNOTATION, RELEASE_LABEL } from '../../kube/marks.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import { isStopping } from '../../kube/pods.js';
import { create, edit } from '../../kube/writes.js';
import { waitFor } from '../../model/reconcile-context.js';
import type { Waiting } from '../../model/reconciler.js';
import type { Plan } from '../../model/steps.js';
import { previewName, previewService } from '../../services/preview.js';
import { awaitEndpoints, publishesUnready, returnServiceFields, selects } from '../../services/services.js';
import { listServices } from '../deployment/candidate.js';
import type { View } from '../deployment/view.js';
import { describeHold, holdOn, removeHold } from '../workload/annotations.js';
import type { Pair } from './view.js';

/** Gives the selector that a Service is to have, from the user's own and the one that it has now. */
type Choice = (own: Labels, current: Labels) => Labels;

export function withLabel(selector: Labels, key: string, value: string | undefined): Labels {
  const { [key]: _, ...rest } = selector;
  return value === undefined ? rest : { ...rest, [key]: value };
}

/** Whether the Services are to select both Deployments at some point. */
export function mixesVersions(plan: Plan): boolean {
  return !plan.some(({ kind }) => kind === 'stage') || plan.some((step) => step.kind === 'shift' && step.percent < 100);
}

/** Sets the pair's label in the Services' selectors, or takes it out for `both`. Nothing else in a Service changes. */
export function route(pair: Pair, to: 'first' | 'second' | 'both'): Waiting | undefined {
  const { label } = pair.spec;
  const whom = to === 'both' ? 'both Deployments' : titleOf(pair.spec[to].before);
  return select(pair, `pointing ${listServices(pair)} at ${whom}`, (own) =>
    withLabel(own, label.key, to === 'both' ? undefined : label[to]),
  );
}

/** A Service that is narrowed to one side stays so, since the second may have pods yet. Others' selectors are kept. */
export function routeBack(pair: Pair): Waiting | undefined {
  const { key, first } = pair.spec.label;
  const why = `pointing ${listServices(pair)} back at ${titleOf(pair.spec.first.before)}`;
  return select(pair, why, (own, current) => (key in own || !(key in current) ? own : withLabel(own, key, first)));
}

/** Leaves the Services with their own selectors, which follow the traffic if it stays with the second. */
export function settleServices(pair: Pair, on: 'first' | 'second'): Waiting | undefined {
  const { key, second } = pair.spec.label;
  const why = `letting go of ${listServices(pair)}`;
  return (
    select(pair, why, (own) => (on === 'second' && key in own ? withLabel(own, key, second) : own)) ??
    releaseServices(pair)
  );
}

export function releaseServices({ switched, spec, release, ctx }: Pair): Waiting | undefined {
  const held = switched.filter((service) => holdOn(service)?.id === release.id);
  return (
    ctx.write('cleaning up', held.flatMap(removeHold)) ??
    ctx.write('cleaning up', returnServiceFields(spec.switched, switched))
  );
}

function select(pair: Pair, why: string, choose: Choice): Waiting | undefined {
  const lingering = awaitStopped(pair, choose);
  if (lingering) return lingering;
  const note = describeHold(pair.release.id, pair.spec.first.before, { writesObjects: pair.release.writesObjects });
  const writes = pair.switched.flatMap((service) => {
    const [borrowed, current] = [pair.saved.selectors[nameOf(service)], service.spec.selector ?? {}];
    if (!borrowed) return [];
    const wanted = choose(borrowed.own, current);
    const change = ({ spec }: Service): unknown => Object.assign(spec, { selector: wanted });
    if (Object.keys(wanted).length === 0 || edit(service, change).length === 0) return [];
    intend(borrowed, current, wanted);
    return edit(service, change, { [HELD_ANNOTATION]: note });
  });
  return pair.ctx.write(why, writes) ?? awaitListed(pair, pair.switched, why);
}

/** Under publishNotReadyAddresses a stopping pod counts as ready, so a selector must not take one in. */
function awaitStopped({ switched, saved, views, ctx, release }: Pair, choose: Choice): Waiting | undefined {
  const stopping = views.flatMap((view) => view.pods).filter(isStopping);
  const wouldServe = (pod: Pod): boolean =>
    switched.some((service) => {
      const { selector = {} } = service.spec;
      const wanted = choose(saved.selectors[nameOf(service)]?.own ?? selector, selector);
      const { labels } = pod.metadata;
      return publishesUnready(service) && selects(service, labels, wanted) && !selects(service, labels);
    });
  if (!stopping.some(wouldServe)) return undefined;
  const why = 'waiting for the stopping pods to end';
  if (!ctx.lasted(why, release.settings.timeout)) return { ...waitFor('pods', why), ownDeadline: true };
  return ctx.warn('some pods did not stop in time, and will get requests until they have');
}

function awaitListed({ observed, views }: Pair, services: Service[], why: string): Waiting | undefined {
  const pods = views.flatMap((view) => view.pods);
  const waiting = awaitEndpoints(services, observed, pods, why);
  return waiting && { ...waiting, routine: true };
}

/** Whether one of these selectors takes the second's pods, and none of the first's. */
export function leavesFirstOut({ spec: { label } }: Pair, selectors: (Labels | undefined)[]): boolean {
  return selectors.some((selector) => selector?.[label.key] === label.second);
}

export function isInService({ switched }: Pair, view: View): boolean {
  const { labels } = view.deployment.spec.template.metadata;
  return switched.length === 0 || switched.some((service) => selects(service, labels));
}

export function offerPreview(pair: Pair): Waiting | undefined {
  const { spec, release, observed, switched } = pair;
  const { metadata, spec: second } = spec.second.before;
  const name = previewName(metadata.name);
  const why = `putting service/${name} in front of the new pods`;
  const existing = observed.Service?.find((service) => nameOf(service) === name);
  if (existing) return awaitListed(pair, [existing], why);
  const marks = { labels: { [RELEASE_LABEL]: release.key }, ownerReferences: [release.record] };
  const base = { ...spec.switched[0]?.selector, ...second.selector.matchLabels };
  const selector = withLabel(base, spec.label.key, spec.label.second);
  return pair.ctx.write(why, [
    create(previewService({ name, namespace: metadata.namespace, ...marks }, selector, switched)),
  ]);
}
