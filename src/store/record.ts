import type { Client } from '../kube/client.js';
import type { Fence } from '../kube/connection.js';
import { hasStatus, ignoring } from '../kube/errors.js';
import type { Address, ConfigMap, Draft, Objects, OwnerReference, Secret, Workload } from '../kube/kinds.js';
import { RECORD_SELECTOR, RELEASE_LABEL } from '../kube/marks.js';
import { addressOf, isDeleted, isWorkload, keyOf, nameOf, referenceTo } from '../kube/objects.js';
import { type App, isApp } from '../model/app.js';
import { listChoices, Refusal } from '../refusal.js';
import { checkReadable, decodeMembers, decodeSpecs, decodeState, encodeSpecs, encodeState } from './codec.js';
import { addressesOf, type ReleaseState, STATE_KEY } from './state.js';

/** What only those who may read Secrets can see of a release. */
export interface Contents {
  /** One for each entry. */
  specs: unknown[];
  /** A digest of what was asked for, unless that was only images. */
  change?: string;
}

export class RecordLost extends Refusal {
  constructor() {
    super('RecordLost', "someone deleted the release's record");
  }
}

/**
 * The ConfigMap that lets a release outlive its process, and the Secrets that hold its objects. Owners cannot
 * cross namespaces, so each further one with a workload has an anchor: a ConfigMap that names this one as its home.
 */
export class ReleaseRecord {
  readonly state: ReleaseState;
  private secrets?: Secret[];
  private isLost = false;

  constructor(
    private readonly client: Client,
    private configMap: ConfigMap,
  ) {
    this.state = decodeState(configMap);
  }

  /** The workloads own the record, so that deleting the app deletes it too. */
  static async create(
    client: Client,
    home: { namespace: string; owners: OwnerReference[] },
    begun: Omit<ReleaseState, 'chunks'>,
    { specs, change }: Contents,
    fence: Fence,
  ): Promise<ReleaseRecord> {
    const chunks = encodeSpecs(specs);
    const state = { ...begun, chunks: chunks.length };
    checkReadable(state, specs);
    const { namespace, owners } = home;
    const labels = { [RELEASE_LABEL]: state.key };
    const configMap = await store<'ConfigMap'>(client, fence, {
      kind: 'ConfigMap',
      metadata: { name: `rollout-${state.key}`, namespace, labels, ownerReferences: owners },
      data: { [STATE_KEY]: encodeState(state), savedBy: state.holder ?? '' },
    });
    const record = new ReleaseRecord(client, configMap);
    record.secrets = [];
    try {
      await record.owners(fence);
      for (const [index, name] of record.secretNames.entries()) {
        const metadata = { name, namespace, labels, ownerReferences: [referenceTo(configMap)] };
        const data = { chunk: chunks[index] ?? '', ...(change && { change }) };
        const secret = { kind: 'Secret', type: 'kube-rollout/release', immutable: true, metadata, data } as const;
        record.secrets.push(await store<'Secret'>(client, fence, secret));
      }
    } catch (error) {
      if (hasStatus(error, 400, 403, 422)) await record.delete(fence);
      throw error;
    }
    return record;
  }

  get namespace(): string {
    return this.configMap.metadata.namespace;
  }

  /** As it was last read or saved. */
  get stored(): ConfigMap {
    return this.configMap;
  }

  /** The run that last saved it. Version 0.1.0 names none, and drops the name of another. */
  get savedBy(): string | undefined {
    return this.configMap.data?.savedBy;
  }

  /** The app whose next revision it is. */
  get app(): App | undefined {
    const entry = this.state.members.find(isApp);
    return entry && { name: entry.name, namespace: entry.namespace ?? this.namespace };
  }

  /** Its workloads, or its plain objects. */
  addresses(of: 'workloads' | 'objects'): Address[] {
    return addressesOf(this.state, this.namespace, of);
  }

  /** The owner of what the release runs for the time being, by namespace. An anchor that is missing is made. */
  async owners(fence: Fence): Promise<Map<string, OwnerReference>> {
    const anchors = Object.entries(this.state.anchors ?? {}).map(async ([namespace, ownerReferences]) => {
      const { name, labels } = this.configMap.metadata;
      const members = this.state.members.filter((entry) => entry.namespace === namespace);
      const alone = encodeState({ ...this.state, phase: 'running', members, anchors: undefined });
      const metadata = { name, namespace, labels, ownerReferences };
      const draft = { kind: 'ConfigMap', metadata, data: { home: this.namespace, [STATE_KEY]: alone } } as const;
      return (await this.client.get(draft)) ?? store<'ConfigMap'>(this.client, fence, draft);
    });
    const all = [this.configMap, ...(await Promise.all(anchors))];
    return new Map(all.map((each) => [each.metadata.namespace, referenceTo(each)]));
  }

  /** Absent if a Secret is missing: its run was killed before it wrote them, or someone deleted one. */
  async loadContents(): Promise<Contents | undefined> {
    const secrets = await this.loadSecrets();
    if (secrets.length < this.state.chunks) return undefined;
    return { specs: decodeSpecs(this.configMap, this.state, secrets), change: secrets[0]?.data?.change };
  }

  /** Stores the state if it has changed. The loss of the record is thrown once; a rollback can do without it. */
  async save(fence: Fence): Promise<void> {
    if (this.isLost || encodeState(this.state) === this.configMap.data?.[STATE_KEY]) return;
    this.state.updatedAt = new Date().toISOString();
    const data = { [STATE_KEY]: encodeState(this.state), savedBy: this.state.holder ?? '' };
    while (this.configMap.data?.[STATE_KEY] !== data[STATE_KEY]) {
      // We hold the lock, so a conflict is a reply that got lost, or someone's label.
      const stored =
        (await this.client.update({ ...this.configMap, data }, { fence }).catch(ignoring(404, 409))) ??
        (await this.client.get(this.configMap));
      this.isLost = stored === undefined;
      this.configMap = stored ?? lost();
    }
  }

