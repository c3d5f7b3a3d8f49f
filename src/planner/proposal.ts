import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { ClusterReader } from '../apply/cluster-reader.js';
import { checkNotManaged } from '../apply/gitops.js';
import type { Gating } from '../engine/gates/scheduler.js';
import type { Session } from '../engine/session.js';
import { command } from '../engine/suggestions.js';
import type { Workload } from '../kube/kinds.js';
import { isWorkload, keyOf, nameOf, titleOf } from '../kube/objects.js';
import { keepsVersionsApart, type Plan } from '../model/steps.js';
import { earlierRevision } from '../reconcilers/history.js';
import { Refusal } from '../refusal.js';
import { AppHistory } from '../store/app-history.js';
import { homeOf, type ReleaseRecord, recordOf } from '../store/record.js';
import { isGoingBack } from '../store/state.js';
import { checkHistory, withRevision } from './app-revision.js';
import type { ReleaseArgs } from './args.js';
import { describeChange, isEmpty, isSameChange } from './change.js';
import { type DesiredInput, type DesiredObject, isForWorkload, isPrerequisite } from './desired-object.js';
import { gatherDesiredState, invalidManifests } from './desired-state.js';
import { proposeGates } from './gating.js';
import { planPairChanges } from './paired-changes.js';
import { gatherDesiredPair, pairingOf } from './pairing.js';
import { checkPermissions } from './permissions.js';
import { fitPlan, planOf } from './plan.js';
import { type PlannedChange, planChanges } from './planned-changes.js';
import { droppedFrom } from './pruning.js';
import { checkRouting } from './routing.js';
import { chooseTargets } from './selection.js';
import { checkId, type ResolvedTarget } from './target.js';

const AT_ONCE = { concurrency: 8 };

/** A release that has been checked, and not begun. */
export interface Proposal {
  key: string;
  /** The namespace for its record. */
  home: string;
  plan: Plan;
  /** What to release, and the workloads that are already as wanted. */
  changes: PlannedChange[];
  unchanged: PlannedChange[];
  /** What must exist before the rest can be checked. Each is among the changes too. */
  prerequisites: DesiredObject[];
  gating?: Gating;
  warnings: { workload: string; text: string }[];
}

/** What to start, or nothing if the release under way is the one asked for. */
export async function consider(
  session: Session,
  args: ReleaseArgs,
  found: ResolvedTarget,
): Promise<Proposal | undefined> {
  const { record, workloads } = found;
  if (!record) return propose(session, args, found);
  const faults = args.change.manifests?.faults ?? [];
  if (faults.length > 0) throw invalidManifests(faults);
  const { state } = record;
  const isSame = state.strategy === args.strategy.name && (await isSameChange(args.change, workloads, record));
  // A release that has failed is undone and tried afresh: a new process would not know what it had seen.
  if (isSame && !isGoingBack(state) && state.phase !== 'halted') {
    checkId(record, args.id);
    return undefined;
  }
  if (!isEmpty(args.change) && (args.replace || isSame)) return propose(session, args, found);
  throw underWay(session, record, 'End it first, or pass --replace with a change to abort it.');
}

