import pMap from 'p-map';
import { hasStatus } from '../kube/errors.js';
import {
  annotate,
  type Draft,
  isDeleted,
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
import { asApplied, merge } from '../objects/merge.js';
import { typeOf } from '../objects/order.js';
import { Refusal } from '../refusal.js';
import { referencesOf } from '../workloads/references.js';
import type { Surroundings } from '../workloads/surroundings.js';
import { CHANGE_CAUSE, fingerprint } from '../workloads/template.js';
import { Configuration, pointAtOriginals, reasonToSpare } from './configuration.js';
import { changesByObject, setImages } from './images.js';
import { CRD, type Located } from './locate.js';
import { checkServicesStay } from './service-changes.js';
import { check, editsOf, isForWorkload, type Wish, type WorkloadWish, wishFor } from './wish.js';

const AT_ONCE = { concurrency: 12 };
const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';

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

export interface Wishes {
  wishes: Wish[];
  notes: { workload: string; text: string }[];
}

/** Works out what every object is to become, and has the server check it. It writes nothing. */
export async function gatherWishes(around: Surroundings, request: Request): Promise<Wishes> {
  const faults = [...request.faults];
  const checkAll = async (wishes: Wish[]): Promise<void> => {
    faults.push(...(await pMap(wishes, (wish) => check(around.client, wish), AT_ONCE)).flat());
  };
  const named = await namedWishes(around, request, faults);
  const plain = named.filter((wish) => !isForWorkload(wish));
  await checkInOrder(plain, named, request.located, checkAll);

  const configuration = new Configuration(plain);
  const workloads = named.filter(isForWorkload);
  const notes: Wishes['notes'] = [];
  for (const reader of await configuration.readers(around)) {
    if (workloads.some(({ wanted }) => placeOf(wanted) === placeOf(reader))) continue;
    const reason = reasonToSpare(reader, request.allowGitops);
    const read = configuration.changedFor(reader.spec.template, reader.metadata.namespace).map(titleOf).join(' and ');
    notes.push({
      workload: titleOf(reader),
      text: reason
        ? `it reads ${read}, and is not rolled, since ${reason}`
        : `it is not in the manifests, and is rolled because it reads ${read}`,
    });
    if (!reason) workloads.push(wishFor(reader));
  }
  await pMap(workloads, (wish) => shapeTemplate(wish, request, configuration), AT_ONCE);
  const copies = await configuration.copies(around);
  await checkAll(workloads);
  if (faults.length === 0 && request.keepsVersionsApart) faults.push(...checkServicesStay(plain, workloads));
  if (faults.length > 0) throw invalidManifests(faults);

  for (const wish of workloads) if (needsRestart(wish, configuration)) stampRestart(wish.stored.spec.template);
  for (const { stored } of plain) if (isKind(stored, 'Service')) around.expect(stored);
  return { wishes: [...plain, ...copies, ...workloads], notes };
}

export function invalidManifests(faults: string[]): Refusal {
  const count = faults.length === 1 ? 'a fault' : `${faults.length} faults`;
  return new Refusal('InvalidManifest', [`The manifests have ${count}:`, ...faults].join('\n'));
}

async function namedWishes(
  around: Surroundings,
  { located, targets, known, images }: Request,
  faults: string[],
): Promise<Wish[]> {
  const objects = located.map(({ object }) => structuredClone(object));
  const isTarget = (object: Draft): boolean =>
    isWorkload(object) && targets.some((each) => placeOf(each) === placeOf(object));
  const spread = targets.length === 0 ? changesByObject(objects, images) : undefined;
  const fromManifest = async ({ manifest, resource }: Located, index: number): Promise<Wish[]> => {
    const object = objects[index] as Draft;
    const asked = setImages(object, spread?.get(object) ?? (isTarget(object) ? images : []));
    const applied = asApplied(object);
    try {
      const read = isWorkload(object) ? known.find((each) => placeOf(each) === placeOf(object)) : undefined;
      const live = read ?? (await around.client.at(resource).get(object));
      if (live && isDeleted(live))
        faults.push(`${manifest.place()}: ${titleOf(object)}: it is being deleted; wait until it is gone`);
      const wanted = live ? merge(live, applied) : applied;
      if (live && isWorkload(live) && live.kind !== 'DaemonSet' && (await around.isAutoscaled(live)))
        Object.assign(valueAt(wanted, ['spec']) as object, { replicas: live.spec.replicas });
      return [{ resource, live, wanted, stored: wanted, manifest, images: asked }];
    } catch (error) {
      if (!hasStatus(error, 400, 403)) throw error;
      faults.push(`${manifest.place()}: ${titleOf(object)}: ${error.message}`);
      return [];
    }
  };
  const others = targets
    .filter((target) => !objects.some((object) => isTarget(object) && placeOf(object) === placeOf(target)))
    .map(wishFor);
  for (const wish of others) wish.images = setImages(wish.wanted, images);
  return [...(await pMap(located, fromManifest, AT_ONCE)).flat(), ...others];
}

/** What needs a namespace, a schema or a role that the release has yet to write cannot be tried before it. */
async function checkInOrder(
  plain: Wish[],
  all: Wish[],
  located: Located[],
  checkAll: (wishes: Wish[]) => Promise<void>,
): Promise<void> {
  const definitions = plain.filter(({ wanted }) => typeOf(wanted) === CRD);
  await checkAll(definitions);
  const isNew = (kind: unknown, name: unknown): boolean =>
    plain.some(({ live, wanted }) => !live && wanted.kind === kind && nameOf(wanted) === name);
  const pending = definitions
    .filter((wish) => !wish.live || editsOf(wish).some(({ path }) => path[0] === 'spec'))
    .map(({ wanted }) => nameOf(wanted));
  const definedBy = new Map(located.map(({ manifest, definedBy }) => [manifest, definedBy]));
  for (const wish of all) {
    const role = /Binding$/.test(wish.wanted.kind) ? valueAt(wish.wanted, ['roleRef']) : undefined;
    wish.isDeferred =
      isNew('Namespace', wish.wanted.metadata.namespace) ||
      pending.includes((wish.manifest && definedBy.get(wish.manifest)) ?? '');
    wish.awaitsRole = isMap(role) && isNew(role.kind, role.name);
  }
  await checkAll(plain.filter((wish) => !definitions.includes(wish)));
}

async function shapeTemplate(wish: WorkloadWish, request: Request, configuration: Configuration): Promise<void> {
  const { live, wanted, manifest } = wish;
  const earlier = live && (await request.earlier?.(live));
  if (earlier) wanted.spec.template = earlier.template;
  else if (isWellFormed(wanted)) {
    if (request.keepsVersionsApart && !request.restart) configuration.pointAtCopies(wish);
    else pointAtOriginals(wanted.spec.template);
    if (request.restart) stampRestart(wanted.spec.template);
  }
  const given = request.message ?? manifest?.object.metadata.annotations?.[CHANGE_CAUSE];
  annotate(wanted, {
    [CHANGE_CAUSE]: given ?? (earlier ? (earlier.cause ?? undefined) : request.defaultCause(wish.images)),
  });
}

/** A manifest that is not will be refused by the server, in better words than a crash here. */
function isWellFormed({ spec }: Workload): boolean {
  try {
    referencesOf(spec.template);
    return true;
  } catch {
    return false;
  }
}

/** Pods read most configuration only when they start. */
function needsRestart({ live, stored }: WorkloadWish, configuration: Configuration): boolean {
  const { template } = structuredClone(stored.spec);
  const isSame = live !== undefined && fingerprint(template) === fingerprint(live.spec.template);
  return isSame && configuration.changedFor(template, live.metadata.namespace).length > 0;
}

/** As `kubectl rollout restart` does. */
function stampRestart({ metadata }: PodTemplate): void {
  metadata.annotations = { ...metadata.annotations, [RESTARTED_AT]: new Date().toISOString() };
}
