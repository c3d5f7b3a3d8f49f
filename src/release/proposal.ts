import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { isFoundation } from '../application/foundations.js';
import { partsForPair } from '../application/pair-parts.js';
import { gatherPairWishes } from '../application/pairs.js';
import { type Part, partsFor } from '../application/parts.js';
import { isForWorkload, type Wish } from '../application/wish.js';
import { gatherWishes, invalidManifests, type Request } from '../application/wishes.js';
import { isWorkload, nameOf, placeOf, titleOf, type Workload } from '../kube/objects.js';
import { checkPlan } from '../plan/check.js';
import { parseOptions } from '../plan/options.js';
import { keepsVersionsApart, type Plan } from '../plan/steps.js';
import type { Strategy } from '../plan/strategy.js';
import { Refusal } from '../refusal.js';
import { checkNotManaged } from '../workloads/gitops.js';
import { earlierRevision } from '../workloads/history.js';
import { Surroundings } from '../workloads/surroundings.js';
import { type Change, describeChange, isEmpty, isSameChange } from './change.js';
import { command } from './commands.js';
import { type Gating, proposeGates } from './gates/gating.js';
import { type Order, settingsOf } from './holding.js';
import { fitPlan } from './members.js';
import type { ReleaseRecord } from './record.js';
import { checkRights } from './rights.js';
import { checkRouting } from './routing.js';
import { pairingOf } from './second.js';
import { chooseTargets } from './selection.js';
import type { Session } from './session.js';
import { isGoingBack } from './state.js';
import { checkId, homeOf, recordOf, type Survey } from './survey.js';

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
  members: Part[];
  unchanged: Part[];
  /** What must exist before the rest can be checked. Each is among the members too. */
  foundations: Wish[];
  gating?: Gating;
  warnings: { workload: string; text: string }[];
}

export function planOf(order: ReleaseOrder): Plan {
  settingsOf(order);
  const { strategy, options } = order;
  return checkPlan(strategy.plan(parseOptions(strategy.options, options)), strategy.name);
}

/** What to start, or nothing if the release under way is the one asked for. */
export async function consider(session: Session, order: ReleaseOrder, found: Survey): Promise<Proposal | undefined> {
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
export async function propose(session: Session, order: ReleaseOrder, found: Survey): Promise<Proposal> {
  if (isEmpty(order.change))
    throw new Refusal(
      'NoChange',
      'No release is under way, so say what to release: --image [CONTAINER=]REF, -f FILE, or --with deploy/NAME.',
    );
  const asked = planOf(order);
  const key = randomBytes(5).toString('hex');
  const around = new Surroundings(session.client);
  const chosen = await chooseTargets(session, order, found);
  const request = requestOf(session, order, { ...found, workloads: chosen.workloads }, asked);
  const pairing = await pairingOf(around, order, found, asked);
  const { wishes, notes } = await (pairing
    ? gatherPairWishes(around, request, pairing)
    : gatherWishes(around, request));
  await checkReadersFree(session, found, wishes);

  const isAmongOthers = wishes.filter(isForWorkload).length > 1;
  const terms = { key, plan: asked, services: order.services, isAmongOthers, isReplacing: found.record !== undefined };
  const partsOf = async (wish: Wish): Promise<Part[]> => {
    const first = pairing && placeOf(wish.wanted) === placeOf(pairing.second) ? pairing.first : undefined;
    const parts = await (first ? partsForPair(around, first, wish, terms) : partsFor(around, wish, terms));
    if (!order.allowGitops && parts.some(({ state }) => state === 'changed'))
      for (const live of [first, wish.live]) if (live) checkNotManaged(live);
    return parts;
  };
  const parts = (await pMap(wishes, partsOf, AT_ONCE)).flat();
  const members = membersAmong(parts);
  checkRouting(asked, members, parts);
  // Waiting for pods that are on their way already needs no approval.
  const isChange = members.some(({ state }) => state === 'changed');
  const plan = fitPlan(asked, members, parts.length > members.length).filter(
    ({ kind }) => isChange || kind !== 'pause',
  );
  const addresses = members.map(({ address }) => address);
  const home = homeOf(addresses, session.namespace);
  const [warnings] = await Promise.all([
    pMap(parts, (part) => warningsOf(part, members.includes(part), plan), AT_ONCE),
    members.length > 0 && checkRights(session, home, members),
  ]);
  const gating = await proposeGates(session, order, home, members);
  const unchanged = parts.filter((part) => !members.includes(part));
  return {
    key,
    home,
    plan,
    members,
    unchanged,
    foundations: wishes.filter(isFoundation),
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

function requestOf(session: Session, order: ReleaseOrder, { target, named, workloads }: Survey, plan: Plan): Request {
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
function membersAmong(parts: Part[]): Part[] {
  const changesOthers = parts.some(({ state }) => state === 'changed');
  return parts.filter(
    ({ state, entry }) =>
      state === 'changed' || (state === 'unsettled' && (!changesOthers || Object.keys(entry.images).length > 0)),
  );
}

async function warningsOf(part: Part, isMember: boolean, plan: Plan): Promise<Proposal['warnings']> {
  const { state, fallback, address } = part;
  const texts = isMember
    ? [
        ...(fallback && state === 'changed' ? [`${fallback}, so it gets a rolling update`] : []),
        ...(await part.warnings(plan)),
      ]
    : state === 'unsettled'
      ? ['it is unchanged and left alone, but not all of its pods are ready']
      : [];
  return texts.map((text) => ({ workload: titleOf(address), text }));
}

/** The workloads that only read changed configuration may be in a release of their own. */
async function checkReadersFree(session: Session, { workloads, record }: Survey, wishes: Wish[]): Promise<void> {
  const known = new Set(workloads.map(placeOf));
  const readers = wishes
    .filter(isForWorkload)
    .flatMap(({ live }): Workload[] => (live && !known.has(placeOf(live)) ? [live] : []));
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