/** A release that is under way is taken to be aborted first. */
export async function propose(session: Session, args: ReleaseArgs, found: ResolvedTarget): Promise<Proposal> {
  if (isEmpty(args.change))
    throw new Refusal(
      'NoChange',
      'No release is under way, so say what to release: --image [CONTAINER=]REF, -f FILE, -k DIR, --chart CHART, or --with deploy/NAME.',
    );
  const asked = planOf(args, session.gates.judgesPods(session.gates.givenAmong(args.options)));
  const key = randomBytes(5).toString('hex');
  const { app, manifests } = args.change;
  const history = app && (await AppHistory.read(session.client, { name: app.name, namespace: app.namespace }));
  if (history) checkHistory(history, app, app.chart !== undefined);
  const dropped = history && app.prunes ? droppedFrom(history, manifests?.located ?? []) : [];
  const reader = new ClusterReader(session.client, new Set(dropped.map(keyOf)));
  const chosen = await chooseTargets(session, args, found);
  const request = requestOf(session, args, { ...found, workloads: chosen.workloads }, asked);
  const pairing = app ? undefined : await pairingOf(reader, args, found, asked);
  const desiredState = await (pairing
    ? gatherDesiredPair(reader, request, pairing)
    : gatherDesiredState(reader, { ...request, history }));
  const { desiredObjects, notes } = desiredState;
  await checkReadersFree(session, found, desiredObjects);

  const isAmongOthers = desiredObjects.filter(isForWorkload).length > 1;
  const terms = {
    key,
    routers: args.routers,
    plan: asked,
    services: args.services,
    isAmongOthers,
    isReplacing: found.record !== undefined,
  };
  const changesOf = async (desired: DesiredObject): Promise<PlannedChange[]> => {
    const first = pairing && keyOf(desired.wanted) === keyOf(pairing.second) ? pairing.first : undefined;
    const changes = await (first
      ? planPairChanges(reader, first, desired, terms)
      : planChanges(reader, desired, terms));
    if (!args.allowGitops && changes.some(({ state }) => state === 'changed'))
      for (const live of [first, desired.live]) if (live) checkNotManaged(live);
    return changes;
  };
  const all = (await pMap(desiredObjects, changesOf, AT_ONCE)).flat();
  const own = toRelease(all);
  checkRouting(asked, own, all);
  const changes = history ? await withRevision(reader, args, { history, key }, desiredState, own) : own;
  // Waiting for pods that are on their way already needs no approval.
  const isChange = changes.some(({ state }) => state === 'changed');
  const plan = fitPlan(asked, changes, all.length > own.length || history?.base !== undefined).filter(
    ({ kind }) => isChange || kind !== 'pause',
  );
  const addresses = changes.map(({ address }) => address);
  const home = app?.namespace ?? homeOf(addresses, session.namespace);
  const [warnings] = await Promise.all([
    pMap(
      [...new Set([...all, ...changes])],
      (planned) => warningsOf(planned, changes.includes(planned), plan),
      AT_ONCE,
    ),
    changes.length > 0 && checkPermissions(session, home, changes),
  ]);
  const gating = await proposeGates(session, args, home, changes);
  const unchanged = all.filter((planned) => !changes.includes(planned));
  return {
    key,
    home,
    plan,
    changes,
    unchanged,
    prerequisites: desiredObjects.filter(isPrerequisite),
    gating,
    warnings: [
      ...(args.change.input?.warnings ?? []),
      ...chosen.notes,
      ...notes,
      ...warnings.flat(),
      ...(gating?.warnings ?? []),
    ],
  };
}

function requestOf(
  session: Session,
  args: ReleaseArgs,
  { target, named, workloads }: ResolvedTarget,
  plan: Plan,
): DesiredInput {
  const { change, message, allowGitops, strategy } = args;
  const { images, undo, restart = false, manifests, app, waits } = change;
  const { located = [], faults = [] } = manifests ?? {};
  // A workload that is named and does not exist is one that the manifests create.
  const awaited = located
    .map(({ object }) => object)
    .filter(isWorkload)
    .filter((each) => nameOf(each) === target.name && each.kind === (target.kind ?? each.kind));
  return {
    ...{ located, faults, images, restart, message, allowGitops, app, waits },
    targets: manifests ? (named.length > 0 ? named : awaited) : workloads,
    known: workloads,
    earlier: undo && !app ? (workload) => earlierRevision(session.client, workload, undo.revision) : undefined,
    keepsVersionsApart: keepsVersionsApart(plan),
    defaultCause: (asked) => describeChange(change, strategy.name, asked),
  };
}

/** A workload that is as wanted, with pods that are not ready, is waited for only if the release is about it. */
function toRelease(changes: PlannedChange[]): PlannedChange[] {
  const changesOthers = changes.some(({ state, isRerun }) => state === 'changed' && !isRerun);
  return changes.filter(
    ({ state, entry, isRerun }) =>
      (state === 'changed' && (changesOthers || !isRerun)) ||
      (state === 'unsettled' && (!changesOthers || Object.keys(entry.images).length > 0)),
  );
}

async function warningsOf(planned: PlannedChange, isReleased: boolean, plan: Plan): Promise<Proposal['warnings']> {
  const { state, fallback, address } = planned;
  const texts = isReleased
    ? [
        ...(fallback && state === 'changed' ? [`${fallback}, so it gets a rolling update`] : []),
        ...(await planned.warnings(plan)),
      ]
    : state === 'unsettled'
      ? [`it is unchanged and left alone, but ${planned.live ? 'not all of its pods are' : 'it is not'} ready`]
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

export function underWay(session: Session, record: ReleaseRecord, remedy: string): Refusal {
  const { id, strategy, phase } = record.state;
  const images = [...new Set(record.state.members.flatMap((entry) => Object.values(entry.images)))]
    .slice(0, 3)
    .join(', ');
  const next = (phase === 'pruning' ? ['resume'] : [...(phase === 'paused' ? ['promote'] : []), 'abort']).map((verb) =>
    command(verb, record, session),
  );
  return new Refusal(
    'ReleaseUnderWay',
    `Release ${id} (${strategy}${images && ` of ${images}`}) is under way. ${phase === 'pruning' ? 'It has yet to finish pruning.' : remedy}`,
    next,
  );
}
