import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { ClusterReader } from '../apply/cluster-reader.js';
import { checkNotManaged } from '../apply/gitops.js';
import { type Order, settingsOf } from '../commands/holding.js';
import { fitPlan } from '../engine/members.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import { isWorkload, keyOf, nameOf, titleOf, type Workload } from '../kube/objects.js';
import { parseOptions } from '../model/options.js';
import { checkPlan } from '../model/plan-check.js';
import { keepsVersionsApart, type Plan } from '../model/steps.js';
import type { Strategy } from '../model/strategy.js';
import { earlierRevision } from '../reconcilers/workload/history.js';
import { Refusal } from '../refusal.js';
import type { ReleaseRecord } from '../store/record.js';
import { isGoingBack } from '../store/state.js';
import { type Change, describeChange, isEmpty, isSameChange } from './change.js';
import { type DesiredObject, isForWorkload } from './desired-object.js';
import { gatherDesiredState, invalidManifests, type Request } from './desired-state.js';
import { type Gating, proposeGates } from './gating.js';
import { planPairChanges } from './paired-changes.js';
import { gatherDesiredPair } from './pairing.js';
import { checkPermissions } from './permissions.js';
import { type PlannedChange, planChanges } from './planned-changes.js';
import { isPrerequisite } from './prerequisites.js';
import { checkRouting } from './routing.js';
import { pairingOf } from './second.js';
import { chooseTargets } from './selection.js';
import { checkId, homeOf, type ResolvedTarget, recordOf } from './target.js';

const AT_ONCE = { concurrency: 8 };

export interface ReleaseOrder extends Order {
  strategy: Strategy;
  change: Change;
  message?: string;
  services: string[];
  /** Abort another release that is under way. */
  replace: boolean;
  dryRun: boolean;
  allowGitops: boolean;
}

/** A release that has been checked, and not begun. */
export interface Proposal {
  key: string;
  /** The namespace for its record. */
  home: string;
  plan: Plan;
  /** What to release, and the workloads that are already as wanted. */
  members: PlannedChange[];
  unchanged: PlannedChange[];
  /** What must exist before the rest can be checked. Each is among the members too. */
  foundations: DesiredObject[];
  gating?: Gating;
  warnings: { workload: string; text: string }[];
}

export function planOf(order: ReleaseOrder): Plan {
  settingsOf(order);
  const { strategy, options } = order;
  return checkPlan(strategy.plan(parseOptions(strategy.options, options)), strategy.name);
}

/** What to start, or nothing if the release under way is the one asked for. */
export async function consider(
  session: Session,
  order: ReleaseOrder,
  found: ResolvedTarget,
): Promise<Proposal | undefined> {
  const { record, workloads } = found;
  if (!record) return propose(session, order, found);
  const faults = order.change.manifests?.faults ?? [];
  if (faults.length > 0) throw invalidManifests(faults);
  const { state } = record;
  const isSame = state.strategy === order.strategy.name && (await isSameChange(order.change, workloads, record));
  // A release that has failed is undone and tried afresh: a new process would not know what it had seen.
  if (isSame && !isGoingBack(state) && state.phase !== 'halted') {
    checkId(record, order.id);
    return undefined;
  }
  if (!isEmpty(order.change) && (order.replace || isSame)) return propose(session, order, found);
  throw underWay(session, record, 'End it first, or pass --replace with a change to abort it.');
}

