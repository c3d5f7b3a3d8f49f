import { isDeepStrictEqual } from 'node:util';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { type DryRunWrite, denialOf, dryRunWrites, rejected } from '../../apply/dry-run.js';
import { groupBy } from '../../group-by.js';
import type { Client } from '../../kube/client.js';
import type { ControllerRevision, Service } from '../../kube/kinds.js';
import { nameOf, titleOf } from '../../kube/objects.js';
import { fingerprint, probeWarnings, versionIn } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import { remove, type Write } from '../../kube/writes.js';
import { endsAtFirstWave, keepsVersionsApart, type Limits, type Plan, usesCandidate } from '../../model/steps.js';
import { shareOf } from '../../model/weights.js';
import { Refusal } from '../../refusal.js';
import { isHeadless, servicesFor, unreadyWarnings } from '../../services/services.js';
import { checkNotHeld, holding, holdOn } from '../workload/annotations.js';
import type { Intent, Prepared } from '../workload/driver.js';
import { canarySize } from './canary.js';
import {
  deletesClaims,
  limitsIn,
  ON_DELETE,
  type Pace,
  type PodSet,
  partitionAt,
  partitionOf,
  type SetKind,
  type Slot,
  surging,
} from './kind.js';
import { applyFields, type DesiredFields } from './patch.js';
import { describeRevision, isUp, livePodsOf, SetSnapshot } from './snapshot.js';
import { initialMemory, type Spec } from './state.js';

export async function prepare(
  kind: SetKind,
  reader: ClusterReader,
  before: PodSet,
  intent: Intent,
): Promise<Prepared<Spec>> {
  if (!intent.isReplacing) checkNotHeld(before, holdOn(before));
  const [ControllerRevision, Pod] = await Promise.all([
    reader.selectedBy(before, 'ControllerRevision'),
    reader.selectedBy(before, 'Pod'),
  ]);
  const set = new SetSnapshot(kind, before, { ControllerRevision, Pod });
  const { template, replicas, cause } = intent;
  const { slots, current } = set;
  const version = fingerprint(template);
  const wereFresh = slots.filter(({ pods }) => pods.some((pod) => isLive(pod) && set.runs(pod, version)));
  const had = kind.strategyOf(before);
  const strategy = kind.strategyOf({
    ...before,
    spec: { ...before.spec, updateStrategy: intent.updateStrategy ?? had },
  } as PodSet);
  const isSameStrategy = isDeepStrictEqual(strategy, had);
  const { open, held } = set.slotsUnder(strategy);
  const openAndUpdated = wereFresh.filter((slot) => open.includes(slot));
  const limits = limitsIn(intent.plan);
  const pace = kind.pace({ own: strategy, limits, slots: slots.length, templates: [before.spec.template, template] });
  const objection = objectionTo(limits, before, pace);
  if (!intent.isAmongOthers) checkAlone(set, intent.plan, objection);
  const fallback = usesCandidate(intent.plan) ? reasonForRolling(set, intent, openAndUpdated.length) : undefined;
  const spec: Spec = {
    ...{ before, template, replicas, cause },
    strategy: isSameStrategy ? undefined : strategy,
    earlier: versionIn(before),
    revision: current?.revision,
    movesBy: usesCandidate(intent.plan) && !fallback ? 'shift' : 'replace',
    size: slots.length,
    wereDown: slots.filter((slot) => !isUp(slot)).map(({ name }) => name),
    wereFresh: wereFresh.map(({ name }) => name),
    serving: otherServing(set, set.slotsUnder(had).open),
  };
  const isSame = version === fingerprint(before.spec.template) && replicas === undefined && isSameStrategy;
  const isSettled = set.isCaughtUp && openAndUpdated.filter(isUp).length - set.notYetAvailable === open.length;
  const heldPods = isSame ? set.heldBack(held) : undefined;
  if (!isSame || !isSettled) spec.avoids = await dryRunPodSet(reader.client, set, spec, intent, pace);
  const canStop = !spec.avoids && !pace.surge && wereFresh.length === 0 && slots.length > 1;
  if (canStop && intent.plan.some(endsAtFirstWave)) spec.hasFirstWave = true;
  return {
    spec,
    entry: { memory: initialMemory(kind, spec), previousRevision: spec.revision },
    state: isSame ? (isSettled ? 'unchanged' : 'unsettled') : 'changed',
    fallback,
    summary: {
      ...{ revision: spec.revision ?? null, replicas: slots.length, readyPods: slots.filter(isUp).length },
      ...(heldPods && { heldPods, actualWeight: shareOf({ old: heldPods, new: slots.length - heldPods }) }),
    },
    templates: set.revisions.map((each) => describeRevision(each).template),
    warnings: async (plan) => [
      ...(objection ? [`${objection}; its pods are replaced without a surge`] : []),
      ...(intent.services.length > 0 ? ['no Service is switched for it, so --service does not apply'] : []),
      ...unreadyWarnings(await servicesForClients(reader, spec)),
      ...(slots.length > 0 ? warningsFor(kind, spec, plan) : []),
    ],
  };
}

