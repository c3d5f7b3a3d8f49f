import { type HelmRelease, helmEntriesOf, helmReleaseOf, markForHelm } from '../apply/helm.js';
import { groupBy } from '../group-by.js';
import type { AnyObject } from '../kube/kinds.js';
import { titleOf } from '../kube/objects.js';
import { type DesiredObject, type Findings, isForWorkload } from './desired-object.js';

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
    if (!home) continue;
    markForHelm(desired.wanted, home.release);
    // Only a server-side apply conflicts with other owners.
    const applier = helmEntriesOf(home.live).find(({ operation }) => operation === 'Apply');
    if (applier) desired.heir = { manager: applier.manager, operation: 'Apply' };
  }
  return installed.map(({ release, live }) => ({
    workload: titleOf(live),
    text: `Helm's record of the release "${release.name}" will be stale, and no hook runs; \`helm upgrade\` with the same values brings it up to date, and until then \`helm rollback\` and \`helm uninstall\` go by the old manifests`,
  }));
}

/** Among several releases, an object says by a label which is its own. */
function homeFor({ wanted }: DesiredObject, installed: Installed[]): Installed | undefined {
  const named = installed.filter(({ release }) => release.name === wanted.metadata.labels?.[INSTANCE]);
  const [only, ...more] = installed.length === 1 ? installed : named;
  return more.length === 0 ? only : undefined;
}
