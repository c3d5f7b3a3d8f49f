import { isDeepStrictEqual } from 'node:util';
import { klona } from 'klona/json';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { type DryRunWrite, dryRunWrites } from '../../apply/dry-run.js';
import type { Client } from '../../kube/client.js';
import type { Deployment, PodTemplate, Service } from '../../kube/kinds.js';
import { RELEASE_LABEL } from '../../kube/marks.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import { fingerprint, probeWarnings } from '../../kube/pod-template.js';
import { isLive } from '../../kube/pods.js';
import { create } from '../../kube/writes.js';
import { Refusal } from '../../refusal.js';
import { chooseServices } from '../../services/choice.js';
import { checkPreviewName, previewName, previewService } from '../../services/preview.js';
import { recordService, servicesFor, unreadyWarnings } from '../../services/services.js';
import { draining } from '../deployment/dry-runs.js';
import { findPolicyKeys, findShared } from '../deployment/neighbours.js';
import { revisionsOf } from '../deployment/revisions.js';
import { holding } from '../workload/annotations.js';
import type { Intent } from '../workload/driver.js';
import { listSelected } from '../workload/watches.js';
import { isNamedForItsSide, type Match } from './match.js';
import { mixesVersions, withLabel } from './selectors.js';
import type { PairSpec } from './state.js';

/** The containers, and what they cannot start without. */
const PROMOTED_FIELDS = ['containers', 'initContainers', 'volumes', 'imagePullSecrets'];

type Terms = Pick<Intent, 'key' | 'plan' | 'services' | 'isReplacing'>;
type Deployments = Pick<PairSpec, 'first' | 'second' | 'draft' | 'secondReplicas'>;

export function withContainersOf(template: PodTemplate, { spec }: PodTemplate): PodTemplate {
  const fields = [
    ...Object.entries(template.spec).filter(([key]) => !PROMOTED_FIELDS.includes(key)),
    ...Object.entries(spec).filter(([key]) => PROMOTED_FIELDS.includes(key)),
  ];
  return klona({ ...template, spec: Object.fromEntries(fields) as PodTemplate['spec'] });
}

/** A plan that stages the second switches to it for good. Any other gives the first its containers. */
export function endsOn({ plan }: Pick<Terms, 'plan'>): PairSpec['endsOn'] {
  return plan.some(({ kind }) => kind === 'stage') ? 'second' : 'first';
}

/** The Services that a switch is about, when the user names none. */
export function liveServices({ label, onFirst, onSecond }: Match): Service[] {
  const general = [...onFirst, ...onSecond].filter((service) => !isNamedForItsSide(service, label));
  return onFirst.filter((service) => general.length === 0 || general.includes(service));
}

/** Refuses what cannot work, and says what may go wrong. It writes nothing. */
export async function preparePair(
  reader: ClusterReader,
  deployments: Deployments,
  match: Match,
  terms: Terms,
): Promise<{ spec: PairSpec; warnings: string[] }> {
  const [first, second] = [deployments.first.before, deployments.second.before];
  const { namespace } = first.metadata;
  const { label } = match;
  const [all, existing, isSecondAutoscaled, ...policyKeys] = await Promise.all([
    reader.services(namespace),
    reader.list('Service', namespace),
    reader.isAutoscaled(second),
    findPolicyKeys(reader, first),
    findPolicyKeys(reader, second),
  ]);
  // While another release holds them, the Services and sizes are not yet what this one will find.
  const switched = terms.isReplacing ? [] : await chooseSwitched(reader, deployments, match, terms);
  const selecting = [first.spec.template, deployments.second.template].map(({ metadata }) =>
    servicesFor(all, metadata.labels),
  );
  const spared = [label.key, ...policyKeys.flat()];
  const spec: PairSpec = {
    ...deployments,
    first: { ...deployments.first, policyKeys: spared },
    second: { ...deployments.second, policyKeys: spared },
    label,
    switched: switched.map((each) => ({ ...recordService(each, existing), selector: each.spec.selector ?? {} })),
    services: [...new Set(selecting.flat().map(nameOf))],
    endsOn: endsOn(terms),
    isSecondAutoscaled,
  };
  if (!terms.isReplacing) {
    checkPair(spec, all, terms);
    await dryRunPair(reader.client, spec, all, terms);
  }
  const others = selecting[0]?.filter((each) => !switched.includes(each) && !terms.isReplacing) ?? [];
  // Only a Service that is switched at once keeps starting pods away.
  const exposed = [
    ...(selecting[1]?.filter((each) => !switched.includes(each)) ?? []),
    ...(mixesVersions(terms.plan) ? switched : []),
  ];
  const warnings = [...warningsFor(spec, others, await reader.isAutoscaled(first)), ...unreadyWarnings(exposed)];
  return { spec, warnings };
}