/** A headless Service publishes unready pods on purpose, so that peers find each other. */
async function servicesForClients(reader: ClusterReader, { before, template }: Spec): Promise<Service[]> {
  const selecting = servicesFor(await reader.services(before.metadata.namespace), template.metadata.labels);
  return selecting.filter((service) => !isHeadless(service) || nameOf(service) !== before.spec.serviceName);
}

/** Among other workloads these are warnings, since the strategy and its flags may be meant for the others. */
function checkAlone({ kind, workload }: SetSnapshot, plan: Plan, objection: string | undefined): void {
  const title = titleOf(workload);
  if (objection) throw new Refusal('InvalidOption', `For ${title}, ${objection}.`);
  if (!plan.some(({ kind }) => kind === 'stage')) return;
  const problem = `Blue/green needs a full second set of pods, which ${title} cannot have: ${kind.whyInPlace}`;
  throw new Refusal('StrategyUnsupported', `${problem}. Use \`rollout canary\` or \`rollout rolling\`.`);
}

function objectionTo(limits: Limits, workload: PodSet, { objection }: Pace): string | undefined {
  const amounts = [limits.maxSurge, limits.maxUnavailable].filter((amount) => amount !== undefined);
  const excess = amounts.find((amount) => typeof amount === 'string' && Number.parseInt(amount, 10) > 100);
  if (excess) throw new Refusal('InvalidOption', `"${excess}" of the pods of ${titleOf(workload)} is more than 100%.`);
  return amounts.length > 0 ? objection : undefined;
}

function reasonForRolling(
  { kind, workload, slots }: SetSnapshot,
  intent: Intent,
  updatedPods: number,
): string | undefined {
  if (intent.plan.some(({ kind }) => kind === 'stage'))
    return `it cannot have a second set of pods, since ${kind.whyInPlace}`;
  if (fingerprint(intent.template) === fingerprint(workload.spec.template)) return 'it already has this template';
  if (livePodsOf(slots).length === 0 || intent.replicas === 0) return 'it has no pods';
  if (updatedPods > 0) return 'some of its pods already run this version';
  return keepsVersionsApart(intent.plan) ? undefined : `--drain does not apply to a ${workload.kind}`;
}

function otherServing(set: SetSnapshot, open: Slot[]): Spec['serving'] {
  const revisionOf = ({ pods }: Slot): ControllerRevision | undefined =>
    pods.filter(isReady).map((pod) => set.revisionOf(pod))[0];
  const isOwn = (group: Slot[]): number => Number(group.some((slot) => revisionOf(slot) === set.current));
  const [most] = groupBy(open.filter(isUp), revisionOf).sort((a, b) => b.length - a.length || isOwn(b) - isOwn(a));
  const revision = most && revisionOf(most[0]);
  if (!revision || revision === set.current) return undefined;
  const { template, cause } = describeRevision(revision);
  return { template, cause: cause ?? undefined, revision: revision.revision, slots: most.map(({ name }) => name) };
}

