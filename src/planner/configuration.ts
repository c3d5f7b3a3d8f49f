import { isDeepStrictEqual } from 'node:util';
import { klona } from 'klona/json';
import type { ClusterReader } from '../apply/cluster-reader.js';
import { type Config, contentOf, copyName, copyOf, isCopy, originalOf, staleReaders } from '../apply/config-copies.js';
import { managerOf } from '../apply/gitops.js';
import { type Reference, referencesOf } from '../kube/config-references.js';
import { ignoring } from '../kube/errors.js';
import { type Draft, type PodTemplate, WORKLOAD_KINDS, type Workload } from '../kube/kinds.js';
import { addressOf, controllerOf, isDeleted, isKind, keyOf, referenceTo, titleOf } from '../kube/objects.js';
import { fingerprint } from '../kube/pod-template.js';
import { holdOn } from '../reconcilers/workload/annotations.js';
import type { DesiredObject, DesiredWorkload } from './desired-object.js';

export const RESTARTED_AT = 'kubectl.kubernetes.io/restartedAt';

interface DesiredConfig extends DesiredObject {
  live: Config;
  stored: Config;
}

/** The ConfigMaps and Secrets of a release, and what they mean for the workloads that read them. */
export class Configuration {
  private readonly known = new Map<string, DesiredConfig>();
  private readonly changed = new Map<string, DesiredConfig>();
  private readonly created = new Map<string, DesiredObject>();
  /** Those that get a copy, with the workloads that will use it. */
  private readonly copied = new Map<DesiredConfig, DesiredWorkload[]>();

  /** The objects have been checked. */
  constructor(desiredObjects: DesiredObject[]) {
    for (const desired of desiredObjects.filter(isForExistingConfig)) {
      this.known.set(keyOf(desired.live), desired);
      if (!isDeepStrictEqual(contentOf(desired.live), contentOf(desired.stored)))
        this.changed.set(keyOf(desired.live), desired);
    }
    for (const desired of desiredObjects)
      if (!desired.live && isConfig(desired.wanted)) this.created.set(keyOf(desired.wanted), desired);
  }

  /** The changed configuration that a template reads, itself or by a copy. Pods run without an optional one, so its creation counts. */
  changedFor(template: PodTemplate, namespace: string): DesiredObject[] {
    const read = referencesOf(template).flatMap((reference) => {
      const place = placeFor(reference, namespace);
      return this.changed.get(place) ?? (reference.isOptional ? this.created.get(place) : undefined) ?? [];
    });
    return [...new Set(read)];
  }

  /** The workloads in the cluster that read changed configuration. */
  async readers(reader: ClusterReader): Promise<Workload[]> {
    const namespaces = new Set(
      [...this.changed.values(), ...this.created.values()].map(({ wanted }) => wanted.metadata.namespace),
    );
    const lists = [...namespaces].flatMap((namespace) =>
      WORKLOAD_KINDS.map((kind) => reader.list(kind, namespace).catch(ignoring(403))),
    );
    const all = (await Promise.all(lists)).flatMap((list): Workload[] => list ?? []);
    return all.filter(({ spec, metadata }) => this.changedFor(spec.template, metadata.namespace).length > 0);
  }

  /** The workloads whose pods still read an outdated copy of something that the manifests hold. */
  async outdatedAmong(reader: ClusterReader, workloads: Workload[]): Promise<Workload[]> {
    const stale = this.known.size > 0 ? await staleReaders(reader.client, workloads) : [];
    return stale.filter(({ original }) => this.known.has(keyOf(original))).map(({ workload }) => workload);
  }

  /** Where old pods go on serving, they must not see a change, so the new ones read a copy. */
  pointAtCopies(desired: DesiredWorkload): void {
    for (const reference of referencesOf(desired.wanted.spec.template)) {
      const changed = this.changed.get(placeFor(reference, desired.wanted.metadata.namespace));
      if (!changed) continue;
      reference.rename(copyName(changed.stored));
      this.copied.set(changed, [...(this.copied.get(changed) ?? []), desired]);
    }
  }

  /** Whether a template that names copies has, in them, just what the wanted one would read from the originals. */
  isCoveredBy(running: PodTemplate, wanted: PodTemplate, namespace: string): boolean {
    const areCurrent = referencesOf(running).every((reference) => {
      const original = this.known.get(placeFor(reference, namespace))?.stored;
      return !isCopy(reference.name) || !original || reference.name === copyName(original);
    });
    return areCurrent && fingerprint(withOriginals(running)) === fingerprint(wanted);
  }

  /** A workload that is not rolled must not see a version that is still on trial either. */
  holdBackFor({ spec, metadata }: Workload): void {
    for (const reference of referencesOf(spec.template)) {
      const changed = this.changed.get(placeFor(reference, metadata.namespace));
      if (changed) changed.isLate = true;
    }
  }

  /** The copies to make, or to share with more workloads. Their originals then wait for the commit. */
  copies(reader: ClusterReader): Promise<DesiredObject[]> {
    const desiredObjects = [...this.copied].map(async ([original, users]): Promise<DesiredObject> => {
      original.isLate = true;
      const draft = copyOf(original.stored);
      const live = await reader.client.get(draft);
      const wanted = klona(live ?? draft);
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
    return Promise.all(desiredObjects);
  }
}

export function withOriginals(template: PodTemplate): PodTemplate {
  const renamed = klona(template);
  for (const reference of referencesOf(renamed)) reference.rename(originalOf(reference.name));
  return renamed;
}

/**
 * What a return to an earlier template reads as it is now, though there are signs that it has changed since: the
 * running template reads a copy of it, or was restarted.
 */
export function notRestored(running: PodTemplate, earlier: PodTemplate): string[] {
  const wasRestarted = running.metadata.annotations?.[RESTARTED_AT] !== earlier.metadata.annotations?.[RESTARTED_AT];
  const copies = referencesOf(running).filter(({ name }) => isCopy(name));
  const titles = referencesOf(earlier)
    .filter(({ name }) => !isCopy(name))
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

function isForExistingConfig(desired: DesiredObject): desired is DesiredConfig {
  return desired.live !== undefined && isConfig(desired.live);
}

function isConfig(object: Draft): boolean {
  return isKind(object, 'ConfigMap') || isKind(object, 'Secret');
}

function placeFor({ kind, name }: Reference, namespace: string): string {
  return keyOf(addressOf(kind, namespace, originalOf(name)));
}
