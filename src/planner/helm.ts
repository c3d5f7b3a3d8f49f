import { checkNotManaged } from '../apply/gitops.js';
import {
  belongsTo,
  type HelmRelease,
  helmEntriesOf,
  helmReleaseOf,
  isKept,
  isManagedByHelm,
  KEEP,
  markForApp,
  markForHelm,
} from '../apply/helm.js';
import { isNeverDeleted, typeOf } from '../apply/order.js';
import { groupBy } from '../group-by.js';
import type { Client } from '../kube/client.js';
import type { AnyObject } from '../kube/kinds.js';
import { annotate, nameOf, titleOf } from '../kube/objects.js';
import { missingPermissions } from '../kube/permissions.js';
import type { App } from '../model/app.js';
import { WAVES } from '../model/reconciler.js';
import { Refusal } from '../refusal.js';
import type { ChartRevision } from './change.js';
import { type DesiredObject, type Findings, isForWorkload, isPrerequisite } from './desired-object.js';

const INSTANCE = 'app.kubernetes.io/instance';

interface Installed {
  release: HelmRelease;
  /** One of its objects. */
  live: AnyObject;
}

/**
 * Manifests of objects that Helm installed are taken for its chart's. New objects among them get Helm's marks and
 * field manager, or the next `helm upgrade` would refuse them. Returns a warning for each Helm release.
 */
export function joinHelmReleases(desiredObjects: DesiredObject[]): Findings['notes'] {
  const workloadsFirst = desiredObjects.toSorted((a, b) => Number(isForWorkload(b)) - Number(isForWorkload(a)));
  const found = workloadsFirst.flatMap(({ live }): Installed[] => {
    const release = live && helmReleaseOf(live);
    return release ? [{ release, live }] : [];
  });
  const installed = groupBy(found, ({ release }) => `${release.namespace}/${release.name}`).map(([first]) => first);
  for (const desired of desiredObjects.filter(({ live, wanted }) => !live && !helmReleaseOf(wanted))) {
    const home = homeFor(desired, installed);
    if (!home || !isManagedByHelm(home.live)) continue;
    markForHelm(desired.wanted, home.release);
    // Only a server-side apply conflicts with other owners.
    const applier = helmEntriesOf(home.live).find(({ operation }) => operation === 'Apply');
    if (applier) desired.heir = { manager: applier.manager, operation: 'Apply' };
  }
  return installed.map(({ release, live }) => ({
    workload: titleOf(live),
    text: !isManagedByHelm(live)
      ? `it belongs to the app "${release.name}", whose history will not have this release; pass --app ${release.name} to add it`
      : `Helm's record of the release "${release.name}" will be stale, and no hook runs; \`helm upgrade\` with the same values brings it up to date, and until then \`helm rollback\` and \`helm uninstall\` go by the old manifests; --app ${release.name} --chart CHART releases the chart itself`,
  }));
}

/** For workloads that get a new image without their manifests. */
export function warnOfNextUpgrade(desiredObjects: DesiredObject[]): Findings['notes'] {
  return desiredObjects.flatMap(({ live, images }) => {
    const release = live && isManagedByHelm(live) && Object.keys(images).length > 0 && helmReleaseOf(live);
    if (!release) return [];
    const flags = `--app ${release.name} -n ${release.namespace} --chart CHART --reuse-values --set image.tag=TAG`;
    const text = `it belongs to the Helm release "${release.name}", whose next upgrade will undo this; to release through the chart, use its own value for the image, as in: rollout STRATEGY ${flags}`;
    return [{ workload: titleOf(live), text }];
  });
}

/** Among several releases, an object says by a label which is its own. */
function homeFor({ wanted }: DesiredObject, installed: Installed[]): Installed | undefined {
  const named = installed.filter(({ release }) => release.name === wanted.metadata.labels?.[INSTANCE]);
  const [only, ...more] = installed.length === 1 ? installed : named;
  return more.length === 0 ? only : undefined;
}

/** Marks the objects as the app's. It refuses those of another app or Helm release, and adopts those of nobody. */
export async function adoptInto(app: App, client: Client, desiredObjects: DesiredObject[]): Promise<void> {
  const taken = desiredObjects.flatMap(({ live }) => {
    const owner = live && !belongsTo(live, app) && helmReleaseOf(live);
    return owner ? `${titleOf(live)} belongs to "${owner.name}" in namespace "${owner.namespace}"` : [];
  });
  if (taken.length > 0) {
    const elsewhere = desiredObjects
      .map(({ live }) => live && helmReleaseOf(live))
      .find((owner) => owner?.name === app.name && owner.namespace !== app.namespace);
    const remedy = elsewhere
      ? `If that is this app, pass -n ${elsewhere.namespace}.`
      : 'To move an object, remove its annotation meta.helm.sh/release-name, and release the other app without it.';
    const problem = `App "${app.name}" in namespace "${app.namespace}" cannot have objects of another app or Helm release:`;
    throw new Refusal('OwnedByOtherApp', [problem, ...taken, remedy].join('\n'));
  }
  for (const { resource, live, wanted, asNew = wanted } of desiredObjects) {
    // Apps share a namespace, and the stock `edit` role may not write to it.
    const isNamespace = typeOf(wanted) === '/Namespace';
    const lacks =
      isNamespace && live ? await missingPermissions(client, live.metadata.name, [{ resource, verbs: ['patch'] }]) : [];
    for (const draft of lacks.length > 0 && !(live && isKept(live)) ? [] : [wanted, asNew]) {
      if (!isNamespace) markForApp(draft, app);
      // `helm rollback` goes by the live object.
      if (isNeverDeleted(draft)) annotate(draft, KEEP);
    }
  }
}

/** Gives the objects Helm's marks. As with Helm, one that exists must be the release's own. */
export function adoptIntoChart(app: App, chart: ChartRevision, all: DesiredObject[], allowGitops: boolean): void {
  const desiredObjects = all.filter(({ isOfChart }) => isOfChart);
  for (const { wanted, asNew = wanted } of desiredObjects) for (const draft of [wanted, asNew]) markForHelm(draft, app);
  // An object that is a hook too, such as a migration's account, is created in that hook's place.
  const early = chart.record.hooks.filter(({ events }) => events?.includes(`pre-${chart.occasion}`));
  for (const desired of desiredObjects.filter((each) => !each.live && !isForWorkload(each) && !isPrerequisite(each)))
    if (early.some(({ kind, name }) => kind === desired.wanted.kind && name === nameOf(desired.wanted)))
      desired.wave = WAVES.forHooks;
  const found = desiredObjects.flatMap(({ live }) => live ?? []);
  // Flux would upgrade over our revision, even one that changes no object of its own.
  if (!allowGitops) found.forEach(checkNotManaged);
  const foreign = desiredObjects.filter(
    ({ live, previous }) => live && !belongsTo(live, app) && (!previous || helmReleaseOf(live)),
  );
  if (foreign.length === 0 || chart.mayTakeOwnership) return;
  const titles = foreign.map(({ wanted }) => titleOf(wanted)).join(', ');
  const message = `These objects exist, and are not of the Helm release "${app.name}" in namespace "${app.namespace}": ${titles}. To adopt them, pass --take-ownership.`;
  throw new Refusal('OwnedByOtherApp', message);
}
