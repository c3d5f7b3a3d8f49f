import pMap from 'p-map';
import {
  annotate,
  isKind,
  isWorkload,
  nameOf,
  type PodTemplate,
  placeOf,
  titleOf,
  type Workload,
} from '../kube/objects.js';
import type { ImageChange } from '../manifests/image.js';
import { isMap, valueAt } from '../manifests/manifest.js';
import { typeOf } from '../objects/order.js';
import { Refusal } from '../refusal.js';
import { referencesOf } from '../workloads/references.js';
import type { Surroundings } from '../workloads/surroundings.js';
import { CHANGE_CAUSE, fingerprint } from '../workloads/template.js';
import { Configuration, notRestored, RESTARTED_AT, reasonToSpare, withOriginals } from './configuration.js';
import { isCopy } from './copies.js';
import { CRD, type Located } from './locate.js';
import { namedWishes } from './named.js';
import { checkServicesStay } from './service-changes.js';
import { checkWayBack } from './way-back.js';
import { AT_ONCE, check, editsOf, isForWorkload, type Wish, type WorkloadWish, waveFor, wishFor } from './wish.js';

/** What the user asks of the cluster. */
export interface Request {
  located: Located[];
  /** Those that were found in the manifests so far. */
  faults: string[];
  /** The workloads that were named. Images go to these, or else to the manifests. */
  targets: Workload[];
  /** Workloads that have just been read, and need no reading again. */
  known: Workload[];
  images: ImageChange[];
  /** An earlier template to return to. */
  earlier?(workload: Workload): Promise<{ template: PodTemplate; cause: string | null }>;
  restart: boolean;
  keepsVersionsApart: boolean;
  allowGitops: boolean;
  message?: string;
  defaultCause(images: Record<string, string>): string;
}

export interface Findings {
  faults: string[];
  notes: { workload: string; text: string }[];
}

export interface Wishes extends Pick<Findings, 'notes'> {
  /** In the order in which they are written. */
  wishes: Wish[];
}

/** Works out what every object is to become, and has the server check it. It writes nothing. */
export async function gatherWishes(around: Surroundings, request: Request): Promise<Wishes> {
  const { faults, notes }: Findings = { faults: [...request.faults], notes: [] };
  const checkAll = async (wishes: Wish[]): Promise<void> => {
    faults.push(...(await pMap(wishes, (wish) => check(around.client, wish), AT_ONCE)).flat());
  };
  const named = await namedWishes(around, request, { faults, notes });
  const plain = named.filter((wish) => !isForWorkload(wish));
  const awaited = await checkInOrder(plain, named, request.located, checkAll);
  for (const { wanted } of awaited)
    notes.push({
      workload: titleOf(wanted),
      text: 'the objects that need it are fully checked only once it is written',
    });

  const configuration = new Configuration(plain);
  const workloads = named.filter(isForWorkload);
  for (const reader of await configuration.readers(around)) {
    if (workloads.some(({ wanted }) => placeOf(wanted) === placeOf(reader))) continue;
    const reason = reasonToSpare(reader, request.allowGitops);
    const read = configuration
      .changedFor(reader.spec.template, reader.metadata.namespace)
      .map(({ wanted }) => titleOf(wanted))
      .join(' and ');
    notes.push({
      workload: titleOf(reader),
      text: reason
        ? `it reads ${read}, and is not rolled, since ${reason}`
        : `it is not in the manifests, and is rolled because it reads ${read}`,
    });
    if (!reason) workloads.push(wishFor(reader));
    else if (request.keepsVersionsApart) configuration.holdBackFor(reader);
  }
  await pMap(workloads, (wish) => shapeTemplate(wish, request, configuration), AT_ONCE);
  if (request.earlier) notes.push(...workloads.flatMap(notesOnUndo));
  const copies = await configuration.copies(around);
  await checkAll(workloads);
  if (faults.length === 0 && request.keepsVersionsApart) faults.push(...checkServicesStay(plain, workloads));
  if (faults.length > 0) throw invalidManifests(faults);

  const outdated = await configuration.outdatedAmong(
    around,
    workloads.flatMap(({ live }) => live ?? []),
  );
  for (const wish of workloads)
    settleTemplate(
      wish,
      request,
      configuration,
      outdated.some((each) => each === wish.live),
    );
  for (const { stored } of [...plain, ...workloads])
    if (isKind(stored, 'Service') || isWorkload(stored)) around.expect(stored);
  const wishes = [...plain, ...copies, ...workloads];
  await checkWayBack(around.client, wishes);
  return { wishes: wishes.sort((a, b) => waveFor(a) - waveFor(b)), notes };
}

