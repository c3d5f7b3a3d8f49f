import type { CallOptions, Client } from '../kube/client.js';
import { ignoring } from '../kube/errors.js';
import type { Address, AnyObject, ConfigMap, Workload } from '../kube/kinds.js';
import { LOCK_LABEL, RELEASE_LABEL } from '../kube/marks.js';
import { addressOf, isDeleted, nameOf, referenceTo } from '../kube/objects.js';
import { Refusal } from '../refusal.js';
import { STATE_KEY } from './state.js';

/** A workload, the address of one that does not exist yet, or a namespace for a release without workloads. */
export type Claim = Workload | Address;

/** What a run locks. */
export interface Scope {
  claims: Claim[];
  /** The plain objects of a release without workloads. */
  objects: Address[];
}

/** Another run's hold on a claim. */
export interface Rival {
  /** What to delete in order to take over. */
  object: AnyObject;
  claim: Claim;
  holder: string;
  since: string;
  /** Changes with every renewal. It is never read as a time, because it comes from another clock. */
  heartbeat: string;
  durationMs: number;
}

export class LockLost extends Refusal {
  constructor(holder?: string) {
    super('Locked', `another run took over${holder ? `: ${holder}` : ''}`);
  }
}

/** As a lock lists it, so every version must spell it alike. */
export function claimKey({ kind, metadata }: Address): string {
  return `${kind}/${metadata.namespace}/${metadata.name}`;
}

export function namespacesOf(claims: Claim[]): string[] {
  return [...new Set(claims.map(({ metadata }) => metadata.namespace))];
}

/** Writes the record that a lock carries for version 0.1.0 to find. */
type Decoy = (scope: Scope, holder: string, since: string) => string;
type Draft = Address<'ConfigMap'> & Pick<ConfigMap, 'data'> & { metadata: Partial<ConfigMap['metadata']> };

/** The locks that list any of these claims. */
export async function findLocks(client: Client, claims: Claim[]): Promise<Rival[]> {
  const wanted = new Map(claims.map((claim) => [claimKey(claim), claim]));
  const lists = namespacesOf(claims).map((each) => client.list('ConfigMap', each, { labelSelector: LOCK_LABEL }));
  const found = (await Promise.all(lists)).flat().map(async (listed): Promise<Rival[]> => {
    const claim = wanted.get(claimKeysIn(listed).find((key) => wanted.has(key)) ?? '');
    if (!claim || isDeleted(listed)) return [];
    // A pointer whose home is gone stands in for it. It has no duration, so it is taken over at once.
    const { home } = listed.data ?? {};
    const object = (home && (await client.get(addressOf('ConfigMap', home, nameOf(listed))))) || listed;
    const { holder = '', since = '', renewedAt = since, durationMs } = object.data ?? {};
    return [{ object, claim, holder, since, heartbeat: renewedAt, durationMs: Number(durationMs) || 0 }];
  });
  return (await Promise.all(found)).flat();
}

/** Deletes a lock unless it has been renewed since it was read, and then its pointers. */
export async function evictLock(client: Client, lock: ConfigMap): Promise<void> {
  if (!(await client.delete(lock, { ifUnchanged: true }).then(() => true, ignoring(409)))) return;
  const namespaces = new Set(claimKeysIn(lock).map((key) => key.split('/')[1] ?? ''));
  namespaces.delete(lock.metadata.namespace);
  const deletePointer = async (namespace: string): Promise<void> => {
    const pointer = await client.get(addressOf('ConfigMap', namespace, nameOf(lock)));
    if (pointer?.data?.home) await client.delete(pointer);
  };
  await Promise.all([...namespaces].map((each) => deletePointer(each).catch(ignoring(403, 409))));
}

function claimKeysIn({ data }: ConfigMap): string[] {
  return data?.claims?.split('\n') ?? [];
}

/**
 * One run's lock as the cluster has it: a ConfigMap that lists the claims and is renewed, and in each further
 * namespace one of the same name that points to it. Keys that others add to them are kept.
 */
export class LockConfigMaps {
  private readonly stored = new Map<string, ConfigMap>();
  private home?: string;
  private since = '';
  /** Once Kubernetes may have collected the lock with its workload, that workload cannot own it again. */
  private mayBeOwned = true;

