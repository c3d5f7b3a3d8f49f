import { isDeepStrictEqual } from 'node:util';
import type { ClusterReader } from '../../apply/cluster-reader.js';
import { groupBy } from '../../group-by.js';
import type { Snapshot } from '../../kube/cache.js';
import type { Client } from '../../kube/client.js';
import { type ControllerRevision, type Service, titleOf, type UpdateStrategy } from '../../kube/objects.js';
import { fingerprint, probeWarnings, versionIn } from '../../kube/pod-template.js';
import { isLive, isReady } from '../../kube/pods.js';
import { keepsVersionsApart, type Plan, usesCandidate } from '../../model/steps.js';
import { shareOf } from '../../model/weights.js';
import { Refusal } from '../../refusal.js';
import { servicesFor, unreadyWarnings } from '../../services/services.js';
import { checkNotHeld, holdOn } from '../workload/annotations.js';
import type { Intent, Prepared } from '../workload/driver.js';
import { listSelected } from '../workload/watches.js';
import { canarySize } from './canary.js';
import { dryRunPodSet } from './dry-runs.js';
import { limitsIn, type PodSet, partitionOf, type SetKind, type Slot } from './kind.js';
import { initialMemory } from './reconciler.js';
import { describeRevision } from './revisions.js';
import { isUp, livePodsOf, Roster } from './roster.js';
import type { Spec } from './state.js';

export async function prepare(
  kind: SetKind,
  around: ClusterReader,
  before: PodSet,
  intent: Intent,
): Promise<Prepared<Spec>> {
  if (!intent.isReplacing) checkNotHeld(before, holdOn(before));
  const roster = new Roster(kind, before, await readPods(around.client, [before]));
  const { template, replicas, cause } = intent;
  const { slots, current } = roster;
  const version = fingerprint(template);
  const wereFresh = slots.filter(({ pods }) => pods.some((pod) => isLive(pod) && roster.runs(pod, version)));
  const had = kind.strategyOf(before);
  const strategy = kind.strategyOf({
    ...before,
    spec: { ...before.spec, updateStrategy: intent.updateStrategy ?? had },
  } as PodSet);
  const isSameStrategy = isDeepStrictEqual(strategy, had);
  const { open, held } = roster.slotsUnder(strategy);
  const openAndFresh = wereFresh.filter((slot) => open.includes(slot));
  const objection = objectionTo(roster, strategy, intent);
  if (!intent.isAmongOthers) checkAlone(roster, intent.plan, objection);
  const fallback = usesCandidate(intent.plan) ? reasonForRolling(roster, intent, openAndFresh.length) : undefined;
  const spec: Spec = {
    ...{ before, template, replicas, cause },
    strategy: isSameStrategy ? undefined : strategy,
    earlier: versionIn(before),
    revision: current?.revision,
    movesBy: usesCandidate(intent.plan) && !fallback ? 'shift' : 'replace',
    size: slots.length,
    wereDown: slots.filter((slot) => !isUp(slot)).map(({ name }) => name),
    wereFresh: wereFresh.map(({ name }) => name),
    serving: otherServing(roster, roster.slotsUnder(had).open),
  };
  const isSame = version === fingerprint(before.spec.template) && replicas === undefined && isSameStrategy;
  const isSettled = roster.isCaughtUp && openAndFresh.filter(isUp).length - roster.unripe === open.length;
  const heldPods = isSame ? roster.heldBack(held) : undefined;
  if (!isSame || !isSettled) spec.avoids = await dryRunPodSet(around.client, roster, spec, intent);
  return {
    spec,
    entry: { memory: initialMemory(kind, spec), previousRevision: spec.revision },
    state: isSame ? (isSettled ? 'unchanged' : 'unsettled') : 'changed',
    fallback,
    summary: {
      ...{ revision: spec.revision ?? null, replicas: slots.length, readyPods: slots.filter(isUp).length },
      ...(heldPods && { heldPods, actualWeight: shareOf({ old: heldPods, new: slots.length - heldPods }) }),
    },
    templates: roster.revisions.map((each) => describeRevision(each).template),
    warnings: async (plan) => [
      ...(objection ? [`${objection}; its pods are replaced without a surge`] : []),
      ...(intent.services.length > 0 ? ['no Service is switched for it, so --service does not apply'] : []),
      ...unreadyWarnings(await servicesForClients(around, spec)),
      ...(slots.length > 0 ? warningsFor(kind, spec, plan) : []),
    ],
  };
}

