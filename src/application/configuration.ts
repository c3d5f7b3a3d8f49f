import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../kube/errors.js';
import {
  addressOf,
  controllerOf,
  isDeleted,
  isKind,
  type PodTemplate,
  placeOf,
  referenceTo,
  titleOf,
  WORKLOAD_KINDS,
  type Workload,
} from '../kube/objects.js';
import { holdOn } from '../workloads/annotations.js';
import { managerOf } from '../workloads/gitops.js';
import { type Reference, referencesOf } from '../workloads/references.js';
import type { Surroundings } from '../workloads/surroundings.js';
import { type Config, contentOf, copyName, copyOf, originalOf } from './copies.js';
import type { Wish, WorkloadWish } from './wish.js';

export const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';

interface ConfigWish extends Wish {
  live: Config;
  stored: Config;
}

/** The ConfigMaps and Secrets of a release, and what they mean for the workloads that read them. */
export class Configuration {
  private readonly known = new Map<string, ConfigWish>();
  private readonly changed = new Map<string, ConfigWish>();
  /** Those that get a copy, with the workloads that will use it. */
  private readonly copied = new Map<ConfigWish, WorkloadWish[]>();

  /** `wishes` have been checked. */
  constructor(wishes: Wish[]) {
    for (const wish of wishes.filter(isForExistingConfig)) {
      this.known.set(placeOf(wish.live), wish);
      if (!isDeepStrictEqual(contentOf(wish.live), contentOf(wish.stored))) this.changed.set(placeOf(wish.live), wish);
    }
  }

  /** The changed configuration that a template reads, itself or by a copy. */
  changedFor(template: PodTemplate, namespace: string): Config[] {
    const read = referencesOf(template).flatMap(
      (reference) => this.changed.get(placeFor(reference, namespace))?.stored ?? [],
    );
    return [...new Set(read)];
  }

  /** The workloads in the cluster that read changed configuration. */
  async readers(around: Surroundings): Promise<Workload[]> {
    const namespaces = new Set([...this.changed.values()].map(({ live }) => live.metadata.namespace));
    const lists = [...namespaces].flatMap((namespace) =>
      WORKLOAD_KINDS.map((kind) => around.list(kind, namespace).catch(ignoring(403))),
    );
    const all = (await Promise.all(lists)).flatMap((list): Workload[] => list ?? []);
    return all.filter(({ spec, metadata }) => this.changedFor(spec.template, metadata.namespace).length > 0);
  }

  /** Where old pods go on serving, they must not see a change, so the new ones read a copy. */
  pointAtCopies(wish: WorkloadWish): void {
    const { namespace } = wish.wanted.metadata;
    const inUse = wish.live ? referencesOf(wish.live.spec.template) : [];
    for (const reference of referencesOf(wish.wanted.spec.template)) {
      const place = placeFor(reference, namespace);
      const [changed, known] = [this.changed.get(place), this.known.get(place)];
      const copy = inUse.find((each) => placeFor(each, namespace) === place && each.name !== originalOf(each.name));
      if (changed) {
        reference.rename(copyName(changed.stored));
        this.copied.set(changed, [...(this.copied.get(changed) ?? []), wish]);
      } else if (copy && (!known || copy.name === copyName(known.live))) reference.rename(copy.name);
    }
  }

  /** A workload that is not rolled must not see a version that is still on trial either. */
  holdBackFor({ spec, metadata }: Workload): void {
    for (const reference of referencesOf(spec.template)) {
      const changed = this.changed.get(placeFor(reference, metadata.namespace));
      if (changed) changed.isLate = true;
    }
  }

  /** The copies to make, or to share with more workloads. Their originals then wait for the commit. */
  copies(around: Surroundings): Promise<Wish[]> {
    const wishes = [...this.copied].map(async ([original, users]): Promise<Wish> => {
      original.isLate = true;
      const draft = copyOf(original.stored);
      const live = await around.client.get(draft);
      const wanted = structuredClone(live ?? draft);
      // Deleting the app deletes its copies. One that a new workload reads must outlive the others.
      const owners = [
        ...(wanted.metadata.ownerReferences ?? []),
        ...users.flatMap((user) => (user.live ? referenceTo(user.live) : [])),
      ];
      const hasOwners = users.every((user) => user.live) && (!live || live.metadata.ownerReferences);
      wanted.metadata.ownerReferences = hasOwners
        ? [...new Map(owners.map((owner) => [owner.uid, owner])).values()]
        : undefined;
      return {
        resource: original.resource,
        live,
        wanted,
        stored: wanted,
        images: {},
        copyOf: original.live.metadata.name,
      };
    });
    return Promise.all(wishes);
  }
}

export function pointAtOriginals(template: PodTemplate): void {
  for (const reference of referencesOf(template)) reference.rename(originalOf(reference.name));
}

/**
 * What a return to an earlier template reads as it is now, though there are signs that it has changed since: the
 * running template reads a copy of it, or was restarted.
 */
export function notRestored(running: PodTemplate, earlier: PodTemplate): string[] {
  const wasRestarted = running.metadata.annotations?.[RESTARTED_AT] !== earlier.metadata.annotations?.[RESTARTED_AT];
  const copies = referencesOf(running).filter(({ name }) => name !== originalOf(name));
  const titles = referencesOf(earlier)
    .filter(({ name }) => name === originalOf(name))
    .filter(
      ({ kind, name }) => wasRestarted || copies.some((each) => each.kind === kind && originalOf(each.name) === name),
    )
    .map(({ kind, name }) => titleOf(addressOf(kind, '', name)));
  return [...new Set(titles)];
}

/** Why a workload that the user has not named is not rolled with its configuration. */
export function reasonToSpare(workload: Workload, allowGitops: boolean): string | undefined {
  if (isDeleted(workload)) return 'it is being deleted';
  const owner = controllerOf(workload);
  if (owner) return `${titleOf(addressOf(owner.kind, '', owner.name))} controls it`;
  if (workload.kind === 'Deployment' && workload.spec.paused && !holdOn(workload)) return 'it is paused';
  const manager = allowGitops ? undefined : managerOf(workload);
  return manager && `${manager.controller} manages it`;
}

function isForExistingConfig(wish: Wish): wish is ConfigWish {
  return wish.live !== undefined && (isKind(wish.live, 'ConfigMap') || isKind(wish.live, 'Secret'));
}

function placeFor({ kind, name }: Reference, namespace: string): string {
  return placeOf(addressOf(kind, namespace, originalOf(name)));
}
