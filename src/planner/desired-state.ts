import pMap from 'p-map';
import type { ClusterReader } from '../apply/cluster-reader.js';
import { isCopy } from '../apply/config-copies.js';
import { typeOf } from '../apply/order.js';
import { referencesOf } from '../kube/config-references.js';
import type { Draft, PodTemplate } from '../kube/kinds.js';
import { annotate, isKind, isWorkload, keyOf, nameOf, titleOf } from '../kube/objects.js';
import { CHANGE_CAUSE, fingerprint } from '../kube/pod-template.js';
import { isMap, valueAt } from '../manifests/manifest.js';
import { Refusal } from '../refusal.js';
import { Configuration, notRestored, RESTARTED_AT, reasonToSpare, withOriginals } from './configuration.js';
import {
  AT_ONCE,
  check,
  type DesiredInput,
  type DesiredObject,
  type DesiredWorkload,
  describeDropped,
  desiredObjectFor,
  editsOf,
  type Findings,
  isForWorkload,
  waveFor,
} from './desired-object.js';
import { CRD, type Located } from './locate.js';
import { desiredOfNamed } from './named-workloads.js';
import { checkWayBack } from './reversibility.js';
import { checkServicesStay } from './service-changes.js';
import { arrangeWaits, isAwaitedRun } from './waits.js';

export interface DesiredState extends Pick<Findings, 'notes'> {
  /** In the order in which they are written. */
  desiredObjects: DesiredObject[];
  /** The manifests with their new images, among them those of Jobs that do not run. */
  sources?: Draft[];
}

/** Works out what every object is to become, and has the server check it. It writes nothing. */
export async function gatherDesiredState(reader: ClusterReader, request: DesiredInput): Promise<DesiredState> {
  const { faults, notes }: Findings = { faults: [...request.faults], notes: [] };
  const checkAll = async (desiredObjects: DesiredObject[]): Promise<void> => {
    faults.push(...(await pMap(desiredObjects, (desired) => check(reader.client, desired), AT_ONCE)).flat());
  };
  const listed = await desiredOfNamed(reader, request, { faults, notes });
  const named = request.waits ? await arrangeWaits(reader.client, listed, request, { faults, notes }) : listed;
  const plain = named.filter((desired) => !isForWorkload(desired));
  const awaited = await checkInOrder(plain, named, request.located, checkAll);
  for (const { wanted } of awaited)
    notes.push({
      workload: titleOf(wanted),
      text: 'the objects that need it are fully checked only once it is written',
    });

  const configuration = new Configuration(plain);
  const workloads = named.filter(isForWorkload);
  for (const workload of await configuration.readers(reader)) {
    if (workloads.some(({ wanted }) => keyOf(wanted) === keyOf(workload))) continue;
    const reason = reader.dropped.has(keyOf(workload))
      ? 'the manifests have dropped it'
      : reasonToSpare(workload, request.allowGitops);
    const read = configuration
      .changedFor(workload.spec.template, workload.metadata.namespace)
      .map(({ wanted }) => titleOf(wanted))
      .join(' and ');
    notes.push({
      workload: titleOf(workload),
      text: reason
        ? `it reads ${read}, and is not rolled, since ${reason}`
        : `it is not in the manifests, and is rolled because it reads ${read}`,
    });
    if (!reason) workloads.push(desiredObjectFor(workload));
    else if (request.keepsVersionsApart) configuration.holdBackFor(workload);
  }
  await pMap(workloads, (desired) => shapeTemplate(desired, request, configuration), AT_ONCE);
  if (request.earlier) notes.push(...workloads.flatMap(notesOnUndo));
  // A migration needs the new configuration, while the old pods must not see it.
  if (usesCopies(request))
    for (const job of plain.filter(isAwaitedRun)) configuration.pointAtCopies(job as DesiredWorkload);
  const copies = await configuration.copies(reader);
  await checkAll(workloads);
  for (const { wanted, dropped = [] } of [...plain, ...workloads])
    notes.push(
      ...dropped.map((field) => ({
        workload: titleOf(wanted),
        text: describeDropped(field),
      })),
    );
  if (faults.length === 0 && request.keepsVersionsApart) faults.push(...checkServicesStay(plain, workloads));
  if (faults.length > 0) throw invalidManifests(faults);

  const outdated = await configuration.outdatedAmong(
    reader,
    workloads.flatMap(({ live }) => live ?? []),
  );
  for (const desired of workloads)
    settleTemplate(
      desired,
      request,
      configuration,
      outdated.some((each) => each === desired.live),
    );
  for (const { stored } of [...plain, ...workloads])
    if (isKind(stored, 'Service') || isWorkload(stored)) reader.expect(stored);
  const desiredObjects = [...plain, ...copies, ...workloads];
  await checkWayBack(reader.client, desiredObjects);
  const sources = listed.flatMap(({ source }) => source ?? []);
  return { desiredObjects: desiredObjects.sort((a, b) => waveFor(a) - waveFor(b)), sources, notes };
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
  plain: DesiredObject[],
  all: DesiredObject[],
  located: Located[],
  checkAll: (desiredObjects: DesiredObject[]) => Promise<void>,
): Promise<DesiredObject[]> {
  const definitions = plain.filter(({ wanted }) => typeOf(wanted) === CRD);
  await checkAll(definitions);
  const toCreate = (kind: unknown, name: unknown): DesiredObject | undefined =>
    plain.find(({ live, wanted }) => !live && wanted.kind === kind && nameOf(wanted) === name);
  const pending = definitions.filter(
    (desired) => !desired.live || editsOf(desired).some(({ path }) => path[0] === 'spec'),
  );
  const definedBy = new Map(located.map(({ manifest, definedBy }) => [manifest, definedBy]));
  const awaited = all.flatMap((desired) => {
    const role = /Binding$/.test(desired.wanted.kind) ? valueAt(desired.wanted, ['roleRef']) : undefined;
    const namespace = toCreate('Namespace', desired.wanted.metadata.namespace);
    const definition = pending.find(
      ({ wanted }) => desired.manifest && nameOf(wanted) === definedBy.get(desired.manifest),
    );
    desired.isDeferred = definition !== undefined;
    desired.awaitsOther = Boolean(namespace ?? (isMap(role) && toCreate(role.kind, role.name)));
    return [namespace ?? [], definition ?? []].flat();
  });
  await checkAll(plain.filter((desired) => !definitions.includes(desired)));
  return [...new Set(awaited)];
}

