import type { ClusterReader } from '../apply/cluster-reader.js';
import {
  isOfPlainManifests,
  MOST_RELEASE_BYTES,
  pendingRecord,
  type StoredObjects,
  secretFor,
} from '../apply/helm-release.js';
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
import type { AppHistory } from '../store/app-history.js';
import type { ReleaseArgs } from './args.js';
import { describeChange } from './change.js';
import type { DesiredState } from './desired-state.js';
import { imagesAmong } from './images.js';
import type { PlannedChange } from './planned-changes.js';
import { planPruning } from './pruning.js';

const NEEDS = needsOf({ Secret: ['list', 'watch', 'patch'], ConfigMap: ['patch'] });

/** Refuses a history that another release must not be added to. */
export function checkHistory({ app, revisions, base }: AppHistory): void {
  const helm = (verb: string): string => `helm ${verb} ${app.name} -n ${app.namespace}`;
  const newest = revisions.at(-1);
  if (newest && /^pending|^uninstalling/.test(newest.status)) {
    const message = `Helm is at work on "${app.name}", or was killed: revision ${newest.number} is ${newest.status}. Wait for it, or end it with \`${helm('rollback')}\`.`;
    throw new Refusal('HelmPending', message, [helm('history')]);
  }
  if (base && !isOfPlainManifests(base.record)) {
    const message = `"${app.name}" is a Helm release of the chart ${base.record.chart.metadata.name}. Plain manifests would make Helm forget its chart and values, so use \`helm upgrade\`, or leave out --app.`;
    throw new Refusal('AppHasChart', message);
  }
}

/** The release with what an app adds to it: its next revision, and the pruning. No changes if all is as recorded. */
export async function withRevision(
  reader: ClusterReader,
  args: ReleaseArgs,
  history: AppHistory,
  state: DesiredState,
  changes: PlannedChange[],
): Promise<PlannedChange[]> {
  const { prunes, notPruned, spared } = await planPruning(reader, args, history, state);
  const objects = (state.sources ?? []).map(withoutServerFields).sort(inApplyOrder);
  const stored = writeObjects(objects, notPruned.sort(inApplyOrder));
  const { app, revisions, deployed, base } = history;
  // A hook's Job may have been cleaned up since it ran.
  const others = changes.filter(({ address }) => !isHook(address));
  const textsOf = ({ manifest, hooks }: StoredObjects): string =>
    manifest + hooks.map((hook) => hook.manifest).join('');
  const isRecorded =
    deployed && deployed === revisions.at(-1) && textsOf(deployed.record) === textsOf(stored) && prunes.length === 0;
  if (isRecorded && others.every((change) => change.state !== 'changed')) return others;

  const spec: RevisionSpec = {
    ...{ name: app.name, namespace: app.namespace, ...stored, spared },
    version: (revisions.at(-1)?.number ?? 0) + 1,
    cause: args.message ?? causeOf(args),
    firstDeployed: base?.record.info.first_deployed,
    images: imagesAmong(objects),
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
  return [revision, ...changes, ...prunes];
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
  const { data } = secretFor(pendingRecord(spec, { id: '', startedAt: new Date().toISOString() }));
  const bytes = Buffer.byteLength(data?.release ?? '', 'base64');
  if (bytes <= MOST_RELEASE_BYTES) return;
  const sizes = `it comes to ${Math.ceil(bytes / 1024)} KiB compressed, and a Secret holds ${MOST_RELEASE_BYTES / 1024}`;
  throw new Refusal(
    'RevisionTooLarge',
    `The revision of app "${spec.name}" is too large to store: ${sizes}. Split the app in two, or release its largest objects without --app.`,
  );
}
