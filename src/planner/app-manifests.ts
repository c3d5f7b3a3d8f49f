import { readChartObjects } from '../apply/revision-manifest.js';
import type { Session } from '../engine/session.js';
import type { Draft } from '../kube/kinds.js';
import { isKind, keyOf, titleOf } from '../kube/objects.js';
import { parseQuantity } from '../kube/quantity.js';
import type { Chart } from '../manifests/charts/chart.js';
import { isHook } from '../manifests/hooks.js';
import { type Manifest, valueAt } from '../manifests/manifest.js';
import { addressOfApp } from '../model/app.js';
import { Refusal } from '../refusal.js';
import { AppHistory, type Revision } from '../store/app-history.js';
import { homeOf } from '../store/record.js';
import { appHasChart, checkHistory } from './app-revision.js';
import type { ReleaseArgs } from './args.js';
import type { AppChange, Change, ChartRevision } from './change.js';
import { renderChart, secretsOf } from './chart.js';
import { type Input, type Located, locate } from './locate.js';

type Manifests = NonNullable<Change['manifests']>;

/** Finds the manifests' places in the cluster. An app that is given none has those of one of its revisions. */
export async function withManifests(session: Session, args: ReleaseArgs): Promise<ReleaseArgs> {
  const { change, target } = args;
  const { input, chart } = change;
  const named = change.app && { ...change.app, namespace: session.namespace };
  const isFromHistory = named && !input && (change.undo !== undefined || change.images.length > 0);
  // Without a change, the command is about the release under way.
  if (!input && !chart && !isFromHistory) return { ...args, change: { ...change, app: undefined } };
  for (const text of input?.notes ?? []) session.emit({ type: 'notice', level: 'info', text });
  const { app, manifests } = input
    ? await fromInput(session, input, named)
    : chart
      ? await fromChart(session, named as AppChange, chart)
      : await fromHistory(session, named as AppChange, change);
  const objects = [...manifests.located.map(({ object }) => object), ...(app ? [addressOfApp(app)] : [])];
  return { ...args, target: { ...target, app: undefined, objects }, change: { ...change, manifests, app } };
}

/**
 * Without `-n`, an app lives where its workloads do. If it lived in the context's namespace, the overlays for staging
 * and for production would share one history, and each would prune the other.
 */
async function fromInput(
  { client, namespace, isNamespaceGiven }: Session,
  input: Input,
  app: AppChange | undefined,
): Promise<{ app?: AppChange; manifests: Manifests }> {
  const isSpread = input.manifests.some(({ object }) => (object.metadata.namespace || namespace) !== namespace);
  const known = app && isNamespaceGiven && isSpread ? (await AppHistory.read(client, app)).listed : [];
  const allowed = new Set(known.map(({ metadata }) => metadata.namespace));
  const manifests = await locate(client, input, { name: namespace, isAskedFor: isNamespaceGiven, allowed });
  // The order of the files must not decide.
  const objects = manifests.located
    .map(({ object }) => object)
    .sort((a, b) => (a.metadata.namespace < b.metadata.namespace ? -1 : 1));
  return { manifests, app: app && { ...app, namespace: isNamespaceGiven ? namespace : homeOf(objects, namespace) } };
}

/** As with Helm, the release lives in the command's namespace, and its objects may name others. */
async function fromChart(
  session: Session,
  app: AppChange,
  chart: Chart,
): Promise<{ app: AppChange; manifests: Manifests }> {
  const history = await AppHistory.read(session.client, app);
  checkHistory(history, app, true);
  const revision = app.chart?.after === history.newest ? app.chart : await renderChart(session, chart, history);
  session.redactor.learn(secretsOf([revision.record, history.base?.record]));
  const { prerequisites, record, warnings } = revision;
  if (revision !== app.chart)
    for (const text of warnings) session.emit({ type: 'notice', level: 'warning', workload: 'helm', text });
  const own = readChartObjects(record.manifest);
  const isOwn = ({ object }: Manifest): boolean =>
    own.some((each) => keyOf(each.object as Draft) === keyOf(object as Draft));
  const input = { manifests: [...prerequisites.filter((each) => !isOwn(each)), ...own], notes: [], faults: [] };
  const manifests = await locate(session.client, input, { name: app.namespace, isAskedFor: false });
  for (const each of manifests.located) each.isOnlyCreated = prerequisites.includes(each.manifest);
  return { app: { ...app, chart: revision }, manifests };
}

async function fromHistory(
  session: Session,
  app: AppChange,
  { undo }: Change,
): Promise<{ app: AppChange; manifests: Manifests }> {
  const history = await AppHistory.read(session.client, app);
  const base = await history.requireBase();
  const revision = undo ? earlierRevision(history, base, undo.revision) : base;
  if (revision.isOfChart && !undo)
    throw appHasChart(revision, 'With --image alone, its values would no longer say what runs');
  if (revision.isOfChart && !app.prunes)
    throw new Refusal('InvalidOption', "--no-prune does not go with a chart's revision.");
  const chart: ChartRevision | undefined = revision.isOfChart
    ? {
        record: revision.record,
        occasion: 'rollback',
        after: history.newest,
        prerequisites: [],
        mayTakeOwnership: false,
        warnings: [],
      }
    : undefined;
  if (chart) session.redactor.learn(secretsOf([chart.record, base.record]));
  const input = { manifests: revision.objects.manifests, notes: [], faults: [] };
  const manifests = await locate(session.client, input, { name: app.namespace, isAskedFor: false });
  for (const each of manifests.located)
    each.hasRun = isKind(each.object, 'Job') && (undo !== undefined || !isHook(each.object));
  if (undo) await keepClaimSizes(session, manifests.located);
  return { app: { ...app, from: revision.number, chart }, manifests };
}

function earlierRevision(history: AppHistory, base: Revision, number: number | undefined): Revision {
  if (number !== undefined) return history.numbered(number);
  // What Helm has left half-way is undone by releasing the last whole revision again.
  if (base !== history.revisions.at(-1)) return base;
  const earlier = history.revisions.findLast((each) => each.number < base.number && each.status === 'superseded');
  if (earlier) return earlier;
  const remedy = 'Its history begins with its first release. `rollout undo WORKLOAD` takes one workload further back.';
  throw new Refusal('RevisionNotFound', `App "${history.app.name}" has no earlier revision. ${remedy}`);
}

/** A volume cannot shrink, and that must not stand in the way of going back. */
async function keepClaimSizes({ client, emit }: Session, located: Located[]): Promise<void> {
  const requestsOf = (claim: unknown): { storage?: string } => valueAt(claim, ['spec', 'resources', 'requests']) ?? {};
  for (const { object } of located.filter(({ object }) => isKind(object, 'PersistentVolumeClaim'))) {
    const { storage } = requestsOf(await client.get(object));
    if (parseQuantity(storage) <= parseQuantity(String(requestsOf(object).storage))) continue;
    requestsOf(object).storage = storage;
    emit({
      type: 'notice',
      level: 'info',
      workload: titleOf(object),
      text: `it cannot shrink, so it keeps its ${storage}`,
    });
  }
}