async function shapeTemplate(
  desired: DesiredWorkload,
  request: DesiredInput,
  configuration: Configuration,
): Promise<void> {
  const { live, wanted, manifest } = desired;
  const earlier = live && (await request.earlier?.(live));
  if (earlier) wanted.spec.template = earlier.template;
  else {
    wanted.spec.template = withOriginals(wanted.spec.template);
    if (usesCopies(request)) configuration.pointAtCopies(desired);
    if (request.restart) wanted.spec.template = restarted(wanted.spec.template);
  }
  const given = request.message ?? manifest?.object.metadata.annotations?.[CHANGE_CAUSE];
  annotate(wanted, {
    [CHANGE_CAUSE]: given ?? (earlier ? (earlier.cause ?? undefined) : request.defaultCause(desired.images)),
  });
}

function notesOnUndo({ live, wanted }: DesiredWorkload): Findings['notes'] {
  const read = live ? notRestored(live.spec.template, wanted.spec.template).join(' and ') : '';
  const text = `undo restores its template, and not ${read}; to take back a change there, release the earlier manifests`;
  return read ? [{ workload: titleOf(wanted), text }] : [];
}

function usesCopies({ keepsVersionsApart, restart, earlier }: DesiredInput): boolean {
  return keepsVersionsApart && !restart && !earlier;
}

/** What can be decided only once the server has filled in the template's defaults. */
function settleTemplate(
  desired: DesiredWorkload,
  request: DesiredInput,
  configuration: Configuration,
  isOutdated: boolean,
): void {
  const { live, stored } = desired;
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
  if (readsCopies) desired.finalTemplate = withOriginals(spec.template);
}

/** As `kubectl rollout restart` does. */
function restarted({ metadata, spec }: PodTemplate): PodTemplate {
  const annotations = { ...metadata.annotations, [RESTARTED_AT]: new Date().toISOString() };
  return { metadata: { ...metadata, annotations }, spec };
}