async function chooseSwitched(
  reader: ClusterReader,
  deployments: Deployments,
  match: Match,
  terms: Terms,
): Promise<Service[]> {
  const [first, second] = [deployments.first.before, deployments.second.before];
  const { key } = match.label;
  const isStaged = endsOn(terms) === 'second';
  const isMixed = mixesVersions(terms.plan);
  const selecting = isStaged && terms.services.length === 0 ? liveServices(match) : match.onFirst;
  const reach = selecting.map((service) =>
    isMixed ? { ...service, spec: { selector: withLabel(service.spec.selector ?? {}, key, undefined) } } : service,
  );
  const replicaSets = await listSelected(reader.client, 'ReplicaSet', [first, second]);
  const revisions = [first, second].flatMap((each) => revisionsOf(each, replicaSets));
  const strangers = await findShared(reader, first, reach, revisions, [second]);
  const shared = new Map(
    [...strangers].map(([service, pod]) => [selecting[reach.indexOf(service)] as Service, pod] as const),
  );
  const all = await reader.services(first.metadata.namespace);
  const chosen = chooseServices({ workload: titleOf(first), all, selecting, shared }, terms.services, isStaged);
  for (const [service, pod] of shared) {
    const isWanted = terms.services.length === 0 || terms.services.includes(nameOf(service));
    if (isMixed && isWanted && service.spec.selector?.[key] !== undefined)
      throw new Refusal(
        'SharedService',
        `To send traffic to both Deployments, ${titleOf(service)} would stop selecting on "${key}", and then select other pods too, such as ${pod}. Use \`rollout blue-green\`.`,
      );
  }
  return chosen;
}

function checkPair(spec: PairSpec, all: Service[], { plan }: Terms): void {
  const { label, secondReplicas, isSecondAutoscaled } = spec;
  const [first, second] = [spec.first.before, spec.second.before];
  const isSwitch = spec.endsOn === 'second';
  if (first.spec.replicas === 0 && !(isSwitch && secondReplicas > 0))
    throw new Refusal(
      'NoReplicas',
      `${titleOf(first)} has no replicas, so there is no traffic to move. Name the Deployment that serves as the target.`,
    );
  if (isSwitch && label.first === undefined)
    throw new Refusal(
      'NotAPair',
      `The pods of ${titleOf(first)} lack the label "${label.key}", so no Service can select them without those of ${titleOf(second)}. Give them a value of their own, or use \`rollout canary\`.`,
    );
  if (!isSwitch && isSecondAutoscaled)
    throw new Refusal(
      'Autoscaled',
      `An autoscaler sets the replicas of ${titleOf(second)}, so a canary could not hold its share. Delete that autoscaler, or use \`rollout blue-green\`.`,
    );
  checkPreviewName(second, all, plan);
}

