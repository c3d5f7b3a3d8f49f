import type { ClusterReader } from '../apply/cluster-reader.js';
import { MOST_RELEASE_BYTES, pendingSecret, type StoredObjects } from '../apply/helm-release.js';
import { withoutServerFields } from '../apply/last-applied.js';
import { waveOf } from '../apply/order.js';
import { writeObjects } from '../apply/revision-manifest.js';
import type { Draft } from '../kube/kinds.js';
import { isWorkload, keyOf } from '../kube/objects.js';
import { needsOf } from '../kube/permissions.js';
import { isHook } from '../manifests/hooks.js';
import { addressOfApp } from '../model/app.js';
import { WAVES } from '../model/reconciler.js';
import type { RevisionSpec } from '../reconcilers/app/revision.js';
import { Refusal } from '../refusal.js';
import type { AppHistory, Revision } from '../store/app-history.js';
import type { ReleaseArgs } from './args.js';
import { type AppChange, describeChange } from './change.js';
import { planHooks } from './chart-hooks.js';
import { chartSpecOf, descriptionOf, isDeployedAs } from './chart-revision.js';
import { isPrerequisite } from './desired-object.js';
import type { DesiredState } from './desired-state.js';
import { imagesAmong } from './images.js';
import type { PlannedChange } from './planned-changes.js';
import { planPruning } from './pruning.js';

const NEEDS = needsOf({ Secret: ['list', 'watch', 'patch'], ConfigMap: ['patch'] });

/** Refuses a history that this release must not be added to. */
export function checkHistory(
  { app, revisions, base }: AppHistory,
  { options, from }: AppChange,
  isOfChart: boolean,
): void {
  const newest = revisions.at(-1);
  if (newest && /^pending|^uninstalling/.test(newest.status) && !(options.takeOver && isStuck(newest))) {
    const since = newest.record.info.last_deployed?.replace(/\.\d+/, '');
    const remedy = isStuck(newest)
      ? 'If no Helm is running any more, pass --take-over, which marks that revision as failed.'
      : `Wait for it, or finish with \`helm uninstall ${app.name} -n ${app.namespace}\`.`;
    const message = `Helm is at work on "${app.name}", or has left it stuck: revision ${newest.number} of ${since} is ${newest.status}. ${remedy}`;
    throw new Refusal('HelmPending', message, [`helm history ${app.name} -n ${app.namespace}`]);
  }
  if (base?.isOfChart && !isOfChart && !from)
    throw appHasChart(base, 'Plain manifests would make Helm forget its chart and values');
}

function isStuck({ status }: Revision): boolean {
  return status.startsWith('pending');
}

export function appHasChart({ record }: Revision, problem: string): Refusal {
  const message = `"${record.name}" is a Helm release of the chart ${record.chart.metadata.name}. ${problem}, so pass --chart, or leave out --app.`;
  return new Refusal('AppHasChart', message);
}

/** The release with what an app adds to it: its next revision, its hooks and the pruning. No changes if all is as recorded. */
export async function withRevision(
  reader: ClusterReader,
  args: ReleaseArgs,
  { history, key }: { history: AppHistory; key: string },
  state: DesiredState,
  changes: PlannedChange[],
): Promise<PlannedChange[]> {
  const { client } = reader;
  const change = args.change.app as AppChange;
  const { chart, options } = change;
  if (!chart && (options.checkHelmTest || !options.hooks))
    throw new Refusal('InvalidOption', '--check-helm-test and --no-hooks are for the release of a chart.');
  const { prunes, notPruned, spared } = await planPruning(reader, args, history, state);
  const objects = (state.sources ?? []).map(withoutServerFields).sort(inApplyOrder);
  const stored = chart?.record ?? writeObjects(objects, notPruned.sort(inApplyOrder));
  const { app, revisions, deployed, base } = history;
  // A hook's Job may have been cleaned up since it ran.
  const others = changes.filter(({ address }) => !isHook(address));
  const textsOf = ({ manifest, hooks }: StoredObjects): string =>
    manifest + hooks.map((hook) => hook.manifest).join('');
  const isRecorded =
    deployed &&
    deployed === revisions.at(-1) &&
    prunes.length === 0 &&
    (chart ? isDeployedAs(chart, deployed.record) : textsOf(deployed.record) === textsOf(stored));
  if (isRecorded && others.every((each) => each.state !== 'changed')) return others;

  const isProvisional = state.desiredObjects.some(isPrerequisite);
  const [hooks = [], chartSpec] = await Promise.all([
    chart &&
      planHooks({ client, app: change, chart, history, key, isProvisional, objects: new Set(objects.map(keyOf)) }),
    chart && chartSpecOf(client, change, chart, history, state.desiredObjects),
  ]);
  const spec: RevisionSpec = {
    ...{ name: app.name, namespace: app.namespace, manifest: stored.manifest, hooks: stored.hooks, spared },
    // If another has been made since the chart was rendered, the release fails before its first change.
    version: (chart?.after ?? history.newest) + 1,
    cause: args.message ?? causeOf(args),
    description: args.message ?? (chart && descriptionOf(chart, change)),
    firstDeployed: base?.record.info.first_deployed,
    images: imagesAmong(objects),
    chart: chartSpec,
    historyMax: options.historyMax,
    takesOver: revisions.slice(-1).find(isStuck)?.number,
  };
  checkSize(spec);
  const address = addressOfApp(app);
  const revision: PlannedChange = {
    ...{ spec, address, state: 'changed', diff: [], needs: NEEDS, templates: [], warnings: async () => [] },
    entry: {
      ...app,
      apiVersion: address.apiVersion,
      kind: address.kind,
      role: 'object',
      action: 'record',
      images: {},
      memory: {},
    },
  };
  return [revision, ...changes, ...hooks, ...prunes];
}

function causeOf({ change, strategy }: ReleaseArgs): string {
  const images = change.images.map(({ container, image }) => ` --image ${container ? `${container}=` : ''}${image}`);
  return describeChange(change, strategy.name, {}) + images.join('');
}

/** Helm applies a manifest from its first object to its last. */
function inApplyOrder(a: Draft, b: Draft): number {
  const wave = (object: Draft): number => (isWorkload(object) ? WAVES.workloads : waveOf(object, false));
  return wave(a) - wave(b) || (keyOf(a) < keyOf(b) ? -1 : 1);
}

function checkSize(spec: RevisionSpec): void {
  const { data } = pendingSecret(spec, { id: '', startedAt: new Date().toISOString() });
  const bytes = Buffer.byteLength(data?.release ?? '', 'base64');
  if (bytes <= MOST_RELEASE_BYTES) return;
  const sizes = `it comes to ${Math.ceil(bytes / 1024)} KiB compressed, and a Secret holds ${MOST_RELEASE_BYTES / 1024}`;
  throw new Refusal(
    'RevisionTooLarge',
    `The revision of app "${spec.name}" is too large to store: ${sizes}. Split the app in two, or release its largest objects without --app.`,
  );
}
