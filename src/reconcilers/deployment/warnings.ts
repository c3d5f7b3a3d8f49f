import type { ClusterReader } from '../../apply/cluster-reader.js';
import type { Client } from '../../kube/client.js';
import { ignoring } from '../../kube/errors.js';
import type { PodTemplate, Quota, Service } from '../../kube/kinds.js';
import { HASH_LABEL } from '../../kube/marks.js';
import { addressOf, titleOf } from '../../kube/objects.js';
import { probeWarnings } from '../../kube/pod-template.js';
import { parseQuantity } from '../../kube/quantity.js';
import { matches } from '../../kube/selectors.js';
import { pods } from '../../model/reconcile-context.js';
import type { Plan, Step } from '../../model/steps.js';
import { limitsOf, roomFor, roomForShift } from '../../model/weights.js';
import { labelsToRemove } from '../../services/drain.js';
import { isHeadless, publishesUnready, unreadyWarnings } from '../../services/services.js';
import { usableBy } from './nodes.js';
import type { Spec } from './state.js';

interface Findings {
  spec: Spec;
  /** Why the replicas are someone else's to set. */
  addOnlyBecause?: string;
  services: Service[];
}

/** What may go wrong, said beforehand. A warning that needs a permission which we lack is skipped. */
export async function warningsFor(reader: ClusterReader, findings: Findings, plan: Plan): Promise<string[]> {
  const { spec } = findings;
  if (spec.before.spec.replicas === 0) return [];
  const extra = extraPods(spec, plan);
  const overlaps = !plan.some((step) => step.kind === 'replace' && step.method === 'recreate');
  const found = await Promise.all([
    lackOfRoom(reader, spec, extra),
    overlaps ? singleNodeVolumes(reader.client, spec).catch(ignoring(403)) : [],
  ]);
  return [...probeWarnings(spec.template), ...trafficWarnings(findings, plan), ...found.flatMap((each) => each ?? [])];
}

/** The most pods that the plan runs above the replicas. */
function extraPods({ before, candidate, addOnly, routing }: Spec, plan: Plan): number {
  const { replicas, strategy } = before.spec;
  const extra = (step: Step): number => {
    if (step.kind === 'replace' && !candidate)
      return step.method === 'recreate' ? 0 : roomFor(limitsOf(strategy, step.limits), replicas).surge;
    if (step.kind === 'shift' && candidate)
      return addOnly || routing ? replicas : roomForShift(strategy, step.limits, replicas).surge;
    return step.kind === 'stage' && candidate ? replicas : 0;
  };
  return Math.min(replicas, Math.max(...plan.map(extra)));
}

/** Why this many more pods would not fit. */
export async function lackOfRoom(reader: ClusterReader, spec: Spec, extra: number): Promise<string[]> {
  const lookups = extra > 0 ? [tooFewNodes(reader, spec, extra), tooLittleQuota(reader, spec, extra)] : [];
  return (await Promise.all(lookups.map((lookup) => lookup.catch(ignoring(403))))).flatMap((each) => each ?? []);
}

function trafficWarnings({ spec, services, addOnlyBecause }: Findings, plan: Plan): string[] {
  if (!spec.candidate) return [];
  const warnings: string[] = [];
  const isStaged = plan.some(({ kind }) => kind === 'stage');
  const loose = spec.services.filter(({ switched }) => !switched).map(({ name }) => `service/${name}`);
  if (isStaged && loose.length > 0)
    warnings.push(`the new pods get traffic from ${loose.join(' and ')} before the switch`);
  else if (spec.routing && loose.length > 0)
    warnings.push(`the new pods get traffic from ${loose.join(' and ')} by the ratio of pods, whatever the route says`);
  if (!isStaged && !spec.routing && addOnlyBecause && !spec.resizesApart)
    warnings.push(`${addOnlyBecause}, so new pods are added beside the old ones, whatever the surge`);
  const isPinned = (service: Service): boolean =>
    Boolean(isStaged || spec.routing || spec.resizesApart) && !loose.includes(titleOf(service));
  warnings.push(...unreadyWarnings(services.filter((service) => !isPinned(service))));
  for (const service of services.filter((each) => isPinned(each) && publishesUnready(each) && isHeadless(each)))
    warnings.push(
      `${titleOf(service)} does not publish the new pods until they get traffic, so they must get ready without it`,
    );
  const drainsSingly = loose.length > 0 || !(isStaged || spec.addOnly);
  const removed = labelsToRemove(spec.template.metadata.labels, services, spec.policyKeys);
  const label = removed.find((key) => spec.policyKeys.includes(key));
  if (drainsSingly && label)
    warnings.push(`a NetworkPolicy selects on the label "${label}", which a pod loses while it drains`);
  return warnings;
}