/** `others` select the first's pods, and keep their selectors. */
function warningsFor(spec: PairSpec, others: Service[], isFirstAutoscaled: boolean): string[] {
  const { first, second } = spec;
  const [firstTitle, secondTitle] = [titleOf(first.before), titleOf(second.before)];
  const both = servicesFor(others, second.template.metadata.labels);
  const warnings = probeWarnings(second.template);
  const add = (isDue: boolean, text: string): unknown => isDue && warnings.push(text);
  const left = others.filter((each) => !both.includes(each)).map(titleOf);
  if (spec.endsOn === 'second') {
    add(both.length > 0, `the new pods get traffic from ${both.map(titleOf).join(' and ')} before the switch`);
    add(left.length > 0, `${left.join(' and ')} will go on selecting ${firstTitle}, which ends with no pods`);
    add(isFirstAutoscaled && !spec.isSecondAutoscaled, `it has an autoscaler, and ${secondTitle} has none yet`);
    return warnings;
  }
  const kept = differingFields(first.template, second.template);
  add(kept.length > 0, `a promotion gives it the containers of ${secondTitle}, but not its ${kept.join(', ')}`);
  add(first.addOnly, `its replicas are not ours to lower, so the pods of ${secondTitle} are added beside them`);
  if (first.addOnly)
    add(others.length > 0, `a promotion does not drain its pods from ${others.map(titleOf).join(' and ')}`);
  else add(left.length > 0, `${left.join(' and ')} will have no pods for a while during a promotion`);
  return warnings;
}

function differingFields(...templates: [PodTemplate, PodTemplate]): string[] {
  const [a, b] = templates.map(({ spec }) => new Map(Object.entries(spec)));
  const keys = new Set(templates.flatMap(({ spec }) => Object.keys(spec)));
  return [...keys].filter((key) => !isDeepStrictEqual(a?.get(key), b?.get(key)));
}

/** Tries each kind of write that the pair needs, forwards and back. `all` are the Services of its namespace. */
async function dryRunPair(client: Client, spec: PairSpec, all: Service[], terms: Terms): Promise<void> {
  const switched = all.filter((service) => spec.switched.some(({ name }) => name === nameOf(service)));
  const others = all.filter((service) => !switched.includes(service));
  const { labels } = spec.first.before.spec.template.metadata;
  // A switch takes a whole side out of its Services at once.
  const drainsSingly = spec.endsOn === 'first' ? !spec.first.addOnly : servicesFor(others, labels).length > 0;
  await dryRunWrites(client, [
    ...scalings(spec, terms),
    ...switched.flatMap((service) => selections(spec, service, terms)),
    ...previews(spec, switched, terms),
    ...(drainsSingly ? await drains(client, spec, all) : []),
  ]);
}

function scalings({ first, second, draft, endsOn }: PairSpec, { key }: Terms): DryRunWrite[] {
  const scaling = (deployment: Deployment, replicas: number): DryRunWrite => ({
    purpose: `scale ${titleOf(deployment)} to ${replicas}`,
    write: holding(deployment, key, deployment, ({ spec }) => Object.assign(spec, { replicas })),
  });
  const isRewritten = fingerprint(second.template) !== fingerprint(second.before.spec.template);
  return [
    ...(endsOn === 'second' || !first.addOnly ? [scaling(first.before, 0)] : []),
    ...(draft ? [] : [scaling(second.before, first.before.spec.replicas)]),
    ...(isRewritten ? [scaling(second.before, 0)] : []),
  ];
}

function selections({ label, first, endsOn }: PairSpec, service: Service, { key, plan }: Terms): DryRunWrite[] {
  const own = service.spec.selector ?? {};
  const isNarrowed = endsOn === 'second' || first.addOnly;
  const values = [...(mixesVersions(plan) ? [undefined] : []), ...(isNarrowed ? [label.first, label.second] : [])];
  return values
    .filter((value) => value !== own[label.key])
    .map((value) => ({
      purpose: `change the selector of ${titleOf(service)}`,
      write: holding(service, key, first.before, (draft) => {
        draft.spec.selector = withLabel(own, label.key, value);
      }),
    }));
}

function previews({ second: { before } }: PairSpec, switched: Service[], { key, plan }: Terms): DryRunWrite[] {
  if (!plan.some((step) => step.kind === 'stage' && step.preview)) return [];
  const [name, namespace] = [previewName(nameOf(before)), before.metadata.namespace];
  const metadata = { name, namespace, labels: { [RELEASE_LABEL]: key } };
  const write = create(previewService(metadata, before.spec.template.metadata.labels, switched));
  return [{ purpose: `create service/${name}`, write }];
}

async function drains(client: Client, { first }: PairSpec, all: Service[]): Promise<DryRunWrite[]> {
  const pod = (await listSelected(client, 'Pod', [first.before])).find(isLive);
  return pod ? draining(pod, all, first.policyKeys) : [];
}