function warningsFor(kind: SetKind, spec: Spec, plan: Plan): string[] {
  const { before, size, wereDown, strategy = kind.strategyOf(before) } = spec;
  const ownPlan = plan.filter((step) => step.kind !== (spec.movesBy === 'shift' ? 'replace' : 'shift'));
  const shares = ownPlan.flatMap((step) => (step.kind === 'shift' ? step.percent : []));
  const warnings = [...probeWarnings(spec.template), ...kind.warnings(before, spec, ownPlan)];
  if (usesCandidate(plan))
    warnings.push('its pods are replaced in place and not drained: a preStop hook that sleeps does what --drain would');
  if (shares.some((percent) => percent < 100 && canarySize(percent, size, partitionOf(strategy)) === size))
    warnings.push('it has one pod, so the canary replaces all of it');
  if (strategy.type === 'OnDelete')
    warnings.push('its update strategy is OnDelete, and this release deletes its pods to replace them');
  else if (spec.avoids?.onDelete)
    warnings.push('the cluster rejects OnDelete for it, so its controller replaces the pods, at its own pace');
  if (wereDown.length > 0) warnings.push(`${wereDown.length} of its ${size} pods are not ready, which may hold it up`);
  return warnings;
}

/** Tries each kind of write that the release needs. It returns a strategy that is denied, if it can do without it. */
async function dryRunPodSet(
  client: Client,
  set: SetSnapshot,
  spec: Spec,
  { key, plan }: Intent,
  { surge }: Pace,
): Promise<Spec['avoids']> {
  const { kind, workload } = set;
  const title = titleOf(workload);
  const own = spec.strategy ?? kind.strategyOf(workload);
  const writing = (desired: DesiredFields): Write =>
    holding(workload, key, workload, (draft) => applyFields(kind, draft, desired));
  const isCanary = spec.movesBy === 'shift' && keepsVersionsApart(plan);
  const [pod] = livePodsOf(set.slotsUnder(own).open);
  const needed: DryRunWrite[] = [
    { purpose: `annotate ${title}`, write: writing({}) },
    ...(pod ? [{ purpose: `delete the pods of ${title}`, write: remove(pod) }] : []),
    ...(surge ? [{ purpose: `let ${title} surge`, write: writing({ strategy: surging(surge) }) }] : []),
    ...scalings(spec, plan, partitionOf(own)).map(({ purpose, ...desired }) => ({ purpose, write: writing(desired) })),
  ];

  const [ofOnDelete, ofPartition] = await Promise.all([
    denialOf(client, writing({ strategy: ON_DELETE })),
    kind.hasOrdinals ? denialOf(client, writing({ strategy: partitionAt(Math.max(1, spec.size - 1)) })) : undefined,
    dryRunWrites(client, needed),
  ]);
  const isHeld = partitionOf(own) > 0 || partitionOf(kind.strategyOf(workload)) > 0;
  const remedy = '`rollout rolling` can do without that.';
  if (isCanary && ofPartition && (ofOnDelete || isHeld))
    throw rejected(`set a partition on ${title}`, ofPartition, remedy);
  if (isCanary && ofOnDelete && !kind.hasOrdinals) throw rejected(`put ${title} on OnDelete`, ofOnDelete, remedy);
  return ofOnDelete || ofPartition ? { onDelete: Boolean(ofOnDelete), partition: Boolean(ofPartition) } : undefined;
}

function scalings({ before, replicas }: Spec, plan: Plan, partition: number): (DesiredFields & { purpose: string })[] {
  const had = before.spec.replicas;
  if (had === undefined) return [];
  const title = titleOf(before);
  const isRecreated = plan.some((step) => step.kind === 'replace' && step.method === 'recreate');
  const least = Math.min(had, partition);
  const mayShrink = isRecreated || (replicas ?? had) > had;
  return [
    ...(isRecreated ? [{ purpose: `scale ${title} to ${least}`, replicas: least }] : []),
    ...(mayShrink && deletesClaims(before)
      ? [{ purpose: `keep the volume claims of ${title} as it shrinks`, whenScaled: 'Retain' as const }]
      : []),
  ];
}