async function tooFewNodes(reader: ClusterReader, spec: Spec, extra: number): Promise<string[]> {
  const { metadata, spec: pod } = spec.template;
  const rule = pod.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.find(
    (term) =>
      term.labelSelector && matches(term.labelSelector, metadata.labels) && !term.matchLabelKeys?.includes(HASH_LABEL),
  );
  const hasHostPort = pod.containers.some((container) => container.ports?.some((port) => port.hostPort));
  if (!rule && !hasHostPort) return [];
  const topology = rule?.topologyKey ?? 'kubernetes.io/hostname';
  const usable = usableBy(pod, await reader.nodes());
  const places = new Set(usable.map((node) => node.metadata?.labels?.[topology])).size;
  const needed = spec.before.spec.replicas + extra;
  if (places >= needed) return [];
  const limit = `${rule ? 'required anti-affinity' : 'a host port'} allows one pod for each ${topology}`;
  return [
    `${limit}; there are ${places}, and this release runs up to ${needed} pods. \`rollout rolling --max-surge 0 --max-unavailable 1\` needs no free one`,
  ];
}

async function tooLittleQuota(reader: ClusterReader, spec: Spec, extra: number): Promise<string[]> {
  const quotas = await reader.list('ResourceQuota', spec.before.metadata.namespace);
  // Whether a quota with scopes covers these pods is the server's to say.
  const general = quotas.filter(({ spec }) => !spec.scopes && !spec.scopeSelector);
  return general.flatMap((quota) => {
    const short = Object.keys(quota.status?.hard ?? {}).filter((resource) =>
      lacks(quota, resource, extra * costOf(spec.template, resource)),
    );
    const usage = short.map(
      (resource) => `${resource}: ${quota.status?.used?.[resource] ?? 0} of ${quota.status?.hard?.[resource]} used`,
    );
    return short.length > 0 ? [`${titleOf(quota)} has no room for ${pods(extra, 'more')} (${usage.join(', ')})`] : [];
  });
}

function lacks({ status }: Quota, resource: string, cost: number): boolean {
  return cost > 0 && parseQuantity(status?.used?.[resource]) + cost > parseQuantity(status?.hard?.[resource]) + 1e-9;
}

function costOf({ spec }: PodTemplate, resource: string): number {
  if (resource === 'pods' || resource === 'count/pods') return 1;
  const name = resource.replace(/^(requests|limits)\./, '');
  const running = [
    ...spec.containers,
    ...(spec.initContainers ?? []).filter((each) => each.restartPolicy === 'Always'),
  ];
  const amounts = running.map(
    ({ resources }) =>
      (resource.startsWith('limits.') ? undefined : resources?.requests?.[name]) ?? resources?.limits?.[name],
  );
  return amounts.reduce((sum, amount) => sum + parseQuantity(amount), 0);
}

async function singleNodeVolumes(client: Client, spec: Spec): Promise<string[]> {
  const names = (spec.template.spec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
  const claims = await Promise.all(
    names.map((name) => client.get(addressOf('PersistentVolumeClaim', spec.before.metadata.namespace, name))),
  );
  return claims.flatMap((claim) => {
    const modes = claim?.spec.accessModes ?? [];
    if (!claim || !modes.every((mode) => mode.startsWith('ReadWriteOnce'))) return [];
    return [
      `${titleOf(claim)} is ${modes[0]}, and this strategy runs two versions at once. \`rollout recreate\` does not`,
    ];
  });
}