  constructor(
    private readonly client: Client,
    private readonly run: { id: string; holder: string; durationMs: number },
  ) {}

  in(namespace: string): ConfigMap | undefined {
    return this.stored.get(namespace);
  }

  /** Makes the cluster show this scope. The home comes first, because a pointer without one is taken for a dead run's. */
  async publish(scope: Scope, decoy: Decoy | undefined, options: CallOptions): Promise<void> {
    const namespaces = namespacesOf(scope.claims);
    if (this.stored.size === 0) [this.home, this.since] = [namespaces[0], new Date().toISOString()];
    const put = (namespace: string): Promise<void> => this.put(this.draft(namespace, scope, decoy), options);
    if (this.home && namespaces.length > 0) await put(this.home);
    const results = await Promise.allSettled(namespaces.filter((each) => each !== this.home).map(put));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    await this.remove(options, namespaces);
  }

  /** Resolves to false if the lock is gone. */
  async renew(options: CallOptions): Promise<boolean> {
    const renewedAt = new Date().toISOString();
    const edit = (current: ConfigMap): ConfigMap => ({ ...current, data: { ...current.data, renewedAt } });
    if (await this.rewrite(this.home ?? '', edit, options)) return true;
    this.stored.clear();
    this.mayBeOwned = false;
    return false;
  }

  async remove(options: CallOptions, except: string[] = []): Promise<void> {
    const removeFrom = async (namespace: string): Promise<void> => {
      const object = this.stored.get(namespace);
      if (!object || except.includes(namespace)) return;
      await this.client.delete(object, options).catch(ignoring(409));
      this.stored.delete(namespace);
    };
    await Promise.all([...this.stored.keys()].filter((each) => each !== this.home).map(removeFrom));
    await removeFrom(this.home ?? '');
  }

  private draft(namespace: string, scope: Scope, decoy: Decoy | undefined): Draft {
    const { id, holder, durationMs } = this.run;
    const isHome = namespace === this.home;
    const local = scope.claims.filter(({ metadata }) => metadata.namespace === namespace);
    const claims = isHome ? scope.claims : local;
    // Deleting the app then deletes what a killed run has left.
    const owners = this.mayBeOwned ? local.flatMap((claim) => ('spec' in claim ? referenceTo(claim) : [])) : [];
    return {
      kind: 'ConfigMap',
      metadata: {
        ...{ name: `rollout-lock-${id}`, namespace, ownerReferences: owners.slice(0, 1) },
        labels: { [LOCK_LABEL]: id, ...(decoy && { [RELEASE_LABEL]: id }) },
      },
      data: {
        ...{ holder, since: this.since, claims: claims.map(claimKey).join('\n') },
        ...(isHome ? { durationMs: String(durationMs) } : { home: this.home ?? '' }),
        ...(decoy && { [STATE_KEY]: decoy({ ...scope, claims }, holder, this.since) }),
      },
    };
  }

  private async put(draft: Draft, options: CallOptions): Promise<void> {
    const { namespace, labels } = draft.metadata;
    if (!this.stored.has(namespace)) {
      // The name is this run's own, so a conflict means that an earlier attempt got through.
      const created = await this.client.create<'ConfigMap'>(draft, options).catch(ignoring(409));
      const stored = created ?? (await this.client.get(draft, options));
      if (!stored) return this.put(draft, options);
      this.stored.set(namespace, stored);
    }
    const current = this.stored.get(namespace)?.data;
    if (['claims', STATE_KEY].every((key) => current?.[key] === draft.data?.[key])) return;
    const edit = ({ metadata, data: { [STATE_KEY]: _, ...data } = {}, ...rest }: ConfigMap): ConfigMap => ({
      ...rest,
      metadata: { ...metadata, labels },
      data: { ...data, ...draft.data },
    });
    // If it is gone, the next renewal deals with that.
    await this.rewrite(namespace, edit, options);
  }

  private async rewrite(
    namespace: string,
    edit: (current: ConfigMap) => ConfigMap,
    options: CallOptions,
  ): Promise<boolean> {
    let current = this.stored.get(namespace);
    while (current) {
      const written = await this.client.update(edit(current), options).catch(ignoring(404, 409));
      if (written) this.stored.set(namespace, written);
      if (written) return true;
      current = await this.client.get(current, options);
    }
    return false;
  }
}