export function invalidManifests(faults: string[]): Refusal {
  const heading = faults.length > 1 ? [`The manifests have ${faults.length} faults:`] : [];
  const placeIn = (fault: string): string => fault.split(': ')[0] ?? '';
  const byLine = faults.toSorted((a, b) => placeIn(a).localeCompare(placeIn(b), 'en', { numeric: true }));
  return new Refusal('InvalidManifest', [...heading, ...byLine].join('\n'));
}

/**
 * What needs a namespace, a schema or a role that the release has yet to write cannot be fully tried before it.
 * Returns the namespaces and definitions that something waits for.
 */
async function checkInOrder(
  plain: Wish[],
  all: Wish[],
  located: Located[],
  checkAll: (wishes: Wish[]) => Promise<void>,
): Promise<Wish[]> {
  const definitions = plain.filter(({ wanted }) => typeOf(wanted) === CRD);
  await checkAll(definitions);
  const toCreate = (kind: unknown, name: unknown): Wish | undefined =>
    plain.find(({ live, wanted }) => !live && wanted.kind === kind && nameOf(wanted) === name);
  const pending = definitions.filter((wish) => !wish.live || editsOf(wish).some(({ path }) => path[0] === 'spec'));
  const definedBy = new Map(located.map(({ manifest, definedBy }) => [manifest, definedBy]));
  const awaited = all.flatMap((wish) => {
    const role = /Binding$/.test(wish.wanted.kind) ? valueAt(wish.wanted, ['roleRef']) : undefined;
    const namespace = toCreate('Namespace', wish.wanted.metadata.namespace);
    const definition = pending.find(({ wanted }) => wish.manifest && nameOf(wanted) === definedBy.get(wish.manifest));
    wish.isDeferred = definition !== undefined;
    wish.awaitsOther = Boolean(namespace ?? (isMap(role) && toCreate(role.kind, role.name)));
    return [namespace ?? [], definition ?? []].flat();
  });
  await checkAll(plain.filter((wish) => !definitions.includes(wish)));
  return [...new Set(awaited)];
}

async function shapeTemplate(wish: WorkloadWish, request: Request, configuration: Configuration): Promise<void> {
  const { live, wanted, manifest } = wish;
  const earlier = live && (await request.earlier?.(live));
  if (earlier) wanted.spec.template = earlier.template;
  else {
    wanted.spec.template = withOriginals(wanted.spec.template);
    if (usesCopies(request)) configuration.pointAtCopies(wish);
    if (request.restart) wanted.spec.template = restarted(wanted.spec.template);
  }
  const given = request.message ?? manifest?.object.metadata.annotations?.[CHANGE_CAUSE];
  annotate(wanted, {
    [CHANGE_CAUSE]: given ?? (earlier ? (earlier.cause ?? undefined) : request.defaultCause(wish.images)),
  });
}

function notesOnUndo({ live, wanted }: WorkloadWish): Findings['notes'] {
  const read = live ? notRestored(live.spec.template, wanted.spec.template).join(' and ') : '';
  const text = `undo restores its template, and not ${read}; to take back a change there, release the earlier manifests`;
  return read ? [{ workload: titleOf(wanted), text }] : [];
}

function usesCopies({ keepsVersionsApart, restart, earlier }: Request): boolean {
  return keepsVersionsApart && !restart && !earlier;
}

/** What can be decided only once the server has filled in the template's defaults. */
function settleTemplate(wish: WorkloadWish, request: Request, configuration: Configuration, isOutdated: boolean): void {
  const { live, stored } = wish;
  const { spec, metadata } = stored;
  const readsCopies = usesCopies(request) && referencesOf(spec.template).some(({ name }) => isCopy(name));
  if (live) {
    const running = live.spec.template;
    const changed = configuration.changedFor(spec.template, metadata.namespace);
    for (const each of changed) each.isUndoneFirst ||= !each.live;
    const hasNews = changed.length > 0 || isOutdated;
    // Pods read most configuration only when they start. With copies, the stamp is all that will show the change.
    if (readsCopies || (hasNews && fingerprint(spec.template) === fingerprint(running)))
      spec.template = restarted(spec.template);
    else if (!hasNews && usesCopies(request) && configuration.isCoveredBy(running, spec.template, metadata.namespace))
      spec.template = running;
  }
  if (readsCopies) wish.finalTemplate = withOriginals(spec.template);
}

/** As `kubectl rollout restart` does. */
function restarted({ metadata, spec }: PodTemplate): PodTemplate {
  const annotations = { ...metadata.annotations, [RESTARTED_AT]: new Date().toISOString() };
  return { metadata: { ...metadata, annotations }, spec };
}