  /** The record goes before its Secrets: without it they are garbage, which Kubernetes collects if we are killed here. */
  async delete(fence: Fence): Promise<void> {
    const secrets = await this.loadSecrets();
    const anchors = Object.keys(this.state.anchors ?? {}).map(async (namespace) => {
      const anchor = await this.client.get(addressOf('ConfigMap', namespace, this.configMap.metadata.name));
      if (anchor) await this.client.delete(anchor, { fence });
    });
    await Promise.all(anchors);
    await this.client.delete(this.configMap, { fence });
    await Promise.all(secrets.map((secret) => this.client.delete(secret, { fence })));
  }

  get secretNames(): string[] {
    return Array.from({ length: this.state.chunks }, (_, index) => `${this.configMap.metadata.name}-${index}`);
  }

  private async loadSecrets(): Promise<Secret[]> {
    const read = (name: string): Promise<Secret | undefined> =>
      this.client.get(addressOf('Secret', this.namespace, name));
    this.secrets ??= (await Promise.all(this.secretNames.map(read))).filter((secret) => secret !== undefined);
    return this.secrets;
  }
}

/** The records of the releases in these namespaces, and what is wrong with those that cannot be read. */
export async function findRecords(
  client: Client,
  namespaces: string[],
  isWanted: (configMap: ConfigMap) => boolean = () => true,
): Promise<{ records: ReleaseRecord[]; unreadable: Refusal[] }> {
  const list = (namespace: string): Promise<ConfigMap[]> =>
    client.list('ConfigMap', namespace, { labelSelector: RECORD_SELECTOR });
  // An anchor whose home is gone stands in for it, as a record without Secrets.
  const followHome = async (each: ConfigMap): Promise<ConfigMap> =>
    (each.data?.home && (await client.get(addressOf('ConfigMap', each.data.home, each.metadata.name)))) || each;
  const all = (await Promise.all([...new Set(namespaces)].map(list))).flat();
  const homes = await Promise.all(all.filter((each) => !isDeleted(each) && isWanted(each)).map(followHome));
  const [records, unreadable]: [ReleaseRecord[], Refusal[]] = [[], []];
  for (const configMap of new Map(homes.map((each) => [each.metadata.uid, each])).values()) {
    try {
      records.push(new ReleaseRecord(client, configMap));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      unreadable.push(error);
    }
  }
  return { records, unreadable };
}

/**
 * The one release that holds any of these workloads, or creates or changes any of these objects. Only its record is
 * decoded, so a damaged one does not stop the releases of others.
 */
export async function recordOf(
  { client, namespace }: { client: Client; namespace: string },
  workloads: Workload[],
  objects: Address[],
): Promise<ReleaseRecord | undefined> {
  const all = [...workloads, ...objects];
  const uids = new Set(workloads.map(({ metadata }) => metadata.uid));
  // Older records do not say an object's API group.
  const keys = new Set(all.flatMap((each) => [keyOf(each), keyOf({ ...each, apiVersion: undefined })]));
  const isWanted = (configMap: ConfigMap): boolean =>
    configMap.metadata.ownerReferences?.some(({ uid }) => uids.has(uid)) ||
    unownedMembers(configMap).some((each) => keys.has(keyOf(each)));
  const namespaces = [
    homeOf(all, namespace),
    ...all.filter((each) => isWorkload(each) || isApp(each)).map(({ metadata }) => metadata.namespace),
  ];
  const { records, unreadable } = await findRecords(client, namespaces, isWanted);
  if (unreadable[0]) throw unreadable[0];
  return theOnly(records);
}

/** An entry without a role is a workload that owns the record, and is known by its uid. */
function unownedMembers(configMap: ConfigMap): Address[] {
  const members = decodeMembers(configMap).filter(({ role }) => role !== undefined);
  return (['workloads', 'objects'] as const).flatMap((of) =>
    addressesOf({ members }, configMap.metadata.namespace, of),
  );
}

/** The namespace that keeps the record of a release of these objects: one that it writes to anyway. */
export function homeOf(objects: Address[], preferred: string): string {
  const workloads = objects.filter(isWorkload);
  const namespaces = (workloads.length > 0 ? workloads : objects).flatMap(({ metadata }) => metadata.namespace ?? []);
  return namespaces.includes(preferred) ? preferred : (namespaces[0] ?? preferred);
}

export function theOnly(records: ReleaseRecord[]): ReleaseRecord | undefined {
  if (records.length <= 1) return records[0];
  const choices = records.map(
    (record) => `${record.addresses('workloads').map(nameOf).join('+') || 'no workload'} (${record.state.id})`,
  );
  throw new Refusal(
    'TargetRequired',
    `Several releases are under way, so name one workload, or give --id. ${listChoices(choices)}`,
  );
}

function lost(): never {
  throw new RecordLost();
}

/** Names are unique to the release, so a conflict means that our own first attempt got through. */
async function store<K extends 'ConfigMap' | 'Secret'>(
  client: Client,
  fence: Fence,
  draft: Draft<K> & Address<K>,
): Promise<Objects[K]> {
  const stored = (await client.create<K>(draft, { fence }).catch(ignoring(409))) ?? (await client.get<K>(draft));
  return (stored as Objects[K] | undefined) ?? lost();
}