/** The revisions and pods of workloads of one namespace. */
export async function readPods(client: Client, workloads: PodSet[]): Promise<Snapshot> {
  const [ControllerRevision, Pod] = await Promise.all([
    listSelected(client, 'ControllerRevision', workloads),
    listSelected(client, 'Pod', workloads),
  ]);
  return { ControllerRevision, Pod };
}

/** A headless Service publishes unready pods on purpose, so that peers find each other. */
async function servicesForClients(around: ClusterReader, { before, template }: Spec): Promise<Service[]> {
  const selecting = servicesFor(await around.services(before.metadata.namespace), template.metadata.labels);

  return selecting.filter(
    ({ metadata, spec }) => spec.clusterIP !== 'None' || metadata.name !== before.spec.serviceName,
  );
}

/** Among other workloads these are warnings, since the strategy and its flags may be meant for the others. */
function checkAlone({ kind, workload }: Roster, plan: Plan, objection: string | undefined): void {
  const title = titleOf(workload);
  if (objection) throw new Refusal('InvalidOption', `For ${title}, ${objection}.`);
  if (!plan.some(({ kind }) => kind === 'stage')) return;
  const problem = `Blue/green needs a full second set of pods, which ${title} cannot have: ${kind.whyInPlace}`;
  throw new Refusal('StrategyUnsupported', `${problem}. Use \`rollout canary\` or \`rollout rolling\`.`);
}

function objectionTo(
  { kind, workload, slots }: Roster,
  own: UpdateStrategy,
  { plan, template }: Intent,
): string | undefined {
  const limits = limitsIn(plan);
  const amounts = [limits.maxSurge, limits.maxUnavailable].filter((amount) => amount !== undefined);
  const excess = amounts.find((amount) => typeof amount === 'string' && Number.parseInt(amount, 10) > 100);
  if (excess) throw new Refusal('InvalidOption', `"${excess}" of the pods of ${titleOf(workload)} is more than 100%.`);
  const templates = [workload.spec.template, template];
  const { objection } = kind.pace({ own, limits, slots: slots.length, templates });
  return amounts.length > 0 ? objection : undefined;
}

function reasonForRolling({ kind, workload, slots }: Roster, intent: Intent, freshPods: number): string | undefined {
  if (intent.plan.some(({ kind }) => kind === 'stage'))
    return `it cannot have a second set of pods, since ${kind.whyInPlace}`;
  if (fingerprint(intent.template) === fingerprint(workload.spec.template)) return 'it already has this template';
  if (livePodsOf(slots).length === 0 || intent.replicas === 0) return 'it has no pods';
  if (freshPods > 0) return 'some of its pods already run this version';
  return keepsVersionsApart(intent.plan) ? undefined : `--drain does not apply to a ${workload.kind}`;
}

function otherServing(roster: Roster, open: Slot[]): Spec['serving'] {
  const revisionOf = ({ pods }: Slot): ControllerRevision | undefined =>
    pods.filter(isReady).map((pod) => roster.revisionOf(pod))[0];
  const isOwn = (group: Slot[]): number => Number(group.some((slot) => revisionOf(slot) === roster.current));
  const [most] = groupBy(open.filter(isUp), revisionOf).sort((a, b) => b.length - a.length || isOwn(b) - isOwn(a));
  const revision = most && revisionOf(most[0]);
  if (!revision || revision === roster.current) return undefined;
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
