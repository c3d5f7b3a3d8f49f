import type { Deployment, Labels, Service } from '../../kube/kinds.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import { formatSelector } from '../../kube/selectors.js';
import { Refusal } from '../../refusal.js';
import { servicesFor, unpinnedSelector } from '../../services/services.js';
import type { PairLabel } from './state.js';

/** How two Deployments stand to the Services of their namespace. */
export interface Match {
  label: PairLabel;
  /** Those that select the first's pods, and the second's too or but for the label. */
  onFirst: Service[];
  /** Those that select the second's pods, and would select the first's but for the label. */
  onSecond: Service[];
}

/** They are a pair only if their pod labels match a Service's selector apart from one label. */
export function matchPair(first: Deployment, second: Deployment, all: Service[]): Match {
  const [ofFirst, ofSecond] = [first.spec.template.metadata.labels, second.spec.template.metadata.labels];
  const refuse = (cause: string): Refusal =>
    new Refusal('NotAPair', `${titleOf(first)} and ${titleOf(second)} are not a pair: ${cause}.`);
  const misses = (service: Service, labels: Labels): string[] =>
    Object.entries(unpinnedSelector(service)).flatMap(([key, value]) => (labels[key] === value ? [] : key));
  const fits = (service: Service, key: string): boolean =>
    Object.keys(unpinnedSelector(service)).some((each) => each !== key) &&
    [...misses(service, ofFirst), ...misses(service, ofSecond)].every((each) => each === key);

  const [withFirst, withSecond] = [servicesFor(all, ofFirst), servicesFor(all, ofSecond)];
  const [some] = withFirst;
  const differing = Object.keys(ofSecond).filter((key) => ofSecond[key] !== ofFirst[key]);
  // The label that a Service already selects on is the one that is meant, and next one that both have.
  const rank = (key: string): number =>
    2 * Number(all.some((service) => fits(service, key) && key in unpinnedSelector(service))) + Number(key in ofFirst);
  const [key] = differing
    .filter((each) => [...withFirst, ...withSecond].some((service) => fits(service, each)))
    .sort((a, b) => rank(b) - rank(a));
  if (key !== undefined) {
    return {
      label: { key, first: ofFirst[key], second: ofSecond[key] ?? '' },
      onFirst: withFirst.filter((service) => fits(service, key)),
      onSecond: withSecond.filter((service) => fits(service, key) && !withFirst.includes(service)),
    };
  }
  if (!some) throw refuse(`no Service selects the pods of the first (${format(ofFirst)})`);
  if (differing.length === 0)
    throw refuse('the pods of the second have no label of their own, such as "version", to tell them apart');
  const selector = `${titleOf(some)} selects ${format(unpinnedSelector(some))}`;
  const rule = 'They must match the selector in all labels but one, and in one at least';
  throw refuse(`${selector}, and the pods of the second have ${format(ofSecond)}. ${rule}`);
}

/** A Service such as `app-blue`, which exists to reach one side whether or not that is live. */
export function isNamedForItsSide(service: Service, { key }: PairLabel): boolean {
  const value = service.spec.selector?.[key];
  return value !== undefined && nameOf(service).endsWith(`-${value}`);
}

function format(labels: Labels): string {
  return formatSelector({ matchLabels: labels });
}
