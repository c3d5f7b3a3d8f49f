import pMap from 'p-map';
import type { ClusterReader } from '../apply/cluster-reader.js';
import { dryRunWrites } from '../apply/dry-run.js';
import { managerOf } from '../apply/gitops.js';
import { Discovery } from '../kube/discovery.js';
import type { AnyObject, Draft, Resource } from '../kube/kinds.js';
import { addressOf, groupOf, isDeleted, isWorkload, keyOf, titleOf } from '../kube/objects.js';
import type { App } from '../model/app.js';
import type { Spared } from '../model/reconciler.js';
import { type PruneSpec, whySpared } from '../reconcilers/app/prune.js';
import { Refusal } from '../refusal.js';
import type { AppHistory } from '../store/app-history.js';
import type { ReleaseArgs } from './args.js';
import { AT_ONCE } from './desired-object.js';
import type { DesiredState } from './desired-state.js';
import type { Located } from './locate.js';
import type { PlannedChange } from './planned-changes.js';
import { usersOf } from './still-used.js';

export interface Pruning {
  prunes: PlannedChange[];
  /** As the history has them. The next revision goes on listing these. */
  notPruned: Draft[];
  spared: Spared[];
}

interface Dropped {
  /** As the history has it. */
  object: Draft;
  resource: Resource;
  live: AnyObject;
}

export function droppedFrom(history: AppHistory, located: Located[]): Draft[] {
  const kept = new Set(located.map(({ object }) => keyOf(object)));
  return history.listed.filter((object) => !kept.has(keyOf(object)));
}

export async function planPruning(
  reader: ClusterReader,
  { change, allowGitops }: ReleaseArgs,
  history: AppHistory,
  { desiredObjects, sources = [] }: DesiredState,
): Promise<Pruning> {
  const { app } = history;
  // A kind that has moved to another API group is still the same object.
  const staying = new Set(desiredObjects.map(({ live }) => live?.metadata.uid));
  const found = await findDropped(reader, droppedFrom(history, change.manifests?.located ?? []));
  const dropped = found.filter(({ live }) => !staying.has(live.metadata.uid));
  const whyLeft = ({ live }: Dropped): string | undefined => {
    const manager = allowGitops ? undefined : managerOf(live);
    return whySpared(live, app) ?? (manager && `${manager.controller} manages it`);
  };
  const ours = dropped.filter((each) => !whyLeft(each));
  const candidates = ours.map(({ live }) => live);
  // A chart's revision is Helm's own text, and cannot remember what is kept for now.
  const spareable = change.app?.chart ? [] : candidates;
  const users = change.app?.prunes ? await usersOf(reader, spareable, sources) : undefined;
  const whyKept = ({ live }: Dropped): string | undefined => {
    if (!users) return '--no-prune was given';
    return users.has(keyOf(live)) ? `${users.get(keyOf(live))} still uses it; a later release prunes it` : undefined;
  };
  const doomed = ours.filter((each) => !whyKept(each));
  if (doomed.length > 0 && !change.app?.mayPruneAll) checkSomeWorkloadStays(history, sources);
  const deletes = doomed.map(({ live: object, resource }) => ({
    purpose: `prune ${titleOf(object)}`,
    write: { verb: 'delete', object, resource } as const,
  }));
  await dryRunWrites(
    reader.client,
    deletes,
    `${change.app?.chart ? 'Give' : 'Pass --no-prune, or give'} it the annotation helm.sh/resource-policy: keep.`,
  );
  // What an earlier release has said is not said again.
  const told = new Set(users && history.base?.objects.notPruned.map(({ object }) => keyOf(object as Draft)));
  return {
    prunes: doomed.map((each) => planPrune(each, app)),
    notPruned: ours.filter(whyKept).map(({ object }) => object),
    spared: dropped.flatMap((each) => {
      const why = whyLeft(each) ?? (told.has(keyOf(each.object)) ? undefined : whyKept(each));
      return why ? { title: titleOf(each.live), why } : [];
    }),
  };
}

/** Those that exist. One whose API version is no longer served is looked for in the others of its group. */
async function findDropped({ client }: ClusterReader, objects: Draft[]): Promise<Dropped[]> {
  const discovery = new Discovery(client);
  const find = async (object: Draft): Promise<Dropped[]> => {
    const { apiVersion = '', kind } = object;
    const at = async (version = ''): Promise<Resource | undefined> => (await discovery.kindsOf(version)).get(kind);
    const isSibling = (version: string): boolean => groupOf(version) === groupOf(apiVersion);
    const resource =
      (await at(apiVersion)) ?? (await at((await discovery.versionsOf(kind, groupOf(apiVersion))).find(isSibling)));
    const live = resource && (await client.at(resource).get(object));
    return resource && live && !isDeleted(live) ? [{ object, resource, live }] : [];
  };
  return (await pMap(objects, find, AT_ONCE)).flat();
}

/** The wrong folder, or a build that printed half of its output, must not cost the whole application. */
function checkSomeWorkloadStays({ app, listed }: AppHistory, manifests: Draft[]): void {
  const workloads = listed.some(isWorkload)
    ? listed.filter(isWorkload)
    : listed.filter(({ kind }) => kind === 'CronJob');
  const kept = new Set(manifests.map(keyOf));
  if (workloads.length === 0 || workloads.some((each) => kept.has(keyOf(each)))) return;
  const problem = `These manifests have none of the workloads of app "${app.name}": ${workloads.map(titleOf).join(', ')}.`;
  throw new Refusal('WouldPruneAll', `${problem} To delete all that they have dropped, pass --allow-prune-all.`);
}

function planPrune({ resource, live }: Dropped, app: App): PlannedChange {
  const { apiVersion } = resource;
  const { name, namespace, uid } = live.metadata;
  const address = { ...addressOf(live.kind, namespace, name), apiVersion };
  const spec: PruneSpec = { app, resource, address, uid };
  return {
    ...{ spec, address, state: 'changed', templates: [], warnings: async () => [] },
    entry: { apiVersion, kind: live.kind, name, namespace, role: 'object', action: 'delete', images: {}, memory: {} },
    diff: [`--- ${titleOf(address)} (pruned after the commit)`],
    needs: [{ resource, verbs: ['get', 'delete'] }],
  };
}