/** A release that the survey has found is taken to be aborted first. */
export async function propose(session: Session, order: ReleaseOrder, found: ResolvedTarget): Promise<Proposal> {
  if (isEmpty(order.change))
    throw new Refusal(
      'NoChange',
      'No release is under way, so say what to release: --image [CONTAINER=]REF, -f FILE, or --with deploy/NAME.',
    );
  const asked = planOf(order);
  const key = randomBytes(5).toString('hex');
  const around = new ClusterReader(session.client);
  const chosen = await chooseTargets(session, order, found);
  const request = requestOf(session, order, { ...found, workloads: chosen.workloads }, asked);
  const pairing = await pairingOf(around, order, found, asked);
  const { desiredObjects, notes } = await (pairing
    ? gatherDesiredPair(around, request, pairing)
    : gatherDesiredState(around, request));
  await checkReadersFree(session, found, desiredObjects);

  const isAmongOthers = desiredObjects.filter(isForWorkload).length > 1;
  const terms = { key, plan: asked, services: order.services, isAmongOthers, isReplacing: found.record !== undefined };
  const partsOf = async (desired: DesiredObject): Promise<PlannedChange[]> => {
    const first = pairing && keyOf(desired.wanted) === keyOf(pairing.second) ? pairing.first : undefined;
    const changes = await (first
      ? planPairChanges(around, first, desired, terms)
      : planChanges(around, desired, terms));
    if (!order.allowGitops && changes.some(({ state }) => state === 'changed'))
      for (const live of [first, desired.live]) if (live) checkNotManaged(live);
    return changes;
  };
  const changes = (await pMap(desiredObjects, partsOf, AT_ONCE)).flat();
  const members = membersAmong(changes);
  checkRouting(asked, members, changes);
  // Waiting for pods that are on their way already needs no approval.
  const isChange = members.some(({ state }) => state === 'changed');
  const plan = fitPlan(asked, members, changes.length > members.length).filter(
    ({ kind }) => isChange || kind !== 'pause',
  );
  const addresses = members.map(({ address }) => address);
  const home = homeOf(addresses, session.namespace);
  const [warnings] = await Promise.all([
    pMap(changes, (planned) => warningsOf(planned, members.includes(planned), plan), AT_ONCE),
    members.length > 0 && checkPermissions(session, home, members),
  ]);
  const gating = await proposeGates(session, order, home, members);
  const unchanged = changes.filter((planned) => !members.includes(planned));
  return {
    key,
    home,
    plan,
    members,
    unchanged,
    foundations: desiredObjects.filter(isPrerequisite),
    gating,
    warnings: [
      ...(order.change.input?.warnings ?? []),
      ...chosen.notes,
      ...notes,
      ...warnings.flat(),
      ...(gating?.warnings ?? []),
    ],
  };
}

function requestOf(
  session: Session,
  order: ReleaseOrder,
  { target, named, workloads }: ResolvedTarget,
  plan: Plan,
): Request {
  const { change, message, allowGitops, strategy } = order;
  const { images, undo, restart = false, manifests } = change;
  const { located = [], faults = [] } = manifests ?? {};
  // A workload that is named and does not exist is one that the manifests create.
  const awaited = located
    .map(({ object }) => object)
    .filter(isWorkload)
    .filter((each) => nameOf(each) === target.name && each.kind === (target.kind ?? each.kind));
  return {
    ...{ located, faults, images, restart, message, allowGitops },
    targets: manifests ? (named.length > 0 ? named : awaited) : workloads,
    known: workloads,
    earlier: undo && ((workload) => earlierRevision(session.client, workload, undo.revision)),
    keepsVersionsApart: keepsVersionsApart(plan),
    defaultCause: (asked) => describeChange(change, strategy.name, asked),
  };
}

/** A workload that is as wanted, with pods that are not ready, is waited for only if the release is about it. */
function membersAmong(changes: PlannedChange[]): PlannedChange[] {
  const changesOthers = changes.some(({ state }) => state === 'changed');
  return changes.filter(
    ({ state, entry }) =>
      state === 'changed' || (state === 'unsettled' && (!changesOthers || Object.keys(entry.images).length > 0)),
  );
}

async function warningsOf(planned: PlannedChange, isMember: boolean, plan: Plan): Promise<Proposal['warnings']> {
  const { state, fallback, address } = planned;
  const texts = isMember
    ? [
        ...(fallback && state === 'changed' ? [`${fallback}, so it gets a rolling update`] : []),
        ...(await planned.warnings(plan)),
      ]
    : state === 'unsettled'
      ? ['it is unchanged and left alone, but not all of its pods are ready']
      : [];
  return texts.map((text) => ({ workload: titleOf(address), text }));
}

/** The workloads that only read changed configuration may be in a release of their own. */
async function checkReadersFree(
  session: Session,
  { workloads, record }: ResolvedTarget,
  desiredObjects: DesiredObject[],
): Promise<void> {
  const known = new Set(workloads.map(keyOf));
  const readers = desiredObjects
    .filter(isForWorkload)
    .flatMap(({ live }): Workload[] => (live && !known.has(keyOf(live)) ? [live] : []));
  const other = readers.length > 0 ? await recordOf(session, readers, []) : undefined;
  if (other && other.state.key !== record?.state.key)
    throw underWay(session, other, 'It holds a workload that reads the changed configuration, so end it first.');
}

function underWay(session: Session, record: ReleaseRecord, remedy: string): Refusal {
  const { id, strategy, members, phase } = record.state;
  const images = [...new Set(members.flatMap((member) => Object.values(member.images)))].slice(0, 3).join(', ');
  const next = [...(phase === 'paused' ? ['promote'] : []), 'abort'].map((verb) => command(verb, record, session));
  return new Refusal(
    'ReleaseUnderWay',
    `Release ${id} (${strategy}${images && ` of ${images}`}) is under way. ${remedy}`,
    next,
  );
}
